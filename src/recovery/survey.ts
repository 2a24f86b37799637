import pMap from 'p-map';
import { collectable, type Resource } from '../kube/discovery.js';
import { hasCode, messageOf } from '../kube/errors.js';
import { listen } from '../kube/lifetime.js';
import { pages } from '../kube/list.js';
import type { ObjectMeta } from '../kube/objects.js';
import { groupOf, pathOf } from '../kube/paths.js';
import { WorkQueue } from '../kube/queue.js';
import { backoff, pause } from '../kube/time.js';
import type { Cluster } from './context.js';
import { readDependent, type Dependent } from './dependent.js';

/** Discovery follows a change to a CRD or APIService by a moment, so the group is read a second time. */
const SECOND_LOOK_MS = 2000;
const FAILING_MS = 60_000;
const SCAN_ATTEMPTS = 4;

export interface Scanned {
  /** No resource kept failing. */
  complete: boolean;
  pages: number;
  objects: number;
}

/** The resources whose objects the GC can collect, kept current as APIs come and go. */
export class Survey {
  private readonly groups = new Map<string, Resource[]>();
  private readonly queue: WorkQueue<string>;

  constructor(
    private readonly cluster: Cluster,
    private readonly signal: AbortSignal,
    private readonly changed: () => void,
  ) {
    this.queue = new WorkQueue(4, signal, (group, announced) => this.readGroup(group, announced));
    listen(cluster.apis, 'changed', signal, (group: string) => this.queue.add(group, true));
  }

  resources(): Resource[] {
    return [...this.groups.values()].flat();
  }

  async discover(): Promise<void> {
    const { resources, failures } = await this.cluster.discovery.all();
    const found = collectable(resources);
    for (const group of new Set(found.map((resource) => resource.group))) {
      this.groups.set(
        group,
        found.filter((resource) => resource.group === group),
      );
    }
    for (const { apiVersion } of failures) this.queue.addAfter(groupOf(apiVersion), SECOND_LOOK_MS);
    this.changed();
  }

  lookAgain(group: string): void {
    this.queue.add(group);
  }

  /**
   * Reads the metadata of every object that has a reference or a hold, or is terminating. It passes over a resource that
   * keeps failing, and one that RBAC keeps from the guard, on which it cannot have left a mark either.
   */
  async scan(
    resources: readonly Resource[],
    visit: (dependent: Dependent, metadata: ObjectMeta) => void,
    namespace?: string,
  ): Promise<Scanned> {
    const { signal } = this;
    const scanned: Scanned = { complete: true, pages: 0, objects: 0 };
    const read = async (resource: Resource, attempt: number = 1): Promise<void> => {
      if (namespace && !resource.namespaced) return;
      const path = pathOf(resource, namespace);
      try {
        for await (const { items } of pages(this.cluster.connection, path, { metadataOnly: true, signal })) {
          scanned.pages++;
          scanned.objects += items.length;
          for (const { metadata } of items) {
            const dependent = readDependent(resource, metadata);
            if (dependent.held || dependent.terminating || dependent.references.length > 0)
              visit(dependent, metadata);
          }
        }
      } catch (error) {
        signal.throwIfAborted();
        if (hasCode(error, 403)) return;
        if (attempt === SCAN_ATTEMPTS) {
          scanned.complete = false;
          return this.cluster.log.warn('cannot scan a resource', { path, error: messageOf(error) });
        }
        await pause(backoff(attempt, 500, 5000), signal);
        await read(resource, attempt + 1);
      }
    };
    await pMap(resources, (resource) => read(resource), { concurrency: 4 });
    return scanned;
  }

  private async readGroup(group: string, announced: boolean): Promise<void> {
    const { resources, failures } = await this.cluster.discovery.group(group, true);
    if (resources.length > 0 || failures.length === 0) this.groups.set(group, collectable(resources));
    if (announced || failures.length > 0) this.queue.addAfter(group, announced ? SECOND_LOOK_MS : FAILING_MS);
    this.changed();
  }
}
