import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { timestamp, type ObjectMeta, type Status } from '../kube/objects.js';
import { failure } from './listener.js';
import type { Manifest, Propagation, Stored } from './objects.js';

const HISTORY = 5000;
const GC_FINALIZERS = { Foreground: 'foregroundDeletion', Orphan: 'orphan', Background: undefined };

export interface Change {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  object: Stored;
  previous?: Stored;
}

export interface DeleteOptions {
  propagationPolicy?: Propagation;
  preconditions?: Partial<ObjectMeta>;
}

export class Refusal extends Error {
  constructor(readonly status: Status & { code: number }) {
    super(status.message);
  }
}

function keyOf({ namespace = '', name }: Manifest['metadata']): string {
  return `${namespace}/${name}`;
}

/** The objects of one kind, under the rules of Kubernetes for versions, preconditions, finalizers and deletion. */
export class Store {
  version = 1;
  readonly watchers = new Set<(change: Change) => void>();
  private objects = new Map<string, Stored>();
  private unloaded: Stored[] = [];
  private history: Change[] = [];

  constructor(
    private readonly group: string,
    private readonly resource: string,
  ) {}

  /** Whether some objects are yet to be loaded. */
  get cold(): boolean {
    return this.unloaded.length > 0;
  }

  list(): Stored[] {
    return [...this.objects.values()];
  }

  /** `undefined` when the history does not reach back that far. */
  since(version: number): Change[] | undefined {
    const missed = this.version - version;
    return missed < 0 || missed > this.history.length
      ? undefined
      : this.history.slice(this.history.length - missed);
  }

  get(address: Manifest['metadata']): Stored {
    return this.objects.get(keyOf(address)) ?? this.refuse(404, address.name, 'not found');
  }

  create(object: Manifest): Stored {
    const { metadata } = object;
    if (this.objects.has(keyOf(metadata))) this.refuse(409, metadata.name, 'already exists', 'AlreadyExists');
    const born = { uid: randomUUID(), resourceVersion: '', creationTimestamp: timestamp(Date.now()) };
    return this.commit('ADDED', { ...object, metadata: { ...metadata, ...born } });
  }

  update(object: Manifest): Stored {
    const current = this.check(object.metadata, object.metadata);
    const { uid, resourceVersion, creationTimestamp, deletionTimestamp } = current.metadata;
    const metadata = { ...object.metadata, uid, resourceVersion, creationTimestamp, deletionTimestamp };
    return this.settle(current, { ...object, metadata });
  }

  delete(address: Manifest['metadata'], { propagationPolicy, preconditions }: DeleteOptions): Stored {
    const current = this.check(address, preconditions);
    const { deletionTimestamp = timestamp(Date.now()) } = current.metadata;
    let { finalizers = [] } = current.metadata;
    if (propagationPolicy) {
      const wanted = GC_FINALIZERS[propagationPolicy];
      finalizers = finalizers.filter((name) => !Object.values(GC_FINALIZERS).includes(name));
      if (wanted) finalizers.push(wanted);
    }
    return this.settle(current, {
      ...current,
      metadata: { ...current.metadata, deletionTimestamp, finalizers },
    });
  }

  compact(): void {
    this.version++;
    this.history = [];
  }

  /** Forgets every object, with no event, until `load`. */
  unload(): void {
    this.unloaded.push(...this.objects.values());
    this.objects = new Map();
    this.compact();
  }

  load(): void {
    for (const object of this.unloaded.splice(0)) this.commit('ADDED', object);
  }

  private check(address: Manifest['metadata'], preconditions: Partial<ObjectMeta> = {}): Stored {
    const current = this.get(address);
    for (const field of ['uid', 'resourceVersion'] as const) {
      if (preconditions[field] && preconditions[field] !== current.metadata[field]) {
        this.refuse(409, address.name, `has another ${field}`);
      }
    }
    return current;
  }

  private settle(previous: Stored, changed: Stored): Stored {
    // Drops the fields that are `undefined`, which would make equal objects differ.
    const next = JSON.parse(JSON.stringify(changed)) as Stored;
    const { deletionTimestamp, finalizers } = next.metadata;
    if (deletionTimestamp && !finalizers?.length) return this.commit('DELETED', previous, previous);
    return isDeepStrictEqual(previous, next) ? previous : this.commit('MODIFIED', next, previous);
  }

  private commit(type: Change['type'], content: Stored, previous?: Stored): Stored {
    const object = { ...content, metadata: { ...content.metadata, resourceVersion: String(++this.version) } };
    if (type === 'DELETED') this.objects.delete(keyOf(object.metadata));
    else this.objects.set(keyOf(object.metadata), object);
    if (this.history.push({ type, object, previous }) > HISTORY) this.history.shift();
    for (const watcher of this.watchers) watcher({ type, object, previous });
    return object;
  }

  private refuse(code: number, name: string, problem: string, reason?: string): never {
    const { group, resource } = this;
    const extra = { details: { name, group, kind: resource }, ...(reason && { reason }) };
    throw new Refusal(failure(code, `${resource}.${group} "${name}" ${problem}`, extra));
  }
}
