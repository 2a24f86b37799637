import { collectEarly } from '../heap.js';
import pMap from 'p-map';
import { describeOwner } from '../../api/marks.js';
import { audit, type Finding } from '../../audit/audit.js';
import { applyFix, isFixable, type Fixable } from '../../audit/fix.js';
import { identify } from '../../audit/objects.js';
import { resolveType } from '../../inspect/resolve.js';
import { hasCode, messageOf } from '../../kube/errors.js';
import { METADATA } from '../../kube/connection.js';
import { NAMESPACES, pathOf } from '../../kube/paths.js';
import { Witness } from '../../owners/evidence.js';
import type { Format, InspectFlags } from '../inspect-flags.js';
import {
  columns,
  consent,
  isData,
  note,
  noteUnchecked,
  paint,
  preview,
  progress,
  show,
} from '../terminal.js';
import { count, nameOf } from '../text.js';
import { inCluster, type Session } from './session.js';

export interface AuditFlags extends InspectFlags {
  grace: number;
  fix?: boolean;
  dryRun?: boolean;
  yes?: boolean;
}

function findingLines(format: Format, findings: Finding[]): string[] {
  if (findings.length === 0) return [];
  const rows = findings.map(({ dependent, reference, type, collector, detail }) => [
    dependent.namespace,
    nameOf(identify(dependent)),
    describeOwner(reference),
    type,
    collector.action,
    reference.uid,
    detail,
  ]);
  const advice = findings.map(
    ({ type, collector, remedy }) =>
      `${type} (${paint(collector.action)})\n  The garbage collector ${collector.message}.\n  ${remedy}`,
  );
  const header = ['NAMESPACE', 'DEPENDENT', 'OWNER', 'FINDING', 'GC', 'OWNER UID', 'DETAIL'];
  return [...columns(format, 2, [header, ...rows]), '', ...[...new Set(advice)].sort()];
}

/** Returns the findings that it has mended. */
async function fix(
  { connection, discovery }: Session,
  findings: Finding[],
  flags: AuditFlags,
): Promise<Set<Finding>> {
  const fixable = findings.filter(isFixable);
  const fixed = new Set<Finding>();
  if (fixable.length === 0) {
    if (findings.length > 0) note('Nothing was changed: the UID proves no correction for these findings.');
    return fixed;
  }
  const rows = fixable.map(({ dependent, reference, fix }) => [
    dependent.namespace,
    nameOf(identify(dependent)),
    describeOwner(reference),
    describeOwner(fix),
  ]);
  preview(flags.output, [
    '',
    ...columns(flags.output, 0, [['NAMESPACE', 'DEPENDENT', 'FROM', 'TO'], ...rows]),
  ]);
  if (!(await consent(`Rewrite ${count(fixable.length, 'reference')}?`, flags))) return fixed;

  const witness = new Witness(connection, discovery);
  const mend = async (finding: Fixable): Promise<void> => {
    try {
      await applyFix(connection, witness, finding);
      progress(`Fixed ${fixed.add(finding).size} of ${fixable.length}`);
    } catch (error) {
      note(`Could not fix ${nameOf(identify(finding.dependent))}: ${messageOf(error)}`);
    }
  };
  await pMap(fixable, mend, { concurrency: 4 });
  note(`Fixed ${count(fixed.size, 'reference')}.`);
  return fixed;
}

/** Lists in a misspelt namespace are empty, which would read as clean. */
async function requireNamespace({ connection, scope: { namespace } }: Session): Promise<void> {
  if (!namespace) return;
  await connection
    .get(pathOf(NAMESPACES, undefined, namespace), { accept: METADATA })
    .catch((error: unknown) => {
      if (hasCode(error, 404)) throw new Error(`there is no namespace "${namespace}"`);
      if (!hasCode(error, 403)) throw error;
    });
}

export function runAudit(types: string[], flags: AuditFlags): Promise<void> {
  if (!flags.fix && (flags.yes || flags.dryRun)) throw new Error('--yes and --dry-run go with --fix');
  collectEarly(30);
  return inCluster(flags, async (session) => {
    const { connection, discovery, scope } = session;
    const { output } = flags;
    await requireNamespace(session);
    const named = types.flatMap((type) => type.split(','));
    const only = named.length > 0 ? await pMap(named, (type) => resolveType(discovery, type)) : undefined;
    const report = await audit(connection, discovery, { ...scope, only, graceMs: flags.grace, progress });
    const { findings, unchecked } = report;

    if (!isData(output)) preview(output, findingLines(output, findings));
    noteUnchecked(output, unchecked);
    const checked = `${count(report.references, 'owner reference')} on ${count(report.objects, 'object')}`;
    const rest = unchecked.length > 0 ? `; ${unchecked.length} unchecked` : '';
    note(
      `Checked ${checked}: ${findings.length > 0 ? count(findings.length, 'finding') : 'no findings'}${rest}.`,
    );

    const fixed = flags.fix ? await fix(session, findings, flags) : undefined;
    const data = findings.map((finding) => ({
      ...finding,
      dependent: identify(finding.dependent),
      fixed: fixed?.has(finding),
    }));
    show(output, { ...report, findings: data }, () => []);
    if (findings.length > (fixed?.size ?? 0)) return 1;
    return unchecked.length > 0 ? 2 : 0;
  });
}
