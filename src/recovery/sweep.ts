import pMap from 'p-map';
import { isMissingOwner, readReferences, TOOL_LABEL, twinOf } from '../api/marks.js';
import { isOff } from '../api/state.js';
import { METADATA } from '../kube/connection.js';
import { ignore, messageOf } from '../kube/errors.js';
import { listen } from '../kube/lifetime.js';
import type { KubeObject, OwnerReference } from '../kube/objects.js';
import { pathOf, resourceName } from '../kube/paths.js';
import { backoff, Bell, pause, repeat } from '../kube/time.js';
import type { Going } from '../owners/sightings.js';
import { judgeMetadata, permits, type Verdict } from '../owners/verdict.js';
import type { Cluster } from './context.js';
import {
  describeDependent,
  enforcedOwners,
  isMarked,
  readDependent,
  subjectOf,
  type Dependent,
} from './dependent.js';
import type { HoldWriter } from './holds.js';
import type { OwnerKind } from './lineage.js';
import type { Marker } from './marker.js';
import { Pace } from './pace.js';
import type { Proof } from './proof.js';
import type { Survey } from './survey.js';
import { probe } from './tools.js';

/** The GC's head start, in which it deals with most owners. */
const GRACE_MS = 2000;
/** How long the GC may take to reach the end of its queue. */
const QUEUE_MS = 600_000;
/** Past either bound, what the GC has forgotten stays as it would without the guard. */
const MAX_TRIES = 20;
const MAX_PENDING = 100_000;

interface Pending extends Going {
  kind: OwnerKind;
  tries: number;
  notBefore: number;
}

/** A dependent with no hold or pin that still refers to an owner that is going. */
interface Straggler {
  dependent: Dependent;
  owner: OwnerReference;
}

/** What the GC has yet to do about some owners. */
interface Backlog {
  stragglers: Straggler[];
  /** Owners that are leaving, and have no dependent to wait for. */
  hanging: Pending[];
  /** The UIDs of the owners that need another try. */
  unfinished: Set<string>;
}

/**
 * Finds what the GC has forgotten. A false 404 can drop an object or an edge from its graph with no deletion following
 * that the webhook could refuse. When the owner goes, the dependent then stays, or the owner hangs in its deletion.
 * It acts only on deletions that the leader has watched: any other may have been meant to orphan the dependents.
 */
export class Sweep {
  private readonly pending = new Map<string, Pending>();
  private readonly pace = new Pace();
  private readonly bell = new Bell();

  constructor(
    private readonly cluster: Cluster,
    private readonly parts: { survey: Survey; proof: Proof; holds: HoldWriter; marker: Marker },
    private readonly signal: AbortSignal,
  ) {}

  add(going: Going, kind: OwnerKind): void {
    if (this.pending.size >= MAX_PENDING) return;
    this.pending.set(going.uid, { ...going, kind, tries: 0, notBefore: 0 });
    this.bell.ring();
  }

  /** The GC can forget a dependent after its swap too. The swap's reference stands for the owner then. */
  addIfSwapped({ type, namespace, references, labels, terminating }: Dependent): void {
    const missing = references.find(isMissingOwner);
    if (!missing || terminating || labels?.[TOOL_LABEL]) return;
    const { name, uid } = missing;
    const dependents = new Map(this.pending.get(uid)?.kind.dependents).set(resourceName(type), type.group);
    this.add({ resource: '', namespace, name, uid, gone: true }, { group: '', dependents });
  }

  run(): Promise<void> {
    const { cluster, signal, bell, pending } = this;
    listen(cluster.windows, 'closed', signal, bell.ring);
    const onError = (error: unknown): void => cluster.log.warn('cannot sweep', { error: messageOf(error) });
    const inDoubt = ({ group, dependents }: OwnerKind): boolean =>
      cluster.windows.concerning([group, ...dependents.values()]) !== undefined;

    return repeat({ signal, bell, everyMs: 5000, onError }, async () => {
      await pause(this.pace.waitMs, signal);
      const due = [...pending.values()].filter(
        (owner) => owner.notBefore <= Date.now() && !inDoubt(owner.kind),
      );
      if (due.length === 0 || this.off) return;
      for (const owner of due) {
        owner.notBefore = Date.now() + backoff(++owner.tries, 5000, 60_000);
        if (owner.tries === MAX_TRIES) pending.delete(owner.uid);
      }
      const unfinished = await this.sweep(new Map(due.map((owner) => [owner.uid, owner])));
      for (const owner of due)
        if (!unfinished.has(owner.uid) && pending.get(owner.uid) === owner) pending.delete(owner.uid);
    });
  }

  private get off(): boolean {
    return isOff(this.cluster.state.current?.data);
  }

