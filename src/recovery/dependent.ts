import { covers, guardsOwner } from '../api/coverage.js';
import { isHeld, isPin, PIN, readHoldNote, type HoldNote } from '../api/marks.js';
import { enforces, type Policy } from '../api/policy.js';
import type { Subject } from '../kube/events.js';
import { intern } from '../kube/intern.js';
import type { ObjectMeta, OwnerReference } from '../kube/objects.js';
import { apiVersionOf, resourceName, type Endpoint } from '../kube/paths.js';
import type { Cluster } from './context.js';

export interface DependentType extends Endpoint {
  kind: string;
}

/** All that the guard keeps of someone else's object. */
export interface Dependent {
  type: DependentType;
  namespace?: string;
  name: string;
  uid: string;
  resourceVersion: string;
  references: OwnerReference[];
  labels?: Record<string, string>;
  held: boolean;
  note?: HoldNote;
  terminating: boolean;
}

export function readDependent(type: DependentType, metadata: ObjectMeta): Dependent {
  const { namespace, name, uid, resourceVersion, labels, ownerReferences = [] } = metadata;
  const held = isHeld(metadata, type.group);
  return {
    type,
    namespace,
    name,
    uid,
    resourceVersion,
    references: ownerReferences,
    labels,
    held,
    note: held ? readHoldNote(metadata) : undefined,
    terminating: !!metadata.deletionTimestamp,
  };
}

/** Shares what many dependents repeat, for one that will be kept. */
export function compact(dependent: Dependent): Dependent {
  dependent.namespace = intern(dependent.namespace);
  dependent.references = dependent.references.map((reference) =>
    isPin(reference)
      ? PIN
      : Object.assign(reference, { apiVersion: intern(reference.apiVersion), kind: intern(reference.kind) }),
  );
  return dependent;
}

export function isMarked({ held, references }: Dependent): boolean {
  return held || references.some(isPin);
}

export function subjectOf({ type, namespace, name, uid }: Dependent): Subject {
  return { apiVersion: apiVersionOf(type), kind: type.kind, namespace, name, uid };
}

export function describeDependent({ type, namespace, name }: Dependent): string {
  return `${resourceName(type)}/${name}${namespace ? ` in ${namespace}` : ''}`;
}

/** The references of the dependent that the policy guards. */
export function guardedBy(
  cluster: Pick<Cluster, 'namespace' | 'namespaces'>,
  policy: Policy,
  { type: { group, resource }, namespace, name, labels, references }: Dependent,
): OwnerReference[] {
  const namespaceLabels = cluster.namespaces.get(namespace)?.labels;
  return covers(policy, { group, resource, namespace, name, labels, namespaceLabels }, cluster.namespace)
    ? references.filter((reference) => guardsOwner(policy.spec, reference))
    : [];
}

/** The references of the dependent that some enforcing policy guards. */
export function enforcedOwners(cluster: Cluster, dependent: Dependent): OwnerReference[] {
  return cluster
    .policies()
    .filter(enforces)
    .flatMap((policy) => guardedBy(cluster, policy, dependent));
}
