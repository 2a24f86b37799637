import { createHash } from 'node:crypto';
import type { Propagation } from '../../src/sandbox/objects.js';
import { FAULTS } from './faults.js';

/** Kinds that an extension server serves own but are not owned: it calls no webhooks. */
export const KINDS = {
  configmap: { namespaced: true, owned: true },
  role: { namespaced: true, owned: true },
  clusterrole: { namespaced: false, owned: true },
  widget: { namespaced: true, owned: true },
  clusterwidget: { namespaced: false, owned: true },
  claim: { namespaced: true, owned: false },
  'recreated-gadget': { namespaced: true, owned: false },
  'restarted-gadget': { namespaced: true, owned: false },
  'cold-gadget': { namespaced: true, owned: false },
  'cold-clustergadget': { namespaced: false, owned: false },
};
export type KindName = keyof typeof KINDS;

export interface Node {
  name: string;
  kind: KindName;
  /** `beta`: a widget is referred to at the version that a scenario stops serving. */
  owners: { name: string; block: boolean; beta: boolean }[];
}

export type Work = { create: Node } | { delete: string; propagation: Propagation };

export interface FaultStep {
  fault: string;
  ms: number;
  /** For the fault's own choices. */
  roll: number;
  /** A dependent that gives the GC something to look up. */
  bait?: Node;
}

export interface Plan {
  /** The policy's `pin` while the faults last. */
  pin: 'Never' | 'DuringWindows' | 'Always';
  /** One owner of each kind that is never deleted. */
  anchors: Node[];
  steps: (Work | FaultStep)[];
  /** Deletions for after the recovery, which show whether the GC was repaired. */
  finale: Work[];
}

const WORK_PER_FAULT = 3;
const HEAD_START = 40;
/** New dependents pick their owners among this many of the latest objects, which makes chains and shared owners. */
const RECENT = 6;
const PROPAGATIONS: Propagation[] = ['Background', 'Foreground', 'Orphan'];

/** The same seed gives the same plan. Timing on the cluster is not part of it. */
export function makePlan(seed: number, faults: number): Plan {
  let draws = 0;
  const below = (n: number) => createHash('sha256').update(`${seed}/${draws++}`).digest().readUInt32BE() % n;
  const pick = <T>(items: readonly T[]) => items[below(items.length)]!;
  const kinds = Object.keys(KINDS) as KindName[];

  const nodes: Node[] = [];
  const deleted = new Map<string, Propagation>();
  const dependentsOf = (node: Node) =>
    nodes.filter(({ owners }) => owners.some(({ name }) => name === node.name));
  /** Those that exist whatever the timing, which are the only ones that a later step may rely on. */
  const certain = () => {
    const names = new Set<string>();
    return nodes.filter(({ name, owners }) => {
      const kept = owners.length === 0 || owners.some((owner) => names.has(owner.name));
      return kept && !deleted.has(name) && names.add(name);
    });
  };
  const orphansBelow = (node: Node): boolean =>
    dependentsOf(node).some((each) => deleted.get(each.name) === 'Orphan' || orphansBelow(each));

  const create = (): Work => {
    const root = below(3) === 0;
    const kind = root
      ? pick(kinds)
      : pick([...kinds.filter((each) => KINDS[each].owned), 'configmap'] as const);
    const eligible = certain().filter((owner) => KINDS[kind].namespaced || !KINDS[owner.kind].namespaced);
    const recent = eligible.slice(-RECENT);
    const owners = new Set(
      root || recent.length === 0 ? [] : [pick(recent), pick(recent)].slice(below(3) ? 1 : 0),
    );
    const node = {
      name: `${kind}-${seed}-${nodes.length}`,
      kind,
      owners: [...owners].map(({ name, kind }) => ({
        name,
        block: below(2) === 0,
        beta: kind === 'widget' && below(2) === 0,
      })),
    };
    nodes.push(node);
    return { create: node };
  };
  const remove = (node: Node): Work => {
    let propagation = pick(PROPAGATIONS);
    // A GC whose cache lags would delete that descendant again, in the foreground, and so undo its orphaning.
    if (propagation === 'Foreground' && orphansBelow(node)) propagation = 'Background';
    deleted.set(node.name, propagation);
    return { delete: node.name, propagation };
  };
  const work = (): Work => {
    const owners = certain()
      .slice(0, -RECENT)
      .filter((node) => dependentsOf(node).length > 0);
    return owners.length > 0 && below(5) === 0 ? remove(pick(owners)) : create();
  };

  /** The GC looks at a living owner only when it has cause, such as the deletion of a co-owner. */
  const provoke = (fault: FaultStep): Plan['steps'] => {
    const add = (owners: Node[]): Node => {
      const references = owners.map(({ name }) => ({ name, block: false, beta: false }));
      nodes.push({ name: `configmap-${seed}-${nodes.length}`, kind: 'configmap', owners: references });
      return nodes.at(-1)!;
    };
    const living = pick(certain());
    const coOwner = add([]);
    const dependent = add([living, coOwner]);
    deleted.set(coOwner.name, 'Background');
    return [
      { create: coOwner },
      { create: dependent },
      fault,
      { delete: coOwner.name, propagation: 'Background' },
    ];
  };

  const anchor = (kind: KindName): Node => ({ name: `${kind}-${seed}-anchor`, kind, owners: [] });
  const steps: Plan['steps'] = Array.from({ length: HEAD_START }, create);
  // Drawn like cards, so that even a short run has variety and one full deck has every fault.
  const deck: string[] = [];
  for (let i = 0; i < faults; i++) {
    if (deck.length === 0) {
      for (const [name, { weight }] of Object.entries(FAULTS)) deck.push(...Array(weight).fill(name));
    }
    const fault = deck.splice(below(deck.length), 1)[0]!;
    const kind = FAULTS[fault].bait;
    const bait: Node | undefined = kind && {
      name: `bait-${seed}-${i}`,
      kind: 'configmap',
      owners: [{ name: anchor(kind).name, block: false, beta: kind === 'widget' }],
    };
    const step = { fault, ms: 100 + below(900), roll: below(2 ** 16), bait };
    steps.push(...(fault === 'gc-404' ? provoke(step) : [step]));
    for (let j = 0; j < WORK_PER_FAULT; j++) steps.push(work());
  }
  const roots = certain().filter(({ owners }) => owners.length === 0);
  const pin = pick(['Never', 'Never', 'DuringWindows', 'Always'] as const);
  return { pin, anchors: kinds.map(anchor), steps, finale: roots.map(remove) };
}

export function describeStep(step: Work | FaultStep): string {
  if ('fault' in step) return `fault ${step.fault} for ${step.ms} ms`;
  if ('delete' in step) return `delete ${step.delete} (${step.propagation})`;
  const owners = step.create.owners.map(
    ({ name, block, beta }) => `${name}${beta ? ' at v1beta1' : ''}${block ? ' (blocking)' : ''}`,
  );
  return `create ${step.create.name}${owners.length > 0 ? ` owned by ${owners.join(' and ')}` : ''}`;
}
