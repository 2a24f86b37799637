import pMap from 'p-map';
import { messageOf } from '../kube/errors.js';
import { groupOf, kindKey } from '../kube/paths.js';
import { backoff, Bell, pause, repeat } from '../kube/time.js';
import type { Cluster } from './context.js';
import type { Owner, Owners } from './owners.js';
import { flush, probe } from './tools.js';

/** The GC looks the owners of one probe up in turn, at 20 requests a second by default. */
const PROBE_SIZE = 100;
const PROBES_AT_ONCE = 8;
/** Holds arrive in bursts. Waiting this long lets one probe answer for many. */
const GATHER_MS = 200;

interface Request {
  /** Only a probe that begins after this will do. */
  after: number;
  /** A hold or a drain is waiting, rather than a routine check of a standing pin. */
  urgent: boolean;
  failures: number;
  notBefore: number;
  /** Its kind has had its precaution for this poisoning. */
  covered: boolean;
}

/** Probes the GC about owners, and flushes its cache when it is wrong about any: once for all of them. */
export class Repair {
  private readonly wanted = new Map<Owner, Request>();
  private readonly probing = new Set<Owner>();
  private readonly poisoned = new Set<Owner>();
  private readonly bell = new Bell();
  private probes = 0;
  private vainFlushes = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly owners: Owners,
    private readonly signal: AbortSignal,
    private readonly hooks: {
      changed: (owner: Owner) => void;
      /** Holds the dependents of these kinds of owner, and resolves when all holds are written. */
      precaution: (kinds: ReadonlySet<string>) => Promise<void>;
    },
  ) {}

  request(owner: Owner, after: number, urgent: boolean): void {
    const known = this.wanted.get(owner);
    if (known) Object.assign(known, { after: Math.max(known.after, after), urgent: known.urgent || urgent });
    else this.wanted.set(owner, { after, urgent, failures: 0, notBefore: 0, covered: false });
    this.bell.ring();
  }

  run(): Promise<void> {
    const { signal, bell } = this;
    const onError = (error: unknown): void =>
      this.cluster.log.warn('cannot repair the garbage collector', { error: messageOf(error) });
    return repeat({ signal, bell, everyMs: 1000, onError }, async () => {
      if (this.wanted.size === 0) return 60_000;
      await pause(GATHER_MS, signal);
      // A probe refreshes the very entries that a flush must push out, so none starts during one.
      if (this.poisoned.size > 0) await this.cure();
      else this.startProbes();
    });
  }

  async flush(): Promise<void> {
    const { connection, namespace, metrics, log } = this.cluster;
    log.info("flushing the garbage collector's cache of absent owners");
    await flush({ connection, namespace, signal: this.signal });
    metrics.flushes.inc();
  }

  private async cure(): Promise<void> {
    for (let waited = 0; this.probes > 0 && waited < 2000; waited += 50) await pause(50, this.signal);
    const uncovered = [...this.poisoned].filter((owner) => this.wanted.get(owner)?.covered === false);
    // While the fault lasts for the GC alone, each flush is undone by the next probe.
    if (uncovered.length > 0) this.vainFlushes = 0;
    else await pause(backoff(++this.vainFlushes, 500, 120_000), this.signal);

    await this.hooks.precaution(
      new Set(uncovered.map(({ reference }) => kindKey(groupOf(reference.apiVersion), reference.kind))),
    );
    const cured = [...this.poisoned];
    for (const owner of cured) {
      const request = this.wanted.get(owner);
      if (request) request.covered = true;
    }
    await this.flush();
    for (const owner of cured) {
      this.poisoned.delete(owner);
      owner.probe = undefined;
    }
    this.bell.ring();
  }

  private startProbes(): void {
    // The GC caches an absent owner under the dependent's namespace, even a cluster-scoped one. It also gives up on
    // a whole object at the first kind that it cannot map. So a probe is about one namespace and one kind.
    const batches = new Map<string, Owner[]>();
    const due = [...this.wanted].filter(([owner, { notBefore }]) => {
      if (owner.dependents.empty) this.wanted.delete(owner);
      const { verdict, reason } = owner.verdict ?? {};
      return (
        this.wanted.has(owner) &&
        !this.probing.has(owner) &&
        notBefore <= Date.now() &&
        verdict === 'Alive' &&
        reason !== 'VersionUnserved'
      );
    });
    const urgent = due.filter(([, request]) => request.urgent);
    const room = (urgent.length > 0 ? PROBES_AT_ONCE : 1) - this.probes;
    for (const [owner] of urgent.length > 0 ? urgent : due) {
      const base = `${owner.namespace}/${owner.reference.apiVersion}/${owner.reference.kind}/`;
      let page = 0;
      while (batches.get(base + page)?.length === PROBE_SIZE) page++;
      if (batches.has(base + page)) batches.get(base + page)?.push(owner);
      else if (batches.size < room) batches.set(base + page, [owner]);
    }
    for (const batch of batches.values()) {
      this.probes++;
      batch.forEach((owner) => this.probing.add(owner));
      void this.probe(batch).finally(() => {
        this.probes--;
        batch.forEach((owner) => this.probing.delete(owner));
        this.bell.ring();
      });
    }
  }

  private async stillAlive(owners: Owner[]): Promise<Owner[]> {
    const alive = await pMap(owners, (owner) => this.owners.confirmAlive(owner), { concurrency: 4 });
    return owners.filter((_owner, index) => alive[index]);
  }

  private async probe(batch: Owner[]): Promise<void> {
    const { connection, metrics } = this.cluster;
    const owners = await this.stillAlive(batch);
    if (!owners[0]) return;
    const began = performance.now();
    const namespace = owners[0].namespace ?? this.cluster.namespace;
    // A new probe escapes the GC's backoff, but joins the end of its queue, which may be long.
    const failures = Math.max(...owners.map((owner) => this.wanted.get(owner)?.failures ?? 0));
    const timeoutMs = backoff(failures + 1, 10_000 + 100 * owners.length * this.probes, 600_000);
    let believed: Set<string> | undefined;
    let message = 'the garbage collector does not answer a probe; it may be stopped, or not know the kind';
    try {
      believed = await probe(
        { connection, namespace, signal: this.signal },
        owners.map(({ reference }) => reference),
        timeoutMs,
      );
    } catch (error) {
      message = `a probe cannot be made in namespace ${namespace}: ${messageOf(error)}`;
    }
    if (this.signal.aborted) return;

    // The GC is right to drop an owner that was deleted meanwhile.
    const wronged = new Set(
      await this.stillAlive(owners.filter(({ reference }) => believed?.has(reference.uid) === false)),
    );
    metrics.probes.inc({ result: !believed ? 'failed' : wronged.size > 0 ? 'poisoned' : 'clean' });
    for (const owner of owners) {
      const request = this.wanted.get(owner);
      if (!request) continue;
      if (!believed) {
        const since = owner.probe?.result === 'failed' ? owner.probe.since : Date.now();
        owner.probe = { began, result: 'failed', message, since };
        request.notBefore = Date.now() + backoff(++request.failures, 500, 10_000);
      } else if (believed.has(owner.reference.uid)) {
        owner.probe = { began, result: 'clean' };
        if (began > request.after) this.wanted.delete(owner);
      } else if (wronged.has(owner)) {
        owner.probe = { began, result: 'poisoned' };
        request.urgent = true;
        this.poisoned.add(owner);
      }
      this.hooks.changed(owner);
    }
  }
}
