import { EventEmitter } from 'node:events';
import { LRUCache } from 'lru-cache';
import type { Connection } from '../kube/connection.js';
import type { Discovery } from '../kube/discovery.js';
import { intern } from '../kube/intern.js';
import { within } from '../kube/lifetime.js';
import type { KubeObject, OwnerReference } from '../kube/objects.js';
import { pathOf, resourceName, type Endpoint } from '../kube/paths.js';
import { watch, type BreakCause, type Change, type Watch } from '../kube/watch.js';
import { judgeMetadata, type Verdict } from './verdict.js';

interface Sighting {
  name: string;
  namespace?: string;
  verdict: Verdict;
}

/** How an owner left a watch. */
export interface Departure {
  /** By a DELETED event, and not just by being missing from a list. */
  deleted: boolean;
  /** Last seen orphaning its dependents. */
  orphaning: boolean;
}

/** An owner that is leaving or, by a DELETED event, gone. */
export interface Going {
  resource: string;
  namespace?: string;
  name: string;
  uid: string;
  gone: boolean;
}

export type Health = 'starting' | 'healthy' | BreakCause;

export interface Following {
  readonly health: Health;
  /** What the watch shows of this very owner, while it is healthy. */
  verdict(reference: OwnerReference, namespace: string | undefined): Verdict | undefined;
  leaving(): Iterable<Going>;
}

class Followed implements Following {
  health: Health = 'starting';
  readonly listeners = new Set<(health: Health) => void>();
  readonly lifetime = within();
  watching?: Watch<Sighting>;
  remembersDeletions = false;

  constructor(readonly resource: string) {}

  *leaving(): Generator<Going> {
    for (const [uid, { name, namespace, verdict }] of this.watching?.items ?? [])
      if (verdict.verdict === 'Leaving') yield { resource: this.resource, namespace, name, uid, gone: false };
  }

  verdict({ uid, name }: OwnerReference, namespace: string | undefined): Verdict | undefined {
    const seen = this.health === 'healthy' ? this.watching?.items.get(uid) : undefined;
    return seen?.name === name && (!seen.namespace || seen.namespace === namespace)
      ? seen.verdict
      : undefined;
  }
}

/** Watches kinds of owners, one watch a kind however many ask, and remembers how owners left. */
export class Sightings extends EventEmitter<{ owner: [uid: string]; going: [going: Going] }> {
  private readonly followed = new Map<string, Followed>();
  // Bounded by size, not `max`, which would allocate all of its slots at once.
  private readonly departures = new LRUCache<string, Departure>({
    maxSize: 100_000,
    sizeCalculation: () => 1,
  });

  constructor(
    private readonly connection: Connection,
    private readonly discovery: Discovery,
  ) {
    super();
  }

  departure(uid: string): Departure | undefined {
    return this.departures.get(uid);
  }

  /** Orphaning is always remembered. Other deletions are only where nothing else can prove them. */
  follow(
    resource: Pick<Endpoint, 'group' | 'resource'>,
    signal: AbortSignal,
    onHealth: (health: Health) => void,
    rememberDeletions: boolean = false,
  ): Following {
    const key = resourceName(resource);
    const followed = this.followed.get(key) ?? this.start(resource);
    this.followed.set(key, followed);
    followed.listeners.add(onHealth);
    followed.remembersDeletions ||= rememberDeletions;
    const leave = (): void => {
      followed.listeners.delete(onHealth);
      if (followed.listeners.size > 0) return;
      followed.lifetime.abort();
      this.followed.delete(key);
    };
    if (signal.aborted) leave();
    else signal.addEventListener('abort', leave, { once: true });
    return followed;
  }

  private start({ group, resource }: Pick<Endpoint, 'group' | 'resource'>): Followed {
    const followed = new Followed(resourceName({ group, resource }));
    followed.watching = watch<KubeObject, Sighting>(this.connection, {
      path: async () => pathOf(await this.discovery.resource(group, resource, true)),
      metadataOnly: true,
      timeoutSeconds: 120,
      signal: followed.lifetime.signal,
      keep: ({ metadata }) => ({
        name: metadata.name,
        namespace: intern(metadata.namespace),
        verdict: judgeMetadata(metadata),
      }),
      on: (change) => this.observe(followed, change),
    });
    return followed;
  }

  private observe(followed: Followed, change: Change<Sighting>): void {
    if (change.type === 'synced' || change.type === 'broken') {
      const health = change.type === 'synced' ? 'healthy' : change.cause;
      if (health === followed.health) return;
      followed.health = health;
      return followed.listeners.forEach((listener) => listener(health));
    }
    const { uid, value } = change;
    if (change.type === 'applied' && change.previous?.verdict.reason === value.verdict.reason) return;
    // An orphaning owner's last state may no longer show the finalizer, so it is noted as soon as it is seen.
    const before = this.departures.get(uid)?.orphaning === true && value.verdict.reason !== 'Foreground';
    const orphaning = before || value.verdict.reason === 'Orphan';
    const deleted = change.type === 'deleted';
    if (orphaning || (deleted && followed.remembersDeletions))
      this.departures.set(uid, { deleted, orphaning });
    else this.departures.delete(uid);
    this.emit('owner', uid);
    const { name, namespace, verdict } = value;
    if (deleted || (change.type === 'applied' && verdict.verdict === 'Leaving'))
      this.emit('going', { resource: followed.resource, namespace, name, uid, gone: deleted });
  }
}
