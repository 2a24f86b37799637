import { coversResource } from '../api/coverage.js';
import { isPin } from '../api/marks.js';
import { enforces } from '../api/policy.js';
import { messageOf } from '../kube/errors.js';
import { listen } from '../kube/lifetime.js';
import { groupOf, kindKey, resourceName } from '../kube/paths.js';
import { Bell, pause, repeat, type Loop } from '../kube/time.js';
import type { PinCount } from '../windows/recorder.js';
import { concerns, type Window } from '../windows/window.js';
import { takeCensus, type Census } from './census.js';
import type { Cluster } from './context.js';
import { enforcedOwners, isMarked, type DependentType } from './dependent.js';
import { DependentWatches } from './dependents.js';
import type { HoldWriter } from './holds.js';
import { Lineage } from './lineage.js';
import type { Marker } from './marker.js';
import { Owners, type Owner } from './owners.js';
import { Pace } from './pace.js';
import { Pins } from './pins.js';
import { Proof } from './proof.js';
import { CONTESTED, Reconciler } from './reconciler.js';
import { Repair } from './repair.js';
import { Survey } from './survey.js';
import { Sweep } from './sweep.js';
import { removeLeftovers } from './tools.js';

/** Marks can also arrive unannounced, for example in a restored backup. */
const SCAN_MS = 6 * 3_600_000;
const TIDY_MS = 30_000;

/** A pace outlasts a term: an overloaded apiserver makes terms short, and a scan in each would overload it further. */
const paces = new WeakMap<Cluster, Pace>();

