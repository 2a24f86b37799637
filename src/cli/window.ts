import { Command } from 'commander';
import type { CloseFlags, OpenFlags } from './actions/window.js';
import { durationOption } from './flags.js';
import { inspectCommand, type InspectFlags } from './inspect-flags.js';

const OPEN_HELP = `
Exit status: 0 when open, 1 when --wait ended without the pins in place, 2 on any other error.

Examples:
  gc-guard window open upgrade --reason "upgrade to 1.35" --wait
  gc-guard window open --group example.com --duration 15m
  gc-guard window open --start 2030-01-31T22:00:00Z --duration 2h`;

const CLOSE_HELP = `
Examples:
  gc-guard window close upgrade
  gc-guard window close --all`;

const LIST_HELP = `
Examples:
  gc-guard window list -o wide`;

const HELP = `
Examples:
  gc-guard window open upgrade --wait && ./upgrade-control-plane && gc-guard window close upgrade
  gc-guard window list`;

export function windowCommand(): Command {
  const open = inspectCommand('open', 'declare a window', OPEN_HELP)
    .argument('[name]', 'default: a generated one')
    .option('--reason <text>', 'why, for the people who see it')
    .option(
      '--group <group>',
      'an API group concerned ("core" for v1); repeat it or use commas (default: the whole cluster)',
      (value: string, earlier: string[] = []) => [...earlier, ...value.split(',')],
    )
    .option('--start <time>', 'an RFC 3339 time, or a delay such as 10m (default: now)')
    .option('--duration <duration>', 'how long it stays open (default: until it is closed)')
    .option('--wait', 'return once its pins are in place')
    .addOption(durationOption('--timeout', 'how long --wait waits', '0s', '10m'))
    .action(async (name: string | undefined, flags: OpenFlags) => {
      await (await import('./actions/window.js')).runOpen(name, flags);
    });
  const close = inspectCommand('close', 'end declared windows, or reset a breaker', CLOSE_HELP)
    .argument('[names...]')
    .option('--all', 'every declared window that has not closed')
    .action(async (names: string[], flags: CloseFlags) => {
      await (await import('./actions/window.js')).runClose(names, flags);
    });
  const list = inspectCommand('list', 'list windows, closed ones included', LIST_HELP).action(
    async (flags: InspectFlags) => {
      await (await import('./actions/window.js')).runList(flags);
    },
  );
  return new Command('window')
    .description('declare, end and list the times in which "not found" is not to be trusted')
    .addHelpText('after', HELP)
    .addCommand(open)
    .addCommand(close)
    .addCommand(list);
}
