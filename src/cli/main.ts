#!/usr/bin/env node
import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { messageOf } from '../kube/errors.js';
import { canaryCommand } from './canary.js';
import { leadingFlagsLast } from './cluster.js';
import { crdsCommand } from './crds.js';
import { inspectCommands } from './inspect-commands.js';
import { offCommand } from './off.js';
import { onCommand } from './on.js';
import { runCommand } from './run.js';
import { sandboxCommands } from './sandbox-commands.js';

/** Exit 1 is kept for findings, so a usage error exits with 2 like any other failure. */
function exitWithTwo(command: Command): void {
  command.exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2));
  command.commands.forEach(exitWithTwo);
}

// Each command's file holds its flags and imports its work only when it runs.
const program = new Command('gc-guard').description(manifest.description).version(manifest.version);
const guardCommands = [offCommand(), onCommand(), canaryCommand(), runCommand(), crdsCommand()];
for (const command of [...inspectCommands(), ...guardCommands, ...sandboxCommands()])
  program.addCommand(command);
exitWithTwo(program);

try {
  await program.parseAsync(leadingFlagsLast(process.argv.slice(2)), { from: 'user' });
} catch (error) {
  // A message may quote the cluster, which must not reach the terminal as control characters.
  process.stderr.write(`error: ${messageOf(error).replace(/[^\P{Cc}\n]/gu, ' ')}\n`);
  process.exitCode = 2;
}