  /** Returns the UIDs of the owners that need another try. */
  private async sweep(due: Map<string, Pending>): Promise<Set<string>> {
    const first = await this.look(due, false);
    if (first.stragglers.length + first.hanging.length === 0) return first.unfinished;
    // The GC's queue is in order. When it answers an empty probe, it has started on all that it knew of.
    if (!(await probe({ ...this.cluster, signal: this.signal }, [], QUEUE_MS)))
      throw new Error('the garbage collector does not answer a probe: is kube-controller-manager running?');
    // An owner may be waiting for a dependent in a resource that no scan has shown to have one.
    const { stragglers, hanging, unfinished } = await this.look(due, first.hanging.length > 0);
    if (this.off) return unfinished;

    const verdicts = new Map<string, Promise<Verdict>>();
    const mend = async ({ dependent, owner }: Straggler): Promise<void> => {
      const swapped = dependent.references.some(isMissingOwner);
      if (swapped) await this.swapAgain(dependent);
      if (swapped || !(await this.hold(dependent, owner, verdicts))) unfinished.add(owner.uid);
    };
    await pMap(stragglers, mend, { concurrency: 4 });
    const before = new Set(first.hanging);
    for (const owner of hanging) {
      if (before.has(owner)) await this.reportHanging(owner);
      else unfinished.add(owner.uid);
    }
    return unfinished;
  }

  private async look(due: Map<string, Pending>, everywhere: boolean): Promise<Backlog> {
    const { survey } = this.parts;
    await pause(GRACE_MS, this.signal);
    const resources = new Set([...due.values()].flatMap(({ kind }) => [...kind.dependents.keys()]));
    const namespaces = [...new Set([...due.values()].map(({ namespace }) => namespace))];
    const stragglers: Straggler[] = [];
    const unfinished = new Set<string>();
    const visit = (dependent: Dependent): void => {
      const owners = dependent.references.filter(({ uid }) => due.has(uid));
      for (const { uid } of owners) {
        due.get(uid)?.kind.dependents.set(resourceName(dependent.type), dependent.type.group);
        if (!due.get(uid)?.gone) unfinished.add(uid);
      }
      if (owners.length === 0 || dependent.terminating || isMarked(dependent)) return;
      const owner =
        owners.find(isMissingOwner) ??
        enforcedOwners(this.cluster, dependent).find(({ uid }) => due.has(uid));
      if (owner) stragglers.push({ dependent, owner });
    };
    const scanned = await survey.scan(
      survey.resources().filter((each) => everywhere || resources.has(resourceName(each))),
      visit,
      namespaces.length === 1 ? namespaces[0] : undefined,
    );
    this.pace.charge(scanned);
    if (!scanned.complete) for (const uid of due.keys()) unfinished.add(uid);
    const hanging = [...due.values()].filter(
      ({ uid }) => !unfinished.has(uid) && this.pending.get(uid)?.gone === false,
    );
    return { stragglers, hanging, unfinished };
  }

  /** Returns false for a dependent that has an `Unknown` owner, since the GC gives up on such an object too. */
  private async hold(
    dependent: Dependent,
    owner: OwnerReference,
    verdicts: Map<string, Promise<Verdict>>,
  ): Promise<boolean> {
    const judge = (reference: OwnerReference): Promise<Verdict> => {
      const key = JSON.stringify([dependent.namespace, reference]);
      const judging = verdicts.get(key) ?? this.parts.proof.verdict(reference, dependent.namespace);
      verdicts.set(key, judging);
      return judging;
    };
    const { real } = readReferences(dependent.references);
    for (const reference of real) if ((await judge(reference)).verdict === 'Unknown') return false;
    const verdict = await judge(owner);
    if (!permits(verdict, 'strip')) return false;
    const message = 'it was deleted, and the garbage collector has passed this object by';
    this.parts.holds.request(dependent, { owner, verdict: verdict.verdict, reason: 'Forgotten', message });
    return true;
  }

  /** Any change brings a dependent back into the GC's graph. */
  private async swapAgain(dependent: Dependent): Promise<void> {
    const references = dependent.references.map((each) => (isMissingOwner(each) ? twinOf(each) : each));
    await this.parts.marker
      .write(dependent, { action: 'swap', outcome: 'collected', references }, this.signal)
      .catch((error: unknown) => this.cluster.log.debug('cannot swap again', { error: messageOf(error) }));
  }

  /** The GC takes up a foreground or orphan deletion only as it begins, so no write of the guard's can restart one. */
  private async reportHanging({ resource, namespace, name, uid }: Pending): Promise<void> {
    const { cluster, signal, parts } = this;
    const type = parts.survey.resources().find((each) => resourceName(each) === resource);
    if (!type) return;
    const found = await cluster.connection
      .get<KubeObject>(pathOf(type, namespace, name), { accept: METADATA, signal })
      .catch(ignore(404));
    if (found?.metadata.uid !== uid) return;
    const { verdict, reason } = judgeMetadata(found.metadata);
    if (verdict !== 'Leaving') return;
    const owner = readDependent(type, found.metadata);
    const finalizer = reason === 'Orphan' ? 'orphan' : 'foregroundDeletion';
    const message = `The garbage collector has not finished this deletion, although the guard finds no dependent left. Restart kube-controller-manager or remove the finalizer "${finalizer}".`;
    cluster.log.warn('an owner hangs in its deletion', { owner: describeDependent(owner), finalizer });
    cluster.events.record(subjectOf(owner), 'Warning', 'DeletionStuck', message);
  }
}
