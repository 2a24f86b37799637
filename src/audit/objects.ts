import { marksPatch, type MarksChange } from '../api/marks.js';
import { METADATA, type Connection } from '../kube/connection.js';
import type { Resource } from '../kube/discovery.js';
import { hasCode, saysAbsent } from '../kube/errors.js';
import type { KubeObject, ObjectMeta } from '../kube/objects.js';
import { apiVersionOf, pathOf } from '../kube/paths.js';
import { backoff, pause } from '../kube/time.js';

const ATTEMPTS = 5;

/** Where one object is. */
export interface Located {
  resource: Resource;
  namespace?: string;
  name: string;
  uid: string;
}

/** An object as reports name it. */
export interface Identity {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  uid: string;
}

export function locate(resource: Resource, { namespace, name, uid }: ObjectMeta): Located {
  return { resource, namespace, name, uid };
}

export function identify({ resource, namespace, name, uid }: Located): Identity {
  return { apiVersion: apiVersionOf(resource), kind: resource.kind, namespace, name, uid };
}

/** Starts over after the codes that ask for it: a conflict, an expired list, a throttled or starting apiserver. */
export async function patiently<T>(attempt: () => Promise<T>): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (failures === ATTEMPTS || !hasCode(error, 409, 410, 429)) throw error;
      await pause(error.code === 429 ? backoff(failures, 500, 2000) : 0);
    }
  }
}

/** The metadata under a name now, or `undefined` when the apiserver says that there is none. */
export async function readMetadata(
  connection: Connection,
  { resource, namespace, name }: Omit<Located, 'uid'>,
): Promise<ObjectMeta | undefined> {
  try {
    const path = pathOf(resource, resource.namespaced ? namespace : undefined, name);
    return (await patiently(() => connection.get<KubeObject>(path, { accept: METADATA }))).metadata;
  } catch (error) {
    if (hasCode(error, 404) && saysAbsent(error.status, resource, name)) return undefined;
    throw error;
  }
}

/** Writes what `change` makes of the object as it is now. `change` throws to refuse. */
export function rewrite(
  connection: Connection,
  object: Located,
  change: (metadata: ObjectMeta) => Promise<MarksChange>,
): Promise<void> {
  return patiently(async () => {
    const metadata = await readMetadata(connection, object);
    if (metadata?.uid !== object.uid) throw new Error('it no longer exists');
    const patch = marksPatch(object.resource, metadata, await change(metadata));
    await connection.patch(pathOf(object.resource, object.namespace, object.name), patch, {
      accept: METADATA,
    });
  });
}
