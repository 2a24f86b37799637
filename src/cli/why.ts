import type { Command } from 'commander';
import { inspectCommand, namespaceOption, type InspectFlags } from './inspect-flags.js';

const HELP = `
Examples:
  gc-guard why pod/web-5d4f8-x7k2p -n shop
  gc-guard why cm settings -o wide   # with UIDs
  gc-guard why widgets.example.com/blue -o yaml`;

export function whyCommand(): Command {
  return inspectCommand(
    'why',
    "show an object's owners, their verdicts, and what the garbage collector would do",
    HELP,
  )
    .argument('<kind/name...>', 'the object')
    .addOption(namespaceOption("the object's namespace (default: the context's)"))
    .action(async (words: string[], flags: InspectFlags) => {
      await (await import('./actions/why.js')).runWhy(words, flags);
    });
}
