import { WORKLOAD_VERSIONS } from '../api/coverage.js';
import { settleMs } from '../api/policy.js';
import { listen, within } from '../kube/lifetime.js';
import type { OwnerReference } from '../kube/objects.js';
import { groupOf } from '../kube/paths.js';
import { WorkQueue } from '../kube/queue.js';
import { backoff, pause } from '../kube/time.js';
import type { Following } from '../owners/sightings.js';
import type { Verdict } from '../owners/verdict.js';
import type { Cluster } from './context.js';
import type { Standing } from './plan.js';
import type { Proof } from './proof.js';
import { Uids } from './uids.js';

/** An obstacle that has stood this long is worth telling people about. */
const LASTING_MS = 5000;
/** How long a watch may lag a live read before the read is acted on alone. */
const WATCH_LAG_MS = 3000;
/** A kind's watch outlives its last tracked owner by this long, since holds come in bursts. */
const LINGER_MS = 120_000;

interface Kind {
  group: string;
  kind: string;
  owners: Set<Owner>;
  lifetime: AbortController;
  following?: Following;
  idleSince?: number;
}

/** An owner as the dependents of one namespace refer to it, which is also how the GC caches its absence. */
export interface Owner {
  reference: OwnerReference;
  namespace: string | undefined;
  kind: Kind;
  dependents: Uids;
  verdict?: Verdict;
  /** When the verdict last changed. */
  since: number;
  /** Lookups in a row that settled nothing. */
  polls: number;
  /** When a live read first found it gone while the watch still showed it. */
  aheadSince?: number;
  /** The watch shows it, yet a lookup like the GC's fails: a watch outlives its APIService, and follows any version. */
  contradicted?: boolean;
  /** The latest probe. `began` is on the clock of `performance.now()`. */
  probe?:
    | { began: number; result: 'clean' | 'poisoned' }
    | { began: number; result: 'failed'; message: string; since: number };
}

/** The owners of marked dependents, each with a current verdict. */
export class Owners {
  private readonly byUid = new Map<string, Owner[]>();
  private readonly kinds = new Map<string, Kind>();
  private readonly queue: WorkQueue<Owner>;

  constructor(
    private readonly cluster: Cluster,
    private readonly proof: Proof,
    private readonly signal: AbortSignal,
    private readonly changed: (owner: Owner) => void,
  ) {
    this.queue = new WorkQueue(16, signal, (owner, urgent) => this.refresh(owner, urgent));
    listen(cluster.sightings, 'owner', signal, (uid: string) =>
      this.byUid.get(uid)?.forEach((owner) => this.queue.add(owner, true)),
    );
    const retry = (): void => {
      for (const owner of this.all()) if (this.isUnsettled(owner)) this.queue.add(owner);
    };
    listen(cluster.windows, 'changed', signal, retry);
    listen(cluster.apis, 'changed', signal, retry);
  }

  *all(): Generator<Owner> {
    for (const owners of this.byUid.values()) yield* owners;
  }

  find({ uid, apiVersion, kind, name }: OwnerReference, namespace: string | undefined): Owner | undefined {
    return this.byUid
      .get(uid)
      ?.find(
        ({ reference, namespace: where }) =>
          where === namespace &&
          reference.apiVersion === apiVersion &&
          reference.kind === kind &&
          reference.name === name,
      );
  }

  track(reference: OwnerReference, namespace: string | undefined, dependent: string): Owner {
    let owner = this.find(reference, namespace);
    if (!owner) {
      owner = {
        reference,
        namespace,
        kind: this.kindOf(reference),
        dependents: new Uids(),
        since: Date.now(),
        polls: 0,
      };
      owner.kind.owners.add(owner);
      owner.kind.idleSince = undefined;
      this.byUid.set(reference.uid, (this.byUid.get(reference.uid) ?? []).concat(owner));
      this.queue.add(owner, true);
    }
    owner.dependents.add(dependent);
    return owner;
  }

  untrack(owner: Owner, dependent: string): void {
    owner.dependents.delete(dependent);
    if (!owner.dependents.empty) return;
    const others = this.byUid.get(owner.reference.uid)?.filter((other) => other !== owner) ?? [];
    if (others.length > 0) this.byUid.set(owner.reference.uid, others);
    else this.byUid.delete(owner.reference.uid);
    owner.kind.owners.delete(owner);
    if (owner.kind.owners.size === 0) owner.kind.idleSince = Date.now();
  }

  /** Stops watching kinds that have had no tracked owner for a while. */
  prune(): void {
    for (const [key, kind] of this.kinds) {
      if (Date.now() - (kind.idleSince ?? Infinity) < LINGER_MS) continue;
      kind.lifetime.abort();
      this.kinds.delete(key);
    }
  }

