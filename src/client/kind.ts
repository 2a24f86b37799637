import { isKind, type Discovery, type Resource } from '../kube/discovery.js';
import { ApiError } from '../kube/errors.js';
import { apiVersionOf, groupOf, isPathSegment, parseApiVersion, pathOf } from '../kube/paths.js';
import type { Kind } from './types.js';

/** Refuses what could never be served, since waiting for it would never end. */
export function checkKind(wanted: Kind): void {
  if (typeof wanted?.apiVersion !== 'string' || !parseApiVersion(wanted.apiVersion)) {
    throw new TypeError(`${JSON.stringify(wanted?.apiVersion)} is not an apiVersion such as example.com/v1`);
  }
  const name = nameOf(wanted);
  if (typeof name !== 'string' || !isPathSegment(name)) {
    throw new TypeError('give a kind, such as Widget, or a resource, such as widgets');
  }
  if (wanted.namespace && !isPathSegment(wanted.namespace)) {
    throw new TypeError(`${JSON.stringify(wanted.namespace)} is not a namespace's name`);
  }
}

export function nameOf(wanted: Kind): string {
  return 'kind' in wanted ? wanted.kind : wanted.resource;
}

/** The kind as discovery lists it now. Rejects with a 404 when it is not listed. */
export async function locate(discovery: Discovery, wanted: Kind): Promise<Resource> {
  const { resources, failures } = await discovery.group(groupOf(wanted.apiVersion), true);
  const found = resources.find(
    (resource) =>
      apiVersionOf(resource) === wanted.apiVersion &&
      ('kind' in wanted ? isKind(resource, wanted.kind) : resource.resource === wanted.resource),
  );
  if (found) return found;
  const message = `${nameOf(wanted)} is not served`;
  if (failures[0]) throw failures[0].error;
  throw new ApiError(404, { message }, `the discovery of ${wanted.apiVersion}`);
}

export function collectionOf(resource: Resource, { namespace }: Kind): string {
  return pathOf(resource, resource.namespaced ? namespace : undefined);
}
