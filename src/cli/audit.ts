import type { Command } from 'commander';
import type { AuditFlags } from './actions/audit.js';
import { durationOption } from './flags.js';
import { allNamespacesOption, inspectCommand, namespaceOption } from './inspect-flags.js';

const HELP = `
Exit status: 0 when clean, 1 with findings, 2 when it could not tell.

Examples:
  gc-guard audit                     # the whole cluster
  gc-guard audit -n shop -o wide     # one namespace, with details
  gc-guard audit secrets,pvc         # only these dependents
  gc-guard audit --fix               # show what the UID proves, ask, and rewrite it`;

export function auditCommand(): Command {
  return inspectCommand('audit', 'find what the garbage collector will delete or leak', HELP)
    .argument('[types...]', 'check only the references of these resource types')
    .addOption(namespaceOption('scan only this namespace'))
    .addOption(allNamespacesOption('scan the whole cluster (the default)'))
    .addOption(durationOption('--grace', 'how long a finding must last to be reported', '0s', '5s'))
    .option('--fix', 'rewrite a stale version, a wrong name or a wrong kind where the UID proves it')
    .option('--dry-run', 'with --fix: show the changes and make none')
    .option('-y, --yes', 'with --fix: do not ask')
    .action(async (types: string[], flags: AuditFlags) => {
      await (await import('./actions/audit.js')).runAudit(types, flags);
    });
}
