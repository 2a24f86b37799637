import pMap from 'p-map';
import { readReferences } from '../api/marks.js';
import { isOff } from '../api/state.js';
import { messageOf } from '../kube/errors.js';
import { listen, within } from '../kube/lifetime.js';
import type { OwnerReference } from '../kube/objects.js';
import { groupOf, kindKey, resourceName } from '../kube/paths.js';
import { Bell, pause, repeat } from '../kube/time.js';
import type { Deletion } from '../owners/sightings.js';
import type { Verdict } from '../owners/verdict.js';
import type { Cluster } from './context.js';
import { enforcedOwners, isMarked, type Dependent } from './dependent.js';
import type { HoldWriter } from './holds.js';
import { Pace } from './pace.js';
import type { Proof } from './proof.js';
import type { Survey } from './survey.js';
import { probe } from './tools.js';

/** The GC's head start, in which it deals with most owners. */
const GRACE_MS = 2000;
/** How long the GC may take to reach the end of its queue. */
const QUEUE_MS = 600_000;
const RETRY_MS = 30_000;
/** Past either bound, what the GC has forgotten stays as it would without the guard. */
const MAX_TRIES = 20;
const MAX_DELETED = 100_000;

interface OwnerKind {
  group: string;
  /** The resources in which it has had a guarded dependent, with their groups. */
  dependents: Map<string, string>;
  following?: { resource: string; lifetime: AbortController };
}

/** Owners that went, by UID. */
type Deleted = Map<string, { kind: OwnerKind; namespace: string | undefined; tries: number }>;

/** A dependent that still refers to an owner that went. */
interface Straggler {
  dependent: Dependent;
  owner: OwnerReference;
}

interface Found {
  stragglers: Straggler[];
  complete: boolean;
}

/**
 * Finds what the GC has forgotten. A false 404 can drop an object or an edge from its graph with no deletion following
 * that the webhook could refuse. When the owner later goes, the dependent stays, so the sweep holds it for recovery.
 * It acts only on deletions that it has watched: any other may have been meant to orphan the dependents.
 */
export class Sweep {
  private readonly kinds = new Map<string, OwnerKind>();
  private readonly deleted: Deleted = new Map();
  private readonly pace = new Pace();

  constructor(
    private readonly cluster: Cluster,
    private readonly parts: { survey: Survey; proof: Proof; holds: HoldWriter },
    private readonly signal: AbortSignal,
  ) {}

  /** Notes the kinds of a scanned dependent's owners. */
  learn(dependent: Dependent): void {
    for (const { apiVersion, kind } of enforcedOwners(this.cluster, dependent)) {
      const group = groupOf(apiVersion);
      const known: OwnerKind = this.kinds.get(kindKey(group, kind)) ?? { group, dependents: new Map() };
      known.dependents.set(resourceName(dependent.type), dependent.type.group);
      this.kinds.set(kindKey(group, kind), known);
    }
  }

  /** Watches the kinds learned so far, and drops those that are no longer served. */
  follow(): void {
    const { survey } = this.parts;
    const served = new Map(survey.resources().map((each) => [kindKey(each.group, each.kind), each]));
    for (const [key, kind] of this.kinds) {
      const resource = served.get(key);
      if (!resource) {
        kind.following?.lifetime.abort();
        this.kinds.delete(key);
      } else if (!kind.following) {
        kind.following = { resource: resourceName(resource), lifetime: within(this.signal) };
        this.cluster.sightings.follow(resource, kind.following.lifetime.signal, () => undefined);
      }
    }
  }

  run(): Promise<void> {
    const { cluster, signal, deleted } = this;
    const { windows, sightings, log } = cluster;
    const bell = new Bell();
    listen(windows, 'closed', signal, bell.ring);
    listen(sightings, 'deleted', signal, ({ uid, resource, namespace }: Deletion) => {
      const kind = [...this.kinds.values()].find(({ following }) => following?.resource === resource);
      if (!kind || deleted.size >= MAX_DELETED) return;
      deleted.set(uid, { kind, namespace, tries: 0 });
      bell.ring();
    });
    const onError = (error: unknown): void => log.warn('cannot sweep', { error: messageOf(error) });

    return repeat({ signal, bell, everyMs: RETRY_MS, onError }, async () => {
      const due: Deleted = new Map(
        [...deleted].filter(([, { kind }]) => !windows.concerning([kind.group, ...kind.dependents.values()])),
      );
      if (due.size === 0) return;
      for (const [uid, owner] of due) if (++owner.tries >= MAX_TRIES) deleted.delete(uid);
      const { stragglers, complete } = await this.findForgotten(due);
      const undecided = await this.hold(stragglers);
      if (complete) for (const uid of due.keys()) if (!undecided.has(uid)) deleted.delete(uid);
      await pause(this.pace.waitMs, signal);
    });
  }

  private async findForgotten(due: Deleted): Promise<Found> {
    const first = await this.findStragglers(due);
    if (first.stragglers.length === 0) return first;
    // The GC's queue is in order. When it answers an empty probe, it has started on all that it knew of.
    const answered = await probe({ ...this.cluster, signal: this.signal }, [], QUEUE_MS);
    return answered ? this.findStragglers(due) : { stragglers: [], complete: false };
  }

  private async findStragglers(due: Deleted): Promise<Found> {
    const { survey } = this.parts;
    await pause(GRACE_MS, this.signal);
    const kinds = [...new Set([...due.values()].map(({ kind }) => kind))];
    const namespaces = [...new Set([...due.values()].map(({ namespace }) => namespace))];
    const stragglers: Straggler[] = [];
    const scanned = await survey.scan(
      survey.resources().filter((each) => kinds.some(({ dependents }) => dependents.has(resourceName(each)))),
      (dependent) => {
        if (dependent.terminating || isMarked(dependent)) return;
        if (!dependent.references.some(({ uid }) => due.has(uid))) return;
        const owner = enforcedOwners(this.cluster, dependent).find(({ uid }) => due.has(uid));
        if (owner) stragglers.push({ dependent, owner });
      },
      namespaces.length === 1 ? namespaces[0] : undefined,
    );
    this.pace.charge(scanned);
    return { stragglers, complete: scanned.complete };
  }

  /** Returns the owners of those it left alone: the GC gives up on an object with an `Unknown` owner too. */
  private async hold(stragglers: Straggler[]): Promise<Set<string>> {
    const { proof, holds } = this.parts;
    const verdicts = new Map<string, Promise<Verdict>>();
    const undecided = new Set<string>();
    const consider = async ({ dependent, owner }: Straggler): Promise<void> => {
      const { real, swapped } = readReferences(dependent.references);
      if (swapped) return;
      for (const reference of real) {
        const key = JSON.stringify([dependent.namespace, reference]);
        const judging = verdicts.get(key) ?? proof.verdict(reference, dependent.namespace);
        verdicts.set(key, judging);
        const { verdict } = await judging;
        if (verdict === 'Unknown' || (reference === owner && verdict !== 'Gone'))
          return void undecided.add(owner.uid);
      }
      if (isOff(this.cluster.state.current?.data)) return;
      const message = 'it was deleted, and the garbage collector has passed this object by';
      holds.request(dependent, { owner, verdict: 'Gone', reason: 'Forgotten', message });
    };
    await pMap(stragglers, consider, { concurrency: 4 });
    return undecided;
  }
}
