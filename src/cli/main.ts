#!/usr/bin/env node
import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { messageOf } from '../kube/errors.js';
import { inspectCommands } from './inspect-commands.js';
import { sandboxCommands } from './sandbox-commands.js';

// Each command's file holds its flags and imports its work only when it runs.
const program = new Command('gc-guard').description(manifest.description).version(manifest.version);
for (const command of [...inspectCommands(), ...sandboxCommands()]) program.addCommand(command);

try {
  await program.parseAsync();
} catch (error) {
  process.stderr.write(`error: ${messageOf(error)}\n`);
  process.exitCode = 2;
}