/** One leader's term of work on holds and pins. It starts from what the cluster shows and nothing else. */
export class Recovery {
  private readonly pace: Pace;
  private readonly pins: Pins;
  private readonly proof: Proof;
  private readonly owners: Owners;
  private readonly repair: Repair;
  private readonly reconciler: Reconciler;
  private readonly survey: Survey;
  private readonly sweep: Sweep;
  private readonly lineage: Lineage;
  private readonly watches: DependentWatches;
  private readonly adjusting = new Bell();
  private discovered = false;
  private paused = false;
  private pinnedOnce = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly writers: { marker: Marker; holds: HoldWriter },
    /** The version that decides the default for `pin`. */
    private readonly minor: () => number,
    private readonly signal: AbortSignal,
  ) {
    this.pace = paces.get(cluster) ?? new Pace();
    paces.set(cluster, this.pace);
    const changed = (owner: Owner): void => this.reconciler.ownerChanged(owner);
    const pins = (this.pins = new Pins(cluster));
    this.proof = new Proof(cluster);
    const owners = (this.owners = new Owners(cluster, this.proof, signal, changed));
    const repair = (this.repair = new Repair(cluster, owners, signal, {
      changed,
      precaution: (kinds) => this.precaution(kinds),
    }));
    this.reconciler = new Reconciler(
      cluster,
      {
        owners,
        repair,
        pins,
        marker: writers.marker,
        swapped: (dependent) => this.sweep.addIfSwapped(dependent),
      },
      signal,
    );
    this.survey = new Survey(cluster, signal, this.adjusting.ring);
    this.sweep = new Sweep(cluster, { survey: this.survey, proof: this.proof, ...writers }, signal);
    this.lineage = new Lineage(cluster, this.survey, signal, (going, kind) => this.sweep.add(going, kind));
    this.watches = new DependentWatches(cluster, this.survey, pins, signal, (uid, dependent) =>
      this.reconciler.update(uid, dependent),
    );
  }

  async run(): Promise<void> {
    const { cluster, signal, pins, reconciler } = this;
    const loop = (task: string, everyMs: number, bell?: Bell): Loop => ({
      signal,
      everyMs,
      bell,
      onError: (error) => cluster.log.warn(`cannot ${task}`, { error: messageOf(error) }),
    });
    const [apisChanged, rescan] = [new Bell(), new Bell()];
    this.configure();
    listen(cluster.changes, 'configuration', signal, () => this.configure());
    listen(cluster.changes, 'state', signal, this.adjusting.ring);
    listen(
      cluster.changes,
      'namespace',
      signal,
      (name: string) => pins.followsNamespaces && reconciler.reconsider(name),
    );
    listen(cluster.windows, 'changed', signal, () => pins.followsWindows && reconciler.reconsider());
    listen(cluster.windows, 'closed', signal, (window: Window) => this.checkStandingPins(window));
    // The GC may have forgotten dependents of a kind that is not watched yet.
    listen(
      cluster.windows,
      'quiet',
      signal,
      ({ user, cause }: Window) => !user && cause !== 'GuardStarted' && rescan.ring(),
    );
    listen(cluster.apis, 'changed', signal, apisChanged.ring);

    await Promise.all([
      this.repair.run(),
      this.sweep.run(),
      repeat(loop('scan the cluster', SCAN_MS, rescan), async () => {
        if (this.pace.waitMs === 0) return this.scan();
        if (!this.discovered) await this.discover();
        return this.pace.waitMs;
      }),
      repeat(loop('watch dependents', TIDY_MS, this.adjusting), () => this.watches.adjust()),
      repeat(loop('record the CRDs', TIDY_MS, apisChanged), async () => {
        await this.proof.recordCrds(signal);
        await pause(200, signal);
      }),
      repeat(loop('tidy up', TIDY_MS), async () => {
        this.owners.prune();
        await this.removeLeftovers();
        await this.watches.tidy();
      }),
    ]);
  }

  /** While paused, no standing pin is wanted, so all of them are lifted. */
  pausePinning(paused: boolean): void {
    this.paused = paused;
    this.configure();
  }

  /** Why the census may not be complete, if so. */
  private incomplete(): string | undefined {
    if (!this.discovered) return 'discovery';
    this.watches.adjust();
    // An API that is down for good must not keep the rest from being called complete.
    const down = this.cluster.apis.apiServices().filter(({ available }) => !available);
    const [lagging] = this.watches
      .lagging()
      .filter(({ group }) => !down.some((service) => service.group === group));
    return lagging && `a list of ${resourceName(lagging)}`;
  }

  /** Like `incomplete`, but a drain cannot pass over marks on an API that is down. */
  unseen(): string | undefined {
    const unreachable = this.watches.unreachable();
    return this.incomplete() ?? (unreachable && `the API of ${unreachable}, which may carry marks`);
  }

  census(): Census {
    return takeCensus(this.reconciler, this.pins);
  }

  /** What the first round of pinning under the current policies still waits for. Later pins do not count. */
  pinsPending({ unpinned }: Census): string | undefined {
    const pending = this.pinnedOnce
      ? undefined
      : (this.incomplete() ?? (unpinned > 0 ? `${unpinned} pins` : undefined));
    this.pinnedOnce = pending === undefined;
    return pending;
  }

  pinsFor(window: Window): PinCount {
    const count = { pinned: 0, missing: 0 };
    for (const { dependent, trouble } of this.reconciler.tracked.values()) {
      if (dependent.terminating || !this.pins.wantsDuring(window, dependent)) continue;
      if (dependent.references.some(isPin)) count.pinned++;
      else if ((trouble?.overwrites ?? 0) < CONTESTED) count.missing++;
    }
    return this.incomplete() ? { ...count, missing: undefined } : count;
  }

  flush(): Promise<void> {
    return this.repair.flush();
  }

  removeLeftovers(): Promise<void> {
    return removeLeftovers({ ...this.cluster, signal: this.signal });
  }

  /** Reads the whole cluster, and has every resource with a mark watched, and every kind of guarded owner. */
  async scan(): Promise<void> {
    const { cluster, survey, lineage, sweep } = this;
    await this.discover();
    const marked = new Set<DependentType>();
    const scanned = await survey.scan(survey.resources(), (dependent, metadata) => {
      if (isMarked(dependent)) marked.add(dependent.type);
      lineage.learn(dependent, metadata);
      sweep.addIfSwapped(dependent);
    });
    lineage.follow();
    for (const type of marked) await this.writers.marker.announce(type);
    this.pace.charge(scanned);
    cluster.metrics.scans.inc();
  }

  private async discover(): Promise<void> {
    await this.survey.discover();
    this.discovered = true;
  }

  private configure(): void {
    if (!this.pins.configure(this.minor(), this.paused)) return;
    this.pinnedOnce = false;
    this.watches.adjust();
    this.reconciler.reconsider();
  }

  /** A pinned dependent brings no review, so only a probe can show that the window has poisoned the GC. */
  private checkStandingPins(window: Window): void {
    const now = performance.now();
    for (const owner of this.owners.all())
      if (concerns(window, [owner.kind.group])) this.repair.request(owner, now, false);
  }

  /**
   * The GC forgets all the dependents of an owner at once, but a flush saves some from ever being refused, and its
   * cache keeps only the last 500 owners. Those dependents would leak, so all with such an owner are repaired.
   */
  private async precaution(kinds: ReadonlySet<string>): Promise<void> {
    const { cluster, signal } = this;
    const policies = kinds.size > 0 ? cluster.policies().filter(enforces) : [];
    const resources = this.survey
      .resources()
      .filter((resource) => policies.some(({ spec }) => coversResource(spec, resource)));
    await this.survey.scan(resources, (dependent) => {
      if (dependent.held) return;
      const owner = enforcedOwners(cluster, dependent).find((guarded) =>
        kinds.has(kindKey(groupOf(guarded.apiVersion), guarded.kind)),
      );
      const message = 'the garbage collector was wrong about owners of this kind, and is being repaired';
      if (owner)
        this.writers.holds.request(dependent, { owner, verdict: 'Unknown', reason: 'Precaution', message });
    });
    while (this.writers.holds.busy && !signal.aborted) await pause(100, signal);
  }
}
