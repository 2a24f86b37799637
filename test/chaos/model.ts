// What should exist, by the rules of Kubernetes. It shares no code with the guard.
import type { ObjectMeta } from '../../src/kube/objects.js';
import type { Propagation } from '../../src/sandbox/objects.js';
import type { Node } from './plan.js';

/** What was done, with owners before their dependents. */
export interface Ledger {
  nodes: Node[];
  deleted: Map<string, Propagation>;
}

/** What the GC's own requests show about its state of mind. */
export interface Excuses {
  /** It finished orphaning the owner without knowing of this dependent. */
  overlooked(dependent: Node, owner: string): boolean;
  /**
   * A false 404 made it drop the object, or its edge to `owner`. It has not come to the guard about it since, and the
   * guard may not have seen `owner` go.
   */
  forgot(name: string, owner?: string): boolean;
}

export interface Findings {
  /** Objects and references that are gone for good. */
  lost: string[];
  /** These two may still clear. */
  leaked: string[];
  marked: string[];
  /** Leaks that last until the controller manager restarts, with or without the guard. */
  forgotten: string[];
  /** Orphans that the GC deleted, with or without the guard. */
  overlooked: string[];
}

type Fate = 'stays' | 'cascades' | 'orphans';

function marksOn({ owners }: Node, { ownerReferences = [], labels, annotations }: ObjectMeta): string[] {
  const seen = new Set<string>();
  const foreign = ownerReferences.filter(({ name, controller }) => {
    const known = owners.some((owner) => owner.name === name) && controller === undefined;
    return !known || seen.size === seen.add(name).size;
  });
  const keys = Object.keys({ ...labels, ...annotations }).filter((key) => key.includes('gcguard'));
  return [...foreign.map(({ kind, name }) => `reference to ${kind} ${name}`), ...keys];
}

export function check(
  { nodes, deleted }: Ledger,
  cluster: Map<string, ObjectMeta>,
  excuses: Excuses,
): Findings {
  const findings: Findings = { lost: [], leaked: [], marked: [], forgotten: [], overlooked: [] };
  const fates = new Map<string, Fate>();
  const standing = (name: string) => cluster.has(name) && !cluster.get(name)!.deletionTimestamp;
  const referenced = new Set(
    [...cluster.values()].flatMap((each) => each.ownerReferences ?? []).map(({ name }) => name),
  );

  const fateOf = (node: Node): Fate => {
    const { name, owners } = node;
    if (deleted.has(name)) return deleted.get(name) === 'Orphan' ? 'orphans' : 'cascades';
    const above = owners.map((owner) => fates.get(owner.name));
    if (above.length === 0 || above.includes('stays')) return 'stays';
    if (!above.includes('orphans')) return 'cascades';
    if (standing(name)) return 'stays';
    // One owner orphans it and another takes it along: whichever the GC handles last decides.
    if (above.includes('cascades')) return 'cascades';
    if (!owners.some((owner) => excuses.overlooked(node, owner.name))) return 'stays';
    findings.overlooked.push(name);
    return 'cascades';
  };

  for (const node of nodes) {
    const { name } = node;
    const fate = fateOf(node);
    fates.set(name, fate);
    const found = cluster.get(name);
    if (fate === 'stays' && !standing(name)) findings.lost.push(`${name} was deleted`);
    if (!found) continue;

    const marks = marksOn(node, found);
    if (marks.length > 0) findings.marked.push(`${name} has ${marks.join(', ')}`);
    const leak = (problem: string, forgot: boolean) => {
      (forgot && marks.length === 0 ? findings.forgotten : findings.leaked).push(`${name} ${problem}`);
    };
    if (found.deletionTimestamp) {
      // While it has dependents, they are what is late.
      if (!referenced.has(name)) leak(`is terminating behind ${found.finalizers}`, excuses.forgot(name));
      continue;
    }
    const kept = node.owners.filter((owner) =>
      found.ownerReferences?.some((each) => each.name === owner.name),
    );
    if (fate !== 'stays' && kept.length === 0) leak('has no owner left, and should have gone', false);
    for (const owner of node.owners) {
      if (kept.includes(owner)) {
        if (standing(owner.name)) continue;
        leak(`still refers to ${owner.name}`, excuses.forgot(name, owner.name));
      } else if (fates.get(owner.name) === 'stays' && standing(owner.name)) {
        findings.lost.push(`${name} lost its reference to ${owner.name}`);
      }
    }
  }
  return findings;
}
