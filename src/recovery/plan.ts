import { missingOwner, PIN, readReferences, twinOf } from '../api/marks.js';
import type { OwnerReference } from '../kube/objects.js';
import type { Dependent } from './dependent.js';

/** Decides the next write to one dependent. No I/O. */

/** Why a hold exists or cannot end. */
export interface Why {
  owner: OwnerReference;
  verdict: string;
  reason: string;
  message: string;
}

/** Where one owner stands, from the dependent's point of view. */
export type Standing =
  /** Not looked up yet. */
  | { state: 'pending' }
  /** Orphaning its dependents, or gone after doing so. */
  | { state: 'orphaning' }
  | { state: 'foreground' }
  | { state: 'gone' }
  /** Unknown, or alive where the GC cannot be repaired. `lasting` once that has been so for a while. */
  | { state: 'blocked'; why: Why; lasting: boolean }
  /** `clean`: a probe that began after the pin became unwanted found the GC right about this owner. */
  | { state: 'alive'; collector: 'unproven' | 'clean' }
  | { state: 'alive'; collector: 'poisoned'; why: Why };

export interface Situation {
  dependent: Pick<Dependent, 'namespace' | 'references' | 'held' | 'terminating'>;
  /** A policy calls for a standing pin. */
  wantPin: boolean;
  /** The last twin that this leader wrote or saw: `final` if it came after the clean probe. */
  twin?: 'early' | 'final';
  /** The reason that people were last given. */
  noted?: string;
  standing: (owner: OwnerReference) => Standing;
}

export type Outcome = 'restored' | 'collected' | 'orphaned';

export type Step = { references: OwnerReference[] } & (
  | { action: 'pin' | 'untwin' | 'strip' }
  | { action: 'twin'; twin: 'early' | 'final' }
  | { action: 'hold' | 'note'; why: Why }
  | { action: 'lift' | 'swap'; outcome: Outcome }
);

/**
 * A hold's pin goes first. The GC reads references in order and stops at the pin, so its retries neither look the
 * owner up nor refresh the poisoned entry that a flush has to push out. A standing pin goes last, out of the way of
 * controllers that read only the first reference.
 */
export function holding(real: OwnerReference[], twinned: OwnerReference[] = []): OwnerReference[] {
  return [PIN, ...real, ...twinned.map(twinOf)];
}

export function plan({ dependent, wantPin, twin, noted, standing }: Situation): Step | undefined {
  const { held, terminating, namespace } = dependent;
  const { real, pinned, twinned, swapped } = readReferences(dependent.references);
  const pinnedAs = (references: OwnerReference[]): OwnerReference[] =>
    held ? holding(references) : [...references, PIN];

  if (!pinned && !held)
    return wantPin && !swapped && !terminating ? { action: 'pin', references: pinnedAs(real) } : undefined;
  if (real.length === 0 && !swapped) return { action: 'lift', outcome: 'orphaned', references: [] };
  // Nothing can save a terminating object, and the GC no longer judges it by its owners.
  if (terminating)
    return held || twinned || !wantPin
      ? { action: 'lift', outcome: 'collected', references: real }
      : undefined;

  const owners = real.map((owner) => ({ owner, ...standing(owner) }));
  const those = (...states: Standing['state'][]): OwnerReference[] =>
    owners.filter(({ state }) => states.includes(state)).map(({ owner }) => owner);
  const staying = those('pending', 'blocked', 'alive');

  if (staying.length === 0) {
    // If one owner orphaned it and another is gone, their order is unknown, and the object is kept.
    if (those('orphaning').length > 0) return { action: 'lift', outcome: 'orphaned', references: [] };
    const missing = missingOwner(`${namespace}/${real[0]?.uid}`, namespace !== undefined);
    // A foreground owner keeps its reference, so that it waits for the dependent as it would without the guard.
    return { action: 'swap', outcome: 'collected', references: [...those('foreground'), missing] };
  }
  // With every verdict in, do what the GC would: drop the references to the owners that are leaving or gone.
  if (staying.length < real.length && those('pending').length === 0)
    return { action: 'strip', references: pinnedAs(staying) };

  const lifting = held || !wantPin;
  if (lifting && owners.every((owner) => owner.state === 'alive' && owner.collector === 'clean')) {
    // An early twin is lost again if the fault outlasts it, so the one that counts follows the clean probe.
    if (twin !== 'final')
      return { action: 'twin', twin: 'final', references: [...pinnedAs(real), ...real.map(twinOf)] };
    return { action: 'lift', outcome: 'restored', references: wantPin ? [...real, PIN] : real };
  }
  if (twinned) return { action: 'untwin', references: pinnedAs(real) };
  if (!pinned) return { action: 'pin', references: pinnedAs(real) };

  for (const owner of owners) {
    if (owner.state === 'alive' && owner.collector === 'poisoned' && !held) {
      return { action: 'hold', why: owner.why, references: holding(real, [owner.owner]) };
    }
  }
  const blocked = owners.find((owner) => owner.state === 'blocked');
  if (lifting && blocked?.lasting && (!held || blocked.why.reason !== noted)) {
    return { action: held ? 'note' : 'hold', why: blocked.why, references: holding(real) };
  }
  // At once, because an owner that the GC has forgotten would be orphan-deleted without its dependents being released.
  if (held && !twin && those('alive').length > 0)
    return { action: 'twin', twin: 'early', references: holding(real, those('alive')) };
  return undefined;
}
