import { LRUCache } from 'lru-cache';
import { isPin, readReferences } from '../api/marks.js';
import { hasCode, messageOf } from '../kube/errors.js';
import { WorkQueue } from '../kube/queue.js';
import { backoff } from '../kube/time.js';
import type { Cluster } from './context.js';
import { describeDependent, isMarked, subjectOf, type Dependent } from './dependent.js';
import type { Marker } from './marker.js';
import type { Owner, Owners } from './owners.js';
import type { Pins } from './pins.js';
import { plan, type Standing, type Step } from './plan.js';
import type { Repair } from './repair.js';

/** A pin that has stood this long is forgiven its earlier overwrites. It is also the longest wait between tries. */
const OVERWRITE_MS = 600_000;
/** From this many overwrites in a row, people are told. */
export const CONTESTED = 3;

const doubling = (times: number): number => Math.min(OVERWRITE_MS, 500 * 2 ** times);

class Undone extends Error {}

/** One dependent, and how far this leader has come with it. Forgetting that only repeats a probe or a twin. */
export interface Tracked {
  dependent: Dependent;
  owners: Owner[];
  /** Since when its pin should go, on the clock of `performance.now()`. */
  liftingSince?: number;
  twin?: 'early' | 'final';
  noted?: string;
  /** The version that the last write replaced. The next step waits for the watch to show a newer one. */
  replaced?: string;
  /** Whether the last write left a pin. */
  pinLeft?: boolean;
  trouble?: { failures: number; overwrites: number; notBefore: number; message?: string };
}

/** Takes each dependent, one write at a time, to where `plan` says it should be. */
export class Reconciler {
  readonly tracked = new Map<string, Tracked>();
  private readonly queue: WorkQueue<string>;
  /** By UID, since such an object is no longer tracked once its label is removed. */
  private readonly strayLabels = new LRUCache<string, { count: number; notBefore: number }>({
    max: 5000,
    ttl: 2 * OVERWRITE_MS,
  });

  constructor(
    private readonly cluster: Cluster,
    private readonly parts: {
      owners: Owners;
      repair: Repair;
      pins: Pins;
      marker: Marker;
      swapped: (dependent: Dependent) => void;
    },
    private readonly signal: AbortSignal,
  ) {
    this.queue = new WorkQueue(16, signal, (uid) => this.reconcile(uid));
  }

  update(uid: string, dependent: Dependent | undefined): void {
    const { owners } = this.parts;
    const entry = this.tracked.get(uid) ?? (dependent && { dependent, owners: [] });
    if (!entry) return;
    const before = entry.owners;
    const references = readReferences(dependent?.references);
    entry.owners =
      dependent && isMarked(dependent)
        ? references.real.map((owner) => owners.track(owner, dependent.namespace, uid))
        : [];
    for (const owner of before) if (!entry.owners.includes(owner)) owners.untrack(owner, uid);
    if (!dependent) return void this.tracked.delete(uid);

    // A new hold means a new refusal, which no earlier probe or twin answers.
    if (dependent.held && !entry.dependent.held) entry.liftingSince = entry.twin = undefined;
    if (references.twinned) entry.twin ??= 'early';
    if (dependent.resourceVersion !== entry.replaced) {
      if (entry.pinLeft && !references.pinned && references.real.length > 0) this.overwritten(entry);
      entry.pinLeft = references.pinned;
    }
    entry.dependent = dependent;
    this.tracked.set(uid, entry);
    this.queue.add(uid, references.twinned);
  }

  ownerChanged(owner: Owner): void {
    const leaving = owner.verdict?.verdict === 'Gone' || owner.verdict?.verdict === 'Leaving';
    for (const uid of owner.dependents.values()) this.queue.add(uid, leaving);
  }

  reconsider(namespace?: string): void {
    for (const [uid, { dependent }] of this.tracked)
      if (!namespace || dependent.namespace === namespace) this.queue.add(uid);
  }

  standings({ owners, liftingSince }: Tracked): Standing[] {
    return owners.map((owner) => this.parts.owners.standing(owner, liftingSince ?? Infinity));
  }

