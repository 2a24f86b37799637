import { collectable, type Discovery } from '../kube/discovery.js';
import { within } from '../kube/lifetime.js';
import { resourceName } from '../kube/paths.js';
import { WorkQueue } from '../kube/queue.js';
import type { Following, Health, Sightings } from '../owners/sightings.js';
import type { ApiMonitor } from './apis.js';
import type { Signals } from './detected.js';

const RETRY_MS = 5000;
/** An extension server can gain a resource with no change to its APIService. */
const REDISCOVER_MS = 300_000;

/**
 * Keeps a watch on every resource of every aggregated API. It must be running before an owner is deleted, because
 * the DELETED event may be the only proof there will be, and its breaking is the first sign of a cold start.
 */
export function followAggregatedApis(
  {
    apis,
    discovery,
    sightings,
    signals,
  }: { apis: ApiMonitor; discovery: Discovery; sightings: Sightings; signals: Signals },
  signal: AbortSignal,
): void {
  const groups = new Map<string, Map<string, { lifetime: AbortController; following: Following }>>();

  const queue = new WorkQueue<string>(4, signal, async (group) => {
    const followed =
      groups.get(group) ?? new Map<string, { lifetime: AbortController; following: Following }>();
    const available = apis
      .apiServices()
      .some((service) => service.group === group && service.aggregated && service.available);
    if (!available && followed.size === 0) return void groups.delete(group);
    groups.set(group, followed);

    const { resources, failures } = available
      ? await discovery.group(group, true)
      : { resources: [], failures: [] };
    const served = new Map(collectable(resources).map((resource) => [resourceName(resource), resource]));
    for (const [name, { lifetime, following }] of followed) {
      // A watch outlives its APIService, and goes on reporting deletions until it breaks.
      if (served.has(name) || following.health === 'healthy' || failures.length > 0) continue;
      lifetime.abort();
      followed.delete(name);
      signals.clear({ cause: 'WatchBroken', group, source: name });
    }
    for (const [name, resource] of served) {
      if (followed.has(name)) continue;
      const lifetime = within(signal);
      const onHealth = (health: Health): void => {
        const broken = { cause: 'WatchBroken', group, source: name } as const;
        // A group that RBAC keeps from the guard is not in trouble.
        if (health === 'healthy' || health === 'forbidden') return signals.clear(broken);
        signals.raise({ ...broken, detail: `the watch of ${name} broke` });
        queue.add(group);
      };
      followed.set(name, {
        lifetime,
        following: sightings.follow(resource, lifetime.signal, onHealth, true),
      });
    }
    // An APIService reads Available a moment before discovery lists it.
    queue.addAfter(
      group,
      resources.length === 0 && available ? (failures.length > 0 ? RETRY_MS : 1000) : REDISCOVER_MS,
    );
  });

  apis.on('changed', (group) => queue.add(group));
}