  /** `neededSince`: only a probe that began after this counts as clean. */
  standing(owner: Owner, neededSince: number): Standing {
    const { verdict, probe, reference } = owner;
    if (!verdict) return { state: 'pending' };
    if (verdict.verdict === 'Leaving')
      return { state: verdict.reason === 'Orphan' ? 'orphaning' : 'foreground' };
    if (verdict.verdict === 'Gone')
      return { state: this.cluster.sightings.departure(reference.uid)?.orphaning ? 'orphaning' : 'gone' };
    // Narrowed RBAC may hide a built-in owner. No policy can guard it then, so it is the GC's business alone.
    if (verdict.reason === 'Forbidden' && WORKLOAD_VERSIONS.includes(reference.apiVersion))
      return { state: 'alive', collector: 'clean' };

    if (this.isUnsettled(owner)) {
      // An aggregated owner's absence may yet be proven by standing for the settle time.
      const grace = verdict.reason === 'AggregatedNotFound' ? settleMs(this.cluster.policies()) : 0;
      return {
        state: 'blocked',
        why: { owner: reference, ...verdict },
        lasting: Date.now() - owner.since >= LASTING_MS + grace,
      };
    }
    const alive = { owner: reference, verdict: verdict.verdict };
    if (probe?.result === 'failed') {
      const why = { ...alive, reason: 'ProbeFailed', message: probe.message };
      return { state: 'blocked', why, lasting: Date.now() - probe.since >= LASTING_MS };
    }
    if (probe?.result === 'poisoned') {
      const why = {
        ...alive,
        reason: 'CollectorPoisoned',
        message: 'the garbage collector believes that it is gone',
      };
      return { state: 'alive', collector: 'poisoned', why };
    }
    return { state: 'alive', collector: probe && probe.began > neededSince ? 'clean' : 'unproven' };
  }

  /** Reads the owner now, and says whether the GC could find it too. */
  async confirmAlive(owner: Owner): Promise<boolean> {
    await this.lookUp(owner);
    return owner.verdict?.verdict === 'Alive' && !this.isUnsettled(owner);
  }

  private isUnsettled({ verdict }: Owner): boolean {
    return verdict?.verdict === 'Unknown' || verdict?.reason === 'VersionUnserved';
  }

  private kindOf({ apiVersion, kind }: OwnerReference): Kind {
    const group = groupOf(apiVersion);
    const key = `${kind}.${group}`;
    const known = this.kinds.get(key) ?? {
      group,
      kind,
      owners: new Set<Owner>(),
      lifetime: within(this.signal),
    };
    this.kinds.set(key, known);
    return known;
  }

  private async follow(kind: Kind): Promise<void> {
    const [resource] = (await this.cluster.discovery.kind(kind.group, kind.kind)).resources;
    if (!resource?.verbs.includes('watch')) return;
    kind.following ??= this.cluster.sightings.follow(resource, kind.lifetime.signal, (health) =>
      kind.owners.forEach((owner) => this.queue.add(owner, health === 'healthy')),
    );
  }

  private async refresh(owner: Owner, urgent: boolean): Promise<void> {
    if (owner.dependents.empty) return;
    const { kind } = owner;
    if (!kind.following) await this.follow(kind);
    // One list answers for all the owners of a kind, and its end queues them again.
    if (kind.following?.health === 'starting') return;

    // A watch is trusted only to say that an owner is still there. All that lets the GC act is read live.
    const seen = kind.following?.verdict(owner.reference, owner.namespace);
    if (seen?.verdict === 'Alive' && !owner.contradicted) return this.set(owner, seen);
    await this.lookUp(owner);
    if (!urgent) await pause(50, this.signal);
  }

  private async lookUp(owner: Owner): Promise<void> {
    const { reference, namespace, kind } = owner;
    const absentSince = owner.verdict?.reason === 'AggregatedNotFound' ? owner.since : undefined;
    const before = kind.following?.verdict(reference, namespace);
    const verdict = await this.proof.verdict(reference, namespace, absentSince);
    const seen = kind.following?.verdict(reference, namespace);
    // The read may be older than what the watch has shown since.
    if (seen !== before) return this.queue.add(owner, true);
    // Only the watch can tell whether the owner orphaned its dependents on the way out.
    if (verdict.verdict === 'Gone' && seen && Date.now() - (owner.aheadSince ??= Date.now()) < WATCH_LAG_MS) {
      return this.queue.addAfter(owner, 200);
    }
    this.set(owner, verdict);
    owner.contradicted = seen !== undefined && this.isUnsettled(owner);
    if (verdict.verdict === 'Gone') return;
    if (this.isUnsettled(owner) || !seen) {
      // The more owners there are, the less often each is asked after.
      this.queue.addAfter(
        owner,
        backoff(++owner.polls, 300, Math.max(seen ? 3000 : 5000, kind.owners.size * 20)),
      );
    }
  }

  private set(owner: Owner, verdict: Verdict): void {
    // A UID does not come back, so an older read that ends late changes nothing.
    if (owner.verdict?.verdict === 'Gone' && verdict.verdict !== 'Alive') return;
    const same = owner.verdict?.reason === verdict.reason;
    owner.verdict = verdict;
    if (!same) {
      Object.assign(owner, { since: Date.now(), polls: 0, aheadSince: undefined });
      // Whatever troubled the guard's lookup may have poisoned the GC again.
      if (this.isUnsettled(owner) && owner.probe?.result === 'clean') owner.probe = undefined;
    }
    if (!same || this.isUnsettled(owner)) this.changed(owner);
  }
}
