import { LRUCache } from 'lru-cache';
import { METADATA, type Connection } from '../kube/connection.js';
import { isKind, type Resource } from '../kube/discovery.js';
import { hasCode, saysAbsent } from '../kube/errors.js';
import type { KubeObject, OwnerReference } from '../kube/objects.js';
import { API_SERVICES, CRDS, groupOf, pathOf, resourceName, type Endpoint } from '../kube/paths.js';
import type { Change } from '../kube/watch.js';
import type { History, Verdict } from '../owners/verdict.js';

const READ_MS = 4000;
/** Forgetting only turns a `Gone` into an `Unknown`. */
const REMEMBERED = 100_000;

export function nameKey({ namespace, name }: { namespace?: string; name: string }): string {
  return `${namespace ?? ''}/${name}`;
}

export interface Scope {
  namespace: string | undefined;
  /** With a selector, DELETED may only mean that the object stopped matching. */
  selective: boolean;
  settleMs: number;
}

/** What one watch has seen of its kind. A break of the watch stands in for the guard's windows. */
export class KindHistory {
  private resource?: Resource;
  private servedByCrd = false;
  private healthy = false;
  private steadyFrom = 0;
  private readonly present = new Set<string>();
  /** Both are keyed by UID and, for callers who have none, by name. Unlike `max`, `maxSize` allocates nothing ahead. */
  private readonly deletions = new LRUCache<string, true>({ maxSize: REMEMBERED, sizeCalculation: () => 1 });
  private readonly absentSince = new LRUCache<string, number>({
    maxSize: REMEMBERED,
    sizeCalculation: () => 1,
  });

  constructor(
    private readonly connection: Connection,
    private readonly scope: Scope,
  ) {}

  /** Call before each list. */
  async served(resource: Resource): Promise<void> {
    this.resource = resource;
    const definition = await this.definition();
    // Discovery can lag behind a CRD's deletion, so `none` leaves the memory of that CRD alone.
    if (definition === 'crd' || definition === 'aggregated') this.servedByCrd = definition === 'crd';
  }

  record(change: Change<KubeObject>): void {
    if (change.type === 'broken') {
      this.healthy = false;
      if (this.resource) this.steadyFrom = Infinity;
      this.absentSince.clear();
    } else if (change.type === 'synced') {
      this.healthy = true;
      if (this.steadyFrom === Infinity) this.steadyFrom = performance.now() + this.scope.settleMs;
    } else {
      if (change.type === 'applied') this.present.add(change.uid);
      else this.present.delete(change.uid);
      if (this.present.size === 0) this.absentSince.clear();
      for (const key of [change.uid, nameKey(change.value.metadata)]) {
        this.absentSince.delete(key);
        if (change.type === 'applied') this.deletions.delete(key);
        else if (change.type === 'deleted' && !this.scope.selective) this.deletions.set(key, true);
      }
    }
  }

  covers({ apiVersion, kind }: OwnerReference, namespace: string | undefined): boolean {
    const { resource, scope } = this;
    if (resource?.group !== groupOf(apiVersion) || !isKind(resource, kind)) return false;
    return !resource.namespaced || !scope.namespace || scope.namespace === namespace;
  }

  /** `live` is the verdict of the reads alone. */
  async recall(
    { uid, name }: OwnerReference,
    namespace: string | undefined,
    live: Verdict,
  ): Promise<History> {
    const key = uid || nameKey({ name, namespace: this.resource?.namespaced ? namespace : undefined });
    const now = performance.now();
    const absent = live.reason === 'AggregatedNotFound' || live.reason === 'OriginUnknown';
    // Time spent with an empty list does not count, or a store's first object would condemn those still loading.
    const counts = absent && this.healthy && this.present.size > 0 && !this.present.has(uid);
    const since = counts ? (this.absentSince.get(key) ?? now) : undefined;
    this.absentSince.set(key, since);
    const unserved = live.reason === 'KindNotServed' || live.reason === 'UnprovenNotFound';
    return {
      windowOpen: !this.healthy || now < this.steadyFrom,
      deletionSeen: this.deletions.has(key),
      absenceSettled: since !== undefined && now - since > this.scope.settleMs,
      crdDeleted: unserved && (await this.crdDeleted()),
    };
  }

  async crdDeleted(): Promise<boolean> {
    return this.servedByCrd && (await this.definition()) === 'none';
  }

  /** What defines the kind now. */
  private async definition(): Promise<'crd' | 'aggregated' | 'none' | 'unknown'> {
    const { resource } = this;
    if (!resource?.group.includes('.')) return 'unknown';
    try {
      const [crd, apiService] = await Promise.all([
        this.read(CRDS, resourceName(resource), METADATA),
        this.read(API_SERVICES, `${resource.version}.${resource.group}`),
      ]);
      if (apiService?.spec?.service) return 'aggregated';
      return crd ? 'crd' : 'none';
    } catch {
      return 'unknown';
    }
  }

  private async read(
    endpoint: Endpoint,
    name: string,
    accept?: string,
  ): Promise<{ spec?: { service?: object | null } } | undefined> {
    try {
      return await this.connection.get(pathOf(endpoint, undefined, name), { accept, deadlineMs: READ_MS });
    } catch (error) {
      if (hasCode(error, 404) && saysAbsent(error.status, endpoint, name)) return undefined;
      throw error;
    }
  }
}
