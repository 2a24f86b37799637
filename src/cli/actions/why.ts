import { describeOwner } from '../../api/marks.js';
import { parseTarget, resolveObject } from '../../inspect/resolve.js';
import { explain, type Explanation, type Owner } from '../../inspect/why.js';
import type { Read } from '../../owners/verdict.js';
import type { InspectFlags } from '../inspect-flags.js';
import { paint, show } from '../terminal.js';
import { age, nameOf, printable } from '../text.js';
import { inCluster } from './session.js';

function readLine(read: Read, wanted: string): string {
  let answer = 'not found';
  if (read.outcome === 'failed') answer = read.detail;
  if (read.outcome === 'found') {
    answer = read.uid === wanted ? 'found, same UID' : `found, but with UID ${read.uid}`;
    if (read.terminating) answer += `, terminating behind [${read.finalizers.join(', ')}]`;
  }
  return `read at ${read.apiVersion}: ${answer}`;
}

function policyLine({ policies }: Owner): string {
  if (!policies) return 'the policies could not be read';
  if (policies.length === 0) return 'not guarded';
  return `guarded by policy ${policies.map(({ name, mode }) => `${name} (${mode})`).join(', ')}`;
}

function treeLines(owners: Owner[], wide: boolean): string[] {
  return owners.flatMap((owner, index) => {
    const { reference, verdict, reason, message, evidence, omitted } = owner;
    const [branch, stem] = index === owners.length - 1 ? ['└─ ', '   '] : ['├─ ', '│  '];
    const facts = [
      ...(wide ? [`UID ${reference.uid}`] : []),
      ...(evidence.some((read) => read.outcome === 'failed' && read.detail === message) ? [] : [message]),
      ...evidence.map((read) => readLine(read, reference.uid)),
      policyLine(owner),
      ...(omitted ? [`its owners are left out: ${omitted}`] : []),
    ];
    return [
      `${branch}${printable(describeOwner(reference))}: ${paint(verdict)} (${reason})`,
      ...[...facts.map(printable), ...treeLines(owner.owners, wide)].map((line) => stem + line),
    ];
  });
}

function explanationLines(
  { object, pinned, held, hold, owners, collector, guard }: Explanation,
  wide: boolean,
): string[] {
  const since = age(hold?.since);
  const title = [
    nameOf(object) + (object.namespace ? ` in namespace ${object.namespace}` : ''),
    wide && `UID ${object.uid}`,
    held && `held${since ? ` for ${since}` : ''}`,
    pinned && 'pinned',
  ];
  return [
    printable(title.filter(Boolean).join(', ')),
    ...treeLines(owners, wide),
    '',
    `The garbage collector ${collector.message}.`,
    printable(`The guard ${guard}.`),
  ];
}

export function runWhy(words: string[], flags: InspectFlags): Promise<void> {
  const target = parseTarget(words);
  return inCluster(flags, async ({ connection, discovery, namespace }) => {
    const explanation = await explain(
      connection,
      discovery,
      await resolveObject(connection, discovery, target, namespace),
    );
    show(flags.output, explanation, () => explanationLines(explanation, flags.output === 'wide'));
    return 0;
  });
}
