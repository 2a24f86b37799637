import pMap from 'p-map';
import { WORKLOAD_VERSIONS } from '../api/coverage.js';
import { METADATA, type Connection, type Reply } from '../kube/connection.js';
import type { Resource } from '../kube/discovery.js';
import { apiVersionOf, isPathSegment, pathOf } from '../kube/paths.js';
import type { Claim, Inventory } from './inventory.js';

export interface Deprecation {
  warning: string;
  /** A served version that is not deprecated. */
  successor?: string;
}

function warningsOf({ warning = [] }: Reply): string[] {
  return [warning]
    .flat()
    .map((header) => /^\d+ \S+ "(.*)"$/.exec(header)?.[1]?.replace(/\\(.)/g, '$1') ?? header);
}

/**
 * Reads one owner through each version that references name. Discovery does not show that a version is deprecated,
 * or that its conversion webhook is down; only a request does. Healthy versions are left out of the result.
 */
export async function troubledVersions(
  connection: Connection,
  inventory: Inventory,
  served: readonly Resource[],
): Promise<Map<Resource, Deprecation | 'unreadable'>> {
  const samples = new Map<Resource, Claim>();
  for (const claim of inventory.claims.values()) {
    // v1 Endpoints is deprecated too, but will not be removed, and Kubernetes itself makes them owners.
    if (WORKLOAD_VERSIONS.includes(claim.reference.apiVersion) || !isPathSegment(claim.reference.name))
      continue;
    const resource = inventory.mapping(claim.reference);
    if (resource && (claim.namespace || !resource.namespaced)) samples.set(resource, claim);
  }
  const troubled = new Map<Resource, Deprecation | 'unreadable'>();
  if (samples.size === 0) return troubled;

  // A warning about the login comes with every reply.
  const always = warningsOf(await connection.send({ path: '/version' }));
  const ask = async (resource: Resource, claim: Claim): Promise<Deprecation | 'unreadable' | undefined> => {
    const path = pathOf(resource, resource.namespaced ? claim.namespace : undefined, claim.reference.name);
    const reply = await connection.send({ path, accept: METADATA, deadlineMs: 5000 }).catch(() => undefined);
    if (reply?.code !== 200 && reply?.code !== 404) return 'unreadable';
    const warning = warningsOf(reply).find((text) => !always.includes(text));
    return warning === undefined ? undefined : { warning };
  };

  await pMap(
    samples,
    async ([resource, claim]) => {
      const trouble = await ask(resource, claim);
      if (trouble) troubled.set(resource, trouble);
      if (typeof trouble !== 'object') return;
      for (const other of served) {
        if (other === resource || other.group !== resource.group || other.kind !== resource.kind) continue;
        if (!trouble.successor && !(await ask(other, claim))) trouble.successor = apiVersionOf(other);
      }
    },
    { concurrency: 16 },
  );
  return troubled;
}
