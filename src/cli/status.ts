import type { Command } from 'commander';
import { allNamespacesOption, inspectCommand, namespaceOption, type InspectFlags } from './inspect-flags.js';

const HELP = `
Exit status: 0 when protection is in force, 1 when it is not, 2 when it could not tell.

Examples:
  gc-guard status
  gc-guard status -n shop -o wide    # every hold in one namespace
  gc-guard status -o json`;

export function statusCommand(): Command {
  return inspectCommand('status', 'show whether protection is in force, the open windows and the holds', HELP)
    .addOption(namespaceOption('show only the holds in this namespace'))
    .addOption(allNamespacesOption('show the holds of the whole cluster (the default)'))
    .action(async (flags: InspectFlags) => {
      await (await import('./actions/status.js')).runStatus(flags);
    });
}