  private overwritten(entry: Tracked): void {
    const { events, metrics, log } = this.cluster;
    const now = Date.now();
    const recent =
      entry.trouble && now - entry.trouble.notBefore < OVERWRITE_MS ? entry.trouble.overwrites : 0;
    entry.trouble = {
      failures: 0,
      overwrites: recent + 1,
      notBefore: now + doubling(recent),
    };
    metrics.pinsOverwritten.inc();
    if (recent + 1 !== CONTESTED) return;
    log.warn('a pin keeps being overwritten', { dependent: describeDependent(entry.dependent) });
    const message =
      'Another controller keeps replacing the owner references, which removes the pin. It is put back with backoff; in between, no pin protects this object.';
    events.record(subjectOf(entry.dependent), 'Warning', 'PinOverwritten', message);
  }

  private next(entry: Tracked): Step | undefined {
    const { owners, repair, pins } = this.parts;
    const { dependent } = entry;
    const wantPin = pins.wants(dependent);
    if (isMarked(dependent) && (dependent.held || !wantPin)) entry.liftingSince ??= performance.now();
    else entry.liftingSince = entry.twin = undefined;

    const { liftingSince = Infinity } = entry;
    for (const owner of liftingSince < Infinity ? entry.owners : []) {
      const standing = owners.standing(owner, liftingSince);
      if (standing.state === 'alive' && standing.collector === 'clean') continue;
      repair.request(owner, liftingSince, true);
      if (entry.twin === 'final') entry.twin = 'early';
    }
    return plan({
      dependent,
      wantPin,
      twin: entry.twin,
      noted: entry.noted ?? dependent.note?.reason,
      standing: (reference) => {
        const owner = owners.find(reference, dependent.namespace);
        return owner ? owners.standing(owner, liftingSince) : { state: 'pending' };
      },
    });
  }

  private async reconcile(uid: string): Promise<void> {
    const entry = this.tracked.get(uid);
    if (!entry || entry.dependent.resourceVersion === entry.replaced) return;
    const { dependent, trouble } = entry;
    const step = this.next(entry);
    if (!step) return;
    // A contested pin must not delay a real deletion or the end of a hold.
    const waits = trouble && (trouble.failures > 0 || step.action === 'pin');
    if (waits && trouble.notBefore > Date.now())
      return this.queue.addAfter(uid, trouble.notBefore - Date.now());

    // Some controllers copy an owner's labels to its dependents, the hold's label too, and put back what is removed.
    if (dependent.held && !dependent.references.some(isPin)) {
      const { count, notBefore } = this.strayLabels.get(uid) ?? { count: 0, notBefore: 0 };
      if (notBefore > Date.now()) return this.queue.addAfter(uid, notBefore - Date.now());
      this.strayLabels.set(uid, { count: count + 1, notBefore: Date.now() + doubling(count) });
    }

    const { twin } = entry;
    // Set first, because the watch can show the write before its reply arrives.
    Object.assign(entry, { replaced: dependent.resourceVersion, pinLeft: step.references.some(isPin) });
    if (step.action === 'twin') entry.twin = step.twin;
    // Before the write, whose reply may be lost.
    if (step.action === 'swap') this.parts.swapped({ ...dependent, references: step.references });
    try {
      const resourceVersion = await this.parts.marker.write(dependent, step, this.signal);

      if ('why' in step) entry.noted = step.why.reason;
      if ('outcome' in step) entry.noted = undefined;
      if (resourceVersion !== dependent.resourceVersion)
        return void (entry.trouble && Object.assign(entry.trouble, { failures: 0, message: undefined }));
      // Nothing changed, so no event will come. That is expected only of a note with nowhere to go, or a twin already there.
      if (step.action !== 'note' && step.action !== 'twin') throw new Undone('admission undoes the write');
      entry.replaced = undefined;
      this.queue.add(uid);
    } catch (error) {
      if (this.signal.aborted) return;
      Object.assign(entry, { replaced: undefined, twin, pinLeft: entry.dependent.references.some(isPin) });
      // After a conflict the watch brings the new version, which is tried at once.
      if (hasCode(error, 409)) return this.queue.addAfter(uid, 1000);
      const failures = (trouble?.failures ?? 0) + 1;
      const wait = backoff(
        failures,
        100,
        error instanceof Undone || hasCode(error, 400, 403, 422) ? 60_000 : 5000,
      );
      const message = messageOf(error);
      entry.trouble = { overwrites: 0, ...trouble, failures, notBefore: Date.now() + wait, message };
      if (failures === CONTESTED)
        this.cluster.log.warn('cannot write to a dependent', {
          dependent: describeDependent(dependent),
          action: step.action,
          error: message,
        });
      this.queue.addAfter(uid, wait);
    }
  }
}
