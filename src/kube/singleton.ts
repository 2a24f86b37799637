import type { CallOptions, Connection } from './connection.js';
import { ignore } from './errors.js';
import type { KubeObject } from './objects.js';
import { pathOf, type Endpoint } from './paths.js';
import { watch, type Watch } from './watch.js';

export interface Address {
  endpoint: Endpoint;
  namespace?: string;
  name: string;
}

export interface DataObject extends KubeObject {
  data?: Record<string, string>;
}

/** One named object, kept current. The field selector lets RBAC confine the watch to that name. */
export interface Singleton<T> extends Pick<Watch<T>, 'synced' | 'healthy'> {
  readonly address: Address;
  readonly current: T | undefined;
}

export function watchOne<T extends KubeObject>(
  connection: Connection,
  address: Address,
  signal: AbortSignal,
  changed: () => void,
): Singleton<T> {
  let current: T | undefined;
  const watching = watch<T>(connection, {
    path: pathOf(address.endpoint, address.namespace),
    fieldSelector: `metadata.name=${address.name}`,
    keep: (object) => object,
    timeoutSeconds: 120,
    signal,
    on: (change) => {
      if (change.type === 'applied') current = change.value;
      else if ('uid' in change && change.uid === current?.metadata.uid) current = undefined;
      changed();
    },
  });
  return {
    address,
    synced: watching.synced,
    get healthy() {
      return watching.healthy;
    },
    get current() {
      return current;
    },
  };
}

/** A merge patch that first creates the object, empty, if it has been deleted. */
export async function upsert<T>(
  connection: Connection,
  { endpoint, namespace, name }: Address,
  patch: object,
  options?: CallOptions,
): Promise<T> {
  const path = pathOf(endpoint, namespace, name);
  const patched = await connection.patch<T>(path, patch, options).catch(ignore(404));
  if (patched) return patched;
  await connection.create(pathOf(endpoint, namespace), { metadata: { name } }, options).catch(ignore(409));
  return connection.patch<T>(path, patch, options);
}
