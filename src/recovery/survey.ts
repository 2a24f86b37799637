import pMap from 'p-map';
import { collectable, type Resource } from '../kube/discovery.js';
import { hasCode, messageOf } from '../kube/errors.js';
import { listen } from '../kube/lifetime.js';
import { pages } from '../kube/list.js';
import { groupOf, pathOf } from '../kube/paths.js';
import { WorkQueue } from '../kube/queue.js';
import type { Cluster } from './context.js';
import { readDependent, type Dependent } from './dependent.js';

/** Discovery follows a change to a CRD or APIService by a moment, so the group is read a second time. */
const SECOND_LOOK_MS = 2000;
const FAILING_MS = 60_000;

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
   * Reads the metadata of every object that has a reference or a hold. Resolves with the resources that could not be
   * read, other than those that RBAC keeps from the guard, on which it cannot have left a mark either.
   */
  async scan(resources: readonly Resource[], visit: (dependent: Dependent) => void): Promise<Resource[]> {
    const { connection, log } = this.cluster;
    const unread: Resource[] = [];
    const read = async (resource: Resource): Promise<void> => {
      try {
        for await (const { items } of pages(connection, pathOf(resource), {
          metadataOnly: true,
          signal: this.signal,
        })) {
          for (const { metadata } of items) {
            const dependent = readDependent(resource, metadata);
            if (dependent.held || dependent.references.length > 0) visit(dependent);
          }
        }
      } catch (error) {
        this.signal.throwIfAborted();
        if (hasCode(error, 403)) return;
        log.debug('cannot scan a resource', { path: pathOf(resource), error: messageOf(error) });
        unread.push(resource);
      }
    };
    await pMap(resources, read, { concurrency: 4 });
    return unread;
  }

  private async readGroup(group: string, announced: boolean): Promise<void> {
    const { resources, failures } = await this.cluster.discovery.group(group, true);
    if (resources.length > 0 || failures.length === 0) this.groups.set(group, collectable(resources));
    if (announced || failures.length > 0) this.queue.addAfter(group, announced ? SECOND_LOOK_MS : FAILING_MS);
    this.changed();
  }
}
