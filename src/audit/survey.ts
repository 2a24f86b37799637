import pMap from 'p-map';
import type { Resource, Served } from '../kube/discovery.js';
import { hasCode, messageOf } from '../kube/errors.js';
import { resourceName } from '../kube/paths.js';
import { patiently } from './objects.js';

/** Something that could not be read, and so is not known to be clean. */
export interface Unchecked {
  what: string;
  reason: string;
}

export interface Scope {
  /** Look only here. */
  namespace?: string;
  /** Where to look when a resource may not be listed across the cluster. */
  fallbackNamespace: string;
}

export function reasonOf(error: unknown): string {
  // The apiserver's wording differs for each resource, which would keep equal causes from being grouped.
  return hasCode(error, 403) ? 'forbidden' : messageOf(error);
}

export function undiscovered({ failures }: Served): Unchecked[] {
  return failures.map(({ apiVersion, error }) => ({ what: apiVersion, reason: reasonOf(error) }));
}

/** Calls `read` for each resource in scope, perhaps more than once, and returns what it could not read. */
export async function survey(
  resources: readonly Resource[],
  { namespace, fallbackNamespace }: Scope,
  concurrency: number,
  read: (resource: Resource, namespace: string | undefined) => Promise<void>,
): Promise<Unchecked[]> {
  const readOne = async (resource: Resource): Promise<Unchecked[]> => {
    const what = resourceName(resource);
    try {
      await patiently(() => read(resource, namespace));
      return [];
    } catch (error) {
      if (hasCode(error, 403) && resource.namespaced && !namespace) {
        try {
          await patiently(() => read(resource, fallbackNamespace));
          return [{ what, reason: `forbidden outside namespace ${fallbackNamespace}` }];
        } catch {
          // The first refusal says it all.
        }
      }
      return [{ what, reason: reasonOf(error) }];
    }
  };
  const inScope = resources.filter(({ namespaced }) => namespaced || !namespace);
  return (await pMap(inScope, readOne, { concurrency })).flat();
}
