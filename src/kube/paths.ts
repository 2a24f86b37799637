/** Where a resource is served. `resource` is the plural, as in RBAC. */
export interface Endpoint {
  group: string;
  version: string;
  resource: string;
}

export const CONFIG_MAPS: Endpoint = { group: '', version: 'v1', resource: 'configmaps' };
export const EVENTS: Endpoint = { group: '', version: 'v1', resource: 'events' };
export const NAMESPACES: Endpoint = { group: '', version: 'v1', resource: 'namespaces' };
export const SECRETS: Endpoint = { group: '', version: 'v1', resource: 'secrets' };
export const LEASES: Endpoint = { group: 'coordination.k8s.io', version: 'v1', resource: 'leases' };
export const API_SERVICES: Endpoint = {
  group: 'apiregistration.k8s.io',
  version: 'v1',
  resource: 'apiservices',
};
export const CRDS: Endpoint = {
  group: 'apiextensions.k8s.io',
  version: 'v1',
  resource: 'customresourcedefinitions',
};
export const WEBHOOK_CONFIGURATIONS: Endpoint = {
  group: 'admissionregistration.k8s.io',
  version: 'v1',
  resource: 'validatingwebhookconfigurations',
};

export interface GroupVersion {
  group: string;
  version: string;
}

export function parseApiVersion(apiVersion: string): GroupVersion | undefined {
  const match = /^(?:([^/]*)\/)?([^/]+)$/.exec(apiVersion);
  return match?.[2] ? { group: match[1] ?? '', version: match[2] } : undefined;
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

export function apiVersionOf({ group, version }: GroupVersion): string {
  return group ? `${group}/${version}` : version;
}

/** `deployments.apps`, `configmaps`: one name for a resource in all of its versions. */
export function resourceName({ group, resource }: Pick<Endpoint, 'group' | 'resource'>): string {
  return group ? `${resource}.${group}` : resource;
}

/** One name for a kind in all of its versions and in both spellings that the GC accepts. */
export function kindKey(group: string, kind: string): string {
  return `${kind.toLowerCase()}.${group}`;
}

/** Whether the apiserver could store an object under this name. Any other name would address something else. */
export function isPathSegment(name: string): boolean {
  return name !== '' && name !== '.' && name !== '..' && !/[/%]/.test(name);
}

function segment(text: string): string {
  if (!isPathSegment(text)) throw new Error(`${JSON.stringify(text)} is not a valid Kubernetes name`);
  return encodeURIComponent(text);
}

export function groupPath(group: string): string {
  return group ? `/apis/${segment(group)}` : '/api';
}

export function versionPath({ group, version }: GroupVersion): string {
  return `${groupPath(group)}/${segment(version)}`;
}

/** The path of a collection or, with a name, of one object. */
export function pathOf(endpoint: Endpoint, namespace?: string, name?: string): string {
  const scope = namespace ? `/namespaces/${segment(namespace)}` : '';
  const object = name === undefined ? '' : `/${segment(name)}`;
  return `${versionPath(endpoint)}${scope}/${segment(endpoint.resource)}${object}`;
}
