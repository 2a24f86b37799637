import pMap from 'p-map';
import { named } from '../api/coverage.js';
import type { PolicySpec } from '../api/policy.js';
import type { Connection } from '../kube/connection.js';
import type { Discovery } from '../kube/discovery.js';

const READ = ['get', 'list', 'watch'];

interface Need {
  group: string;
  resource: string;
  verb: string;
}

export interface Prerequisites {
  /** What the policy names and the cluster does not serve. */
  unknown: string[];
  /** RBAC rules that the guard lacks. */
  missing: string[];
  /** How many access reviews the check took. */
  reviews: number;
}

/** Checks that what a policy names exists, and that the guard may read its owners and mark its dependents. */
export async function checkPrerequisites(
  connection: Connection,
  discovery: Discovery,
  spec: PolicySpec,
  signal: AbortSignal,
): Promise<Prerequisites> {
  const unknown: string[] = [];
  const needs = new Map<string, Need>();
  const need = (group: string, resource: string, verbs: string[]): void =>
    verbs.forEach((verb) => needs.set(`${group}/${resource}/${verb}`, { group, resource, verb }));

  const rules = [
    ...(spec.owners ?? []).map(({ group, kinds }) => ({
      group,
      names: named(kinds),
      field: 'kind' as const,
      verbs: READ,
    })),
    ...(spec.dependents ?? []).map(({ group, resources }) => ({
      group,
      names: named(resources),
      field: 'resource' as const,
      verbs: [...READ, 'patch'],
    })),
  ];
  if (!spec.owners?.length) need('*', '*', READ);
  if (!spec.dependents?.length) need('*', '*', [...READ, 'patch']);
  for (const { group, names, field, verbs } of rules) {
    const { resources, failures } = await discovery.group(group, true);
    // A group that fails to answer is down, not unknown.
    const answered = failures.length === 0;
    if (!names) need(group, '*', verbs);
    if (!names && answered && resources.length === 0) unknown.push(`group "${group}"`);
    for (const name of names ?? []) {
      const found = resources.find((resource) => resource[field] === name);
      if (found) need(group, found.resource, verbs);
      else if (answered) unknown.push(`${field} ${name} in group "${group}"`);
    }
  }

  const denied = new Map<string, string[]>();
  const review = async (resourceAttributes: Need): Promise<boolean> => {
    const body = {
      apiVersion: 'authorization.k8s.io/v1',
      kind: 'SelfSubjectAccessReview',
      spec: { resourceAttributes },
    };
    const path = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
    return (await connection.create<{ status: { allowed: boolean } }>(path, body, { signal })).status.allowed;
  };
  const allowed = await pMap(needs.values(), review, { concurrency: 8 });
  [...needs.values()].forEach(({ group, resource, verb }, index) => {
    const rule = `apiGroups: ["${group}"], resources: ["${resource}"]`;
    if (!allowed[index]) denied.set(rule, [...(denied.get(rule) ?? []), verb]);
  });
  const missing = [...denied].map(
    ([rule, verbs]) => `{${rule}, verbs: [${verbs.map((verb) => `"${verb}"`).join(', ')}]}`,
  );
  return { unknown, missing, reviews: needs.size };
}
