import { createHash } from 'node:crypto';
import type { ObjectMeta, OwnerReference } from '../kube/objects.js';

/** Everything that the guard writes on other people's objects. Later releases must go on reading all of it. */

export const HELD_LABEL = 'gcguard.io/held';
export const HOLD_ANNOTATION = 'gcguard.io/hold';
/** On the guard's own short-lived ConfigMaps: `flush`, `probe` or `canary`. */
export const TOOL_LABEL = 'gcguard.io/tool';

/** A reference to a kind that is never served. The GC cannot map it, so it gives up on the object. */
export const PIN: OwnerReference = {
  apiVersion: 'pin.gcguard.io/v1',
  kind: 'Pin',
  name: 'gc-guard',
  uid: '67632d67-7561-4264-8070-696e00000001',
};

const MISSING_PREFIX = 'gc-guard-missing-';

/** The value of the hold annotation, as JSON. It is for people: the guard never acts on it. */
export interface HoldNote {
  /** `apiVersion/Kind/name`. */
  owner: string;
  verdict: string;
  reason: string;
  since: string;
}

export function readHoldNote({ annotations }: Pick<ObjectMeta, 'annotations'>): HoldNote | undefined {
  try {
    const note = JSON.parse(annotations?.[HOLD_ANNOTATION] ?? '') as Record<keyof HoldNote, unknown>;
    const { owner, verdict, reason, since } = note;
    return [owner, verdict, reason, since].every((field) => typeof field === 'string')
      ? (note as HoldNote)
      : undefined;
  } catch {
    return undefined;
  }
}

/**
 * The apiserver treats any change to a role or binding, other than to its references, as a grant of what it
 * contains. So these get neither label nor annotation, and a pin that stands first is all that shows a hold.
 */
export const UNLABELLED_GROUP = 'rbac.authorization.k8s.io';

/** `group` is the object's own. */
export function isHeld(
  { labels, ownerReferences }: Pick<ObjectMeta, 'labels' | 'ownerReferences'>,
  group?: string,
): boolean {
  if (group === UNLABELLED_GROUP) return ownerReferences?.[0]?.apiVersion === PIN.apiVersion;
  return labels?.[HELD_LABEL] === 'true';
}

export function isPin(reference: OwnerReference): boolean {
  return reference.apiVersion === PIN.apiVersion;
}

/**
 * A reference to a built-in object that does not exist, which makes the GC look at the dependent at once.
 * The same seed gives the same reference, so the dependents of one owner cost the GC one lookup.
 */
export function missingOwner(seed: string, namespaced: boolean): OwnerReference {
  const hex = createHash('sha256').update(seed).digest('hex');
  const uid = hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
  // The GC never collects a cluster-scoped dependent of a namespaced owner.
  return { apiVersion: 'v1', kind: namespaced ? 'ConfigMap' : 'Namespace', name: MISSING_PREFIX + uid, uid };
}

export function isMissingOwner({ apiVersion, name, uid }: OwnerReference): boolean {
  return apiVersion === 'v1' && name === MISSING_PREFIX + uid;
}

export function isOwnReference(reference: OwnerReference): boolean {
  return isPin(reference) || isMissingOwner(reference);
}

/**
 * A second reference to the same owner. The GC counts it as new and rebuilds an edge that it has forgotten.
 * It must differ, or the apiserver drops it; `controller` is the one field that can without any other effect.
 */
export function twinOf(reference: OwnerReference): OwnerReference {
  const { controller, ...rest } = reference;
  return controller === false ? rest : { ...rest, controller: false };
}

export interface References {
  /** What the object's own controllers put there, in their order. */
  real: OwnerReference[];
  pinned: boolean;
  twinned: boolean;
  /** Already handed back to the GC. */
  swapped: boolean;
}

export function readReferences(references: readonly OwnerReference[] = []): References {
  const pinned = references.some(isPin);
  const result: References = { real: [], pinned, twinned: false, swapped: references.some(isMissingOwner) };
  const first = new Map<string, OwnerReference>();
  for (const reference of references) {
    if (isOwnReference(reference)) continue;
    const original = first.get(reference.uid);
    // Twins exist only beside a pin. Any other repeated UID is the user's own.
    if (pinned && original?.name === reference.name && twinOf(original).controller === reference.controller) {
      result.twinned = true;
    } else {
      result.real.push(reference);
      if (!original) first.set(reference.uid, reference);
    }
  }
  return result;
}

export function describeOwner({ apiVersion, kind, name }: Omit<OwnerReference, 'uid'>): string {
  return `${apiVersion}/${kind}/${name}`;
}

export interface MarksChange {
  references: OwnerReference[];
  /** A note starts or updates a hold, `null` ends it, and `undefined` leaves it as it is. */
  hold?: HoldNote | null;
}

/** The merge patch for every write to a dependent. It applies only to the very version that the caller judged. */
export function marksPatch(
  { group, resource }: { group: string; resource: string },
  { uid, resourceVersion }: Pick<ObjectMeta, 'uid' | 'resourceVersion'>,
  { references, hold }: MarksChange,
): object {
  const metadata = { uid, resourceVersion, ownerReferences: references.length > 0 ? references : null };
  if (hold === undefined || group === UNLABELLED_GROUP) return { metadata };
  const labels = { [HELD_LABEL]: hold && 'true' };
  // A Deployment copies its annotations to its ReplicaSets for good, and each change bumps its generation.
  if (group === 'apps' && resource === 'deployments') return { metadata: { ...metadata, labels } };
  return {
    metadata: { ...metadata, labels, annotations: { [HOLD_ANNOTATION]: hold && JSON.stringify(hold) } },
  };
}
