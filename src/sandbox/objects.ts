import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import type { Connection } from '../kube/connection.js';
import { Discovery, type Resource } from '../kube/discovery.js';
import { hasCode } from '../kube/errors.js';
import { list } from '../kube/list.js';
import type { Condition, ObjectMeta, OwnerReference } from '../kube/objects.js';
import { groupOf, kindKey, parseApiVersion, pathOf } from '../kube/paths.js';
import { waitFor, type Patience } from './wait.js';

export interface Kind {
  apiVersion: string;
  kind: string;
}

export interface Manifest extends Kind {
  metadata: Partial<ObjectMeta> & { name: string };
  [field: string]: unknown;
}

export interface Stored extends Manifest {
  metadata: ObjectMeta;
  status?: { conditions?: Condition[]; [field: string]: unknown };
}

export type Propagation = 'Background' | 'Foreground' | 'Orphan';

export const CONFIG_MAP: Kind = { apiVersion: 'v1', kind: 'ConfigMap' };

export function uniqueName(prefix: string): string {
  return `${prefix}-${randomBytes(3).toString('hex')}`;
}

export function referenceTo(owner: Stored, extra?: Partial<OwnerReference>): OwnerReference {
  const { apiVersion, kind, metadata } = owner;
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid, ...extra };
}

export function manifest(
  { apiVersion, kind }: Kind,
  namespace: string | undefined,
  name: string,
  ownerReferences?: OwnerReference[],
): Manifest {
  return { apiVersion, kind, metadata: { namespace, name, ownerReferences } };
}

export function configMap(namespace: string, name: string, owners?: OwnerReference[]): Manifest {
  return manifest(CONFIG_MAP, namespace, name, owners);
}

/** Reads and writes objects of any kind, addressed by their own apiVersion, kind, namespace and name. */
export class Objects {
  private readonly discovery: Discovery;
  /** Kept for good, so that a kind can be addressed while a fault has taken it out of discovery. */
  private readonly known = new Map<string, Resource>();

  constructor(private readonly connection: Connection) {
    this.discovery = new Discovery(connection);
  }

  async path({ apiVersion, kind }: Kind, namespace?: string, name?: string): Promise<string> {
    const key = kindKey(groupOf(apiVersion), kind);
    const resource =
      this.known.get(key) ?? (await this.discovery.kind(groupOf(apiVersion), kind)).resources[0];
    if (!resource) throw new Error(`${apiVersion} ${kind} is not served`);
    this.known.set(key, resource);
    return pathOf({ ...resource, ...parseApiVersion(apiVersion) }, namespace, name);
  }

  async create(object: Manifest): Promise<Stored> {
    return this.connection.create(await this.path(object, object.metadata.namespace), object);
  }

  createAll(objects: Manifest[]): Promise<Stored[]> {
    return pMap(objects, (object) => this.create(object), { concurrency: 16 });
  }

  /** `undefined` on any 404. */
  async get(object: Manifest): Promise<Stored | undefined> {
    try {
      return await this.connection.get(await this.pathOf(object));
    } catch (error) {
      if (hasCode(error, 404)) return undefined;
      throw error;
    }
  }

  async list({ apiVersion, kind }: Kind, namespace?: string, labelSelector?: string): Promise<Stored[]> {
    const path = await this.path({ apiVersion, kind }, namespace);
    const items = await list<Stored>(this.connection, path, { labelSelector });
    return items.map((item) => ({ ...item, apiVersion, kind }));
  }

  /** Whether a list of the kind succeeds or gives 404. Any other answer rejects. */
  async serves(kind: Kind): Promise<boolean> {
    try {
      await this.connection.get(await this.path(kind), { query: { limit: '1' } });
      return true;
    } catch (error) {
      if (hasCode(error, 404)) return false;
      throw error;
    }
  }

  /** A JSON merge patch. */
  async patch(object: Manifest, patch: object): Promise<Stored> {
    return this.connection.patch(await this.pathOf(object), patch);
  }

  async delete(object: Manifest, propagationPolicy: Propagation = 'Background'): Promise<void> {
    await this.connection.delete(await this.pathOf(object), { propagationPolicy });
  }

  /** Creates a namespace with a unique name and returns that. */
  async namespace(prefix: string = 'test', labels?: Record<string, string>): Promise<string> {
    const name = uniqueName(prefix);
    await this.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
    return name;
  }

  async gone(object: Manifest, patience?: Patience): Promise<void> {
    const what = `${object.kind} ${object.metadata.name} to go`;
    await waitFor(what, async () => !(await this.get(object)), patience);
  }

  /** Waits until a condition has this status for the object's current generation. */
  condition(
    object: Manifest,
    type: string,
    status: Condition['status'] = 'True',
    patience?: Patience,
  ): Promise<Condition> {
    const check = async (): Promise<Condition> => {
      const current = await this.get(object);
      const condition = current?.status?.conditions?.find((each) => each.type === type);
      const generation = current?.metadata.generation;
      if (condition?.status === status && (condition.observedGeneration ?? generation) === generation) {
        return condition;
      }
      throw new Error(`it is ${JSON.stringify(condition)}`);
    };
    return waitFor(`${type}=${status} on ${object.kind} ${object.metadata.name}`, check, patience);
  }

  private pathOf(object: Manifest): Promise<string> {
    return this.path(object, object.metadata.namespace, object.metadata.name);
  }
}
