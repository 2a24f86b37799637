import { isKind } from '../kube/discovery.js';
import type { OwnerReference } from '../kube/objects.js';
import { groupOf } from '../kube/paths.js';
import { isOwnReference, TOOL_LABEL } from './marks.js';
import type { Policy, PolicySpec } from './policy.js';
import { selects, type Labels } from './selector.js';

/** Every apiserver has always served these, and cleaning up after them must never depend on the guard. */
export const WORKLOAD_VERSIONS: readonly string[] = ['v1', 'apps/v1', 'batch/v1'];

/** The names that a rule lists, or `undefined` when it stands for all. */
export function named(names: readonly string[] | undefined): readonly string[] | undefined {
  return names?.length && !names.includes('*') ? names : undefined;
}

export function guardsOwner({ owners }: PolicySpec, reference: OwnerReference): boolean {
  if (isOwnReference(reference)) return false;
  if (!owners?.length) return !WORKLOAD_VERSIONS.includes(reference.apiVersion);
  const group = groupOf(reference.apiVersion);
  return owners.some(
    (rule) =>
      rule.group === group && (named(rule.kinds)?.some((kind) => isKind({ kind }, reference.kind)) ?? true),
  );
}

export function coversResource(
  { dependents }: PolicySpec,
  { group, resource }: { group: string; resource: string },
): boolean {
  if (!dependents?.length) return true;
  return dependents.some(
    (rule) => rule.group === group && (named(rule.resources)?.includes(resource) ?? true),
  );
}

/** Whether the policy lists the group among its owners or dependents. */
export function namesGroup({ owners = [], dependents = [] }: PolicySpec, group: string): boolean {
  return [...owners, ...dependents].some((rule) => rule.group === group);
}

export interface Candidate {
  group: string;
  resource: string;
  name: string;
  namespace?: string;
  labels?: Labels;
  /** The labels of `namespace`. */
  namespaceLabels?: Labels;
}

/** Selects dependents as the apiserver does for the policy's webhook. */
export function covers({ spec }: Policy, candidate: Candidate, guardNamespace: string): boolean {
  const isNamespace = candidate.group === '' && candidate.resource === 'namespaces';
  const namespace = isNamespace ? candidate.name : candidate.namespace;
  return (
    namespace !== guardNamespace &&
    candidate.labels?.[TOOL_LABEL] === undefined &&
    coversResource(spec, candidate) &&
    selects(spec.objectSelector, candidate.labels) &&
    (!namespace ||
      selects(spec.namespaceSelector, isNamespace ? candidate.labels : candidate.namespaceLabels))
  );
}
