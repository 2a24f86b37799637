import { MARKED_PREFIX } from '../api/state.js';
import type { Resource } from '../kube/discovery.js';
import { ignore, messageOf } from '../kube/errors.js';
import { within } from '../kube/lifetime.js';
import type { KubeObject } from '../kube/objects.js';
import { pathOf, resourceName } from '../kube/paths.js';
import { watch, type Watch } from '../kube/watch.js';
import type { Cluster } from './context.js';
import { compact, isMarked, readDependent, type Dependent } from './dependent.js';
import type { Pins } from './pins.js';
import type { Survey } from './survey.js';

/** A resource with no marks is no longer watched once its announcement is this old. */
const FORGET_MS = 300_000;

const groupIn = (resource: string): string => resource.split('.').slice(1).join('.');

interface Watched {
  resource: Resource;
  watching: Watch<Dependent>;
  lifetime: AbortController;
  forbidden: boolean;
}

/**
 * Watches the resources that carry marks or need pins, and no others. The watches have no label selector: a pin
 * must be found even when the object's own controller has dropped the label.
 */
export class DependentWatches {
  private readonly watched = new Map<string, Watched>();
  private selection = '';

  constructor(
    private readonly cluster: Cluster,
    private readonly survey: Survey,
    private readonly pins: Pins,
    private readonly signal: AbortSignal,
    /** With `undefined` when the object is deleted or no longer of interest. */
    private readonly changed: (uid: string, dependent: Dependent | undefined) => void,
  ) {}

  /** The watched resources that are not current. */
  lagging(): Resource[] {
    return [...this.watched.values()]
      .filter(({ watching, forbidden }) => !watching.healthy && !forbidden)
      .map(({ resource }) => resource);
  }

  /** A resource that may carry marks, and whose API is down. */
  unreachable(): string | undefined {
    const down = this.cluster.apis.apiServices().filter(({ available }) => !available);
    return [...this.announced().keys()].find((name) => down.some(({ group }) => groupIn(name) === group));
  }

  private announced(): Map<string, number> {
    const entries = Object.entries(this.cluster.state.current?.data ?? {}).filter(([key]) =>
      key.startsWith(MARKED_PREFIX),
    );
    return new Map(entries.map(([key, at]) => [key.slice(MARKED_PREFIX.length), Date.parse(at)]));
  }

  /** Starts and stops watches to match the announcements and the policies. */
  adjust(): void {
    const announced = this.announced();
    // Objects that were of no interest were not kept, so a new selection needs new lists.
    const reselect = this.selection !== (this.selection = this.pins.selection());
    const wanted = new Map<string, Resource>();
    for (const resource of this.survey.resources()) {
      const name = resourceName(resource);
      if (announced.has(name) || this.pins.mayPinResource(resource) || this.hasMarks(name))
        wanted.set(name, resource);
    }
    for (const [name, { resource, watching, lifetime }] of this.watched) {
      if (!reselect && wanted.get(name)?.version === resource.version) continue;
      lifetime.abort();
      this.watched.delete(name);
      for (const uid of watching.items.keys()) this.changed(uid, undefined);
    }
    for (const [name, resource] of wanted) if (!this.watched.has(name)) this.start(name, resource);
  }

  /** Drops old announcements of resources that have no marks, and looks for announced ones that are not served. */
  async tidy(): Promise<void> {
    const { connection, state } = this.cluster;
    const data: Record<string, null> = {};
    for (const [name, at] of this.announced()) {
      const watched = this.watched.get(name);
      const old = !(Date.now() - at < FORGET_MS);
      if (!watched && !old) this.survey.lookAgain(groupIn(name));
      if (watched?.watching.healthy && old && !this.hasMarks(name)) data[MARKED_PREFIX + name] = null;
    }
    if (Object.keys(data).length === 0) return;
    const { endpoint, namespace, name } = state.address;
    const metadata = { resourceVersion: state.current?.metadata.resourceVersion };
    await connection
      .patch(pathOf(endpoint, namespace, name), { metadata, data }, { signal: this.signal })
      .catch(ignore(404, 409));
  }

  private hasMarks(name: string): boolean {
    for (const dependent of this.watched.get(name)?.watching.items.values() ?? [])
      if (isMarked(dependent)) return true;
    return false;
  }

  private start(name: string, resource: Resource): void {
    const lifetime = within(this.signal);
    const watching = watch<KubeObject, Dependent>(this.cluster.connection, {
      path: pathOf(resource),
      metadataOnly: true,
      timeoutSeconds: 400,
      signal: lifetime.signal,
      keep: ({ metadata }) => {
        const dependent = readDependent(resource, metadata);
        return isMarked(dependent) || this.pins.mayPin(dependent) ? compact(dependent) : undefined;
      },
      on: (change) => {
        if (lifetime.signal.aborted) return;
        if ('uid' in change)
          return this.changed(change.uid, change.type === 'applied' ? change.value : undefined);
        watched.forbidden = change.type === 'broken' && change.cause === 'forbidden';
        if (change.type === 'broken')
          this.cluster.log.debug('cannot watch dependents', {
            resource: name,
            error: messageOf(change.error),
          });
      },
    });
    const watched: Watched = { resource, watching, lifetime, forbidden: false };
    this.watched.set(name, watched);
  }
}
