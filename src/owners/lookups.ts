import { LRUCache } from 'lru-cache';
import type { OwnerReference } from '../kube/objects.js';
import type { Witness } from './evidence.js';
import { judge, type Verdict } from './verdict.js';

/** A UID never returns, short of an etcd restore. */
const GONE_MS = 5000;
/** Short, because a second DELETE can turn a foreground deletion into an orphaning one. */
const LEAVING_MS = 500;
/** Inside the webhook's timeout, so that the GC hears a reason rather than a broken call. */
const DEADLINE_MS = 6000;

const TIMED_OUT: Verdict = {
  verdict: 'Unknown',
  reason: 'Timeout',
  message: 'the lookup got no answer in time',
};

/** One owner, as the dependents of one namespace refer to it. */
export function ownerKey(
  { apiVersion, kind, name, uid }: OwnerReference,
  namespace: string | undefined,
): string {
  return JSON.stringify([namespace ?? '', apiVersion, kind, name, uid]);
}

/** Verdicts from live reads, shared between concurrent callers. `Alive` and `Unknown` are never remembered. */
export class Lookups {
  private readonly running = new Map<string, Promise<Verdict>>();
  private readonly remembered = new LRUCache<string, Verdict>({ max: 5000, ttl: GONE_MS });

  constructor(
    private readonly witness: Pick<Witness, 'gather'>,
    private readonly observe?: (verdict: Verdict, seconds: number) => void,
  ) {}

  /** Never rejects. `namespace` is the dependent's. */
  verdict(reference: OwnerReference, namespace: string | undefined): Verdict | Promise<Verdict> {
    const key = ownerKey(reference, namespace);
    return this.remembered.get(key) ?? this.running.get(key) ?? this.start(key, reference, namespace);
  }

  private start(key: string, reference: OwnerReference, namespace: string | undefined): Promise<Verdict> {
    const started = performance.now();
    const lookup = new Promise<Verdict>((resolve) => {
      const timer = setTimeout(resolve, DEADLINE_MS, TIMED_OUT);
      void this.witness.gather(reference, namespace).then((evidence) => {
        clearTimeout(timer);
        resolve(judge(evidence));
      });
    }).then((verdict) => {
      this.running.delete(key);
      if (verdict.verdict === 'Gone') this.remembered.set(key, verdict);
      if (verdict.verdict === 'Leaving') this.remembered.set(key, verdict, { ttl: LEAVING_MS });
      this.observe?.(verdict, (performance.now() - started) / 1000);
      return verdict;
    });
    this.running.set(key, lookup);
    return lookup;
  }
}
