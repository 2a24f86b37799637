import { LRUCache } from 'lru-cache';
import type { OwnerReference } from '../kube/objects.js';
import type { Lookups } from '../owners/lookups.js';
import type { Verdict } from '../owners/verdict.js';
import type { Cluster } from '../recovery/context.js';
import { subjectOf, type Dependent } from '../recovery/dependent.js';

/** What answering a review takes. */
export interface Admission extends Pick<Cluster, 'namespace' | 'namespaces' | 'policies' | 'metrics'> {
  lookups: Pick<Lookups, 'verdict'>;
  /** Records an Event, unless it did so for this object and reason a moment ago. */
  report: (dependent: Dependent, reason: string, message: string) => void;
}

export function createReport({ events }: Pick<Cluster, 'events'>): Admission['report'] {
  const reported = new LRUCache<string, true>({ max: 2000, ttl: 300_000 });
  return (dependent, reason, message) => {
    const key = `${dependent.uid}/${reason}`;
    if (reported.has(key)) return;
    reported.set(key, true);
    events.record(subjectOf(dependent), 'Warning', reason, message);
  };
}

export interface Judged {
  owner: OwnerReference;
  verdict: Verdict;
}

export async function judgeAll(
  { lookups }: Admission,
  owners: OwnerReference[],
  namespace: string | undefined,
): Promise<Judged[]> {
  // All lookups start before any is awaited. A remembered verdict costs no promise.
  const started = owners.map((owner) => ({ owner, verdict: lookups.verdict(owner, namespace) }));
  for (const each of started) if (each.verdict instanceof Promise) each.verdict = await each.verdict;
  return started as Judged[];
}
