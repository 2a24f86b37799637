import { locate, readMetadata, type Located } from '../audit/objects.js';
import type { Connection } from '../kube/connection.js';
import type { Discovery, Resource, Served } from '../kube/discovery.js';
import { messageOf } from '../kube/errors.js';
import type { ObjectMeta } from '../kube/objects.js';
import { resourceName } from '../kube/paths.js';

export interface Target {
  type: string;
  name: string;
}

/** Reads `KIND/NAME` or `KIND NAME`. */
export function parseTarget(words: readonly string[]): Target {
  const [type, name, ...rest] = words.join('/').split('/');
  if (!type || !name || rest.length > 0) {
    throw new Error(
      `${JSON.stringify(words.join(' '))} is not of the form KIND/NAME, such as configmap/settings`,
    );
  }
  return { type, name };
}

/** Matches as kubectl does: a plural, singular or kind before a short name, then `.group` or `.version.group`. */
export function matchType(resources: readonly Resource[], type: string): Resource | undefined {
  const [word = '', ...rest] = type.toLowerCase().split('.');
  const qualifier = rest.join('.');
  const qualified = resources.filter(
    ({ group, version }) => rest.length === 0 || qualifier === group || qualifier === `${version}.${group}`,
  );
  return (
    qualified.find(({ resource, singular, kind }) =>
      [resource, singular, kind.toLowerCase()].includes(word),
    ) ?? qualified.find(({ shortNames }) => shortNames.includes(word))
  );
}

/** The core group wins any tie, so a match there spares reading the others. */
export async function findType(discovery: Discovery, type: string): Promise<Served & { found?: Resource }> {
  const core = await discovery.group('');
  const served = matchType(core.resources, type) ? core : await discovery.all();
  return { ...served, found: matchType(served.resources, type) };
}

export async function resolveType(discovery: Discovery, type: string): Promise<Resource> {
  const { found, failures } = await findType(discovery, type);
  if (found) return found;
  const unread = failures.map(({ apiVersion, error }) => `; ${apiVersion} is unknown: ${messageOf(error)}`);
  throw new Error(`the server has no resource type ${JSON.stringify(type)}${unread.join('')}`);
}

export interface Found {
  object: Located;
  metadata: ObjectMeta;
}

export async function resolveObject(
  connection: Connection,
  discovery: Discovery,
  { type, name }: Target,
  namespace: string,
): Promise<Found> {
  const resource = await resolveType(discovery, type);
  const metadata = await readMetadata(connection, { resource, namespace, name });
  if (metadata) return { object: locate(resource, metadata), metadata };
  const where = resource.namespaced ? ` in namespace ${namespace}` : '';
  throw new Error(`${resourceName(resource)} ${JSON.stringify(name)} not found${where}`);
}
