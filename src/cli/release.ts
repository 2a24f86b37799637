import { Option, type Command } from 'commander';
import type { ReleaseFlags } from './actions/release.js';
import { allNamespacesOption, inspectCommand, namespaceOption } from './inspect-flags.js';

const HELP = `
Exit status: 0 when done, 1 when a hold was refused, declined or could not be ended, 2 on any other error.

Examples:
  gc-guard release cm/settings -n shop --keep
  gc-guard release --owner widget/blue -n shop --delete
  gc-guard release --kind Widget.example.com --keep --dry-run
  gc-guard release --group example.com --delete --yes`;

export function releaseCommand(): Command {
  return inspectCommand('release', 'end holds by hand', HELP)
    .argument('[kind/name...]', 'one held object')
    .option('--owner <kind/name>', 'every hold for this owner')
    .option('--kind <kind>', 'every hold for owners of this kind')
    .option('--group <group>', 'every hold for owners in this API group ("core" for v1)')
    .addOption(new Option('--delete', 'let the garbage collector go on').conflicts('keep'))
    .option('--keep', 'orphan the object: remove its reference to the owner')
    .addOption(namespaceOption("default: the context's for an object or a namespaced --owner, otherwise all"))
    .addOption(allNamespacesOption('with --owner: owners of that name in every namespace'))
    .option('--dry-run', 'show what would happen and change nothing')
    .option('-y, --yes', 'do not ask')
    .action(async (words: string[], flags: ReleaseFlags) => {
      await (await import('./actions/release.js')).runRelease(words, flags);
    });
}
