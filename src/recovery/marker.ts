import type PQueue from 'p-queue';
import { describeOwner, marksPatch, readReferences } from '../api/marks.js';
import { MARKED_PREFIX } from '../api/state.js';
import { METADATA } from '../kube/connection.js';
import { hasCode } from '../kube/errors.js';
import { rateLimited } from '../kube/events.js';
import { timestamp, type KubeObject } from '../kube/objects.js';
import { pathOf, resourceName, type Endpoint } from '../kube/paths.js';
import { upsert } from '../kube/singleton.js';
import type { Cluster } from './context.js';
import { describeDependent, subjectOf, type Dependent } from './dependent.js';
import { holding, type Outcome, type Step, type Why } from './plan.js';

/** An announcement is renewed when it is this old, long before the leader would drop it. */
const ANNOUNCE_MS = 60_000;

const ENDINGS: Record<Outcome, string> = {
  restored: 'the owner is alive and the garbage collector knows it again',
  collected: 'the object is handed back to the garbage collector',
  orphaned: 'the object has been orphaned and stays',
};

/** The one place that writes to other people's objects: rate-limited, with preconditions, and reported. */
export class Marker {
  private readonly queue: PQueue;
  private readonly announcing = new Map<string, Promise<unknown>>();

  constructor(
    private readonly cluster: Cluster,
    qps: number,
  ) {
    this.queue = rateLimited(qps);
  }

  /** Tells the leader to watch a resource. It comes before the first mark, so that a crash cannot hide one. */
  async announce(resource: Pick<Endpoint, 'group' | 'resource'>): Promise<void> {
    const { connection, state } = this.cluster;
    const key = (MARKED_PREFIX + resourceName(resource)).slice(0, 253);
    if (Date.now() - Date.parse(state.current?.data?.[key] ?? '') < ANNOUNCE_MS) return;
    const announcing =
      this.announcing.get(key) ??
      upsert(connection, state.address, { data: { [key]: timestamp(Date.now()) } }).finally(() =>
        this.announcing.delete(key),
      );
    this.announcing.set(key, announcing);
    await announcing;
  }

  /** Starts a hold, with the first twin in the same write unless the owner is in doubt. */
  hold(dependent: Dependent, why: Why, signal: AbortSignal): Promise<string> {
    const { real } = readReferences(dependent.references);
    const alive =
      why.verdict === 'Alive' || why.reason === 'Precaution'
        ? real.filter(({ uid }) => uid === why.owner.uid)
        : [];
    return this.write(dependent, { action: 'hold', why, references: holding(real, alive) }, signal);
  }

  /** Resolves with the new resourceVersion. */
  async write(dependent: Dependent, step: Step, signal: AbortSignal): Promise<string> {
    const { connection, metrics } = this.cluster;
    const { action, references } = step;
    if (action === 'pin' || action === 'hold') await this.announce(dependent.type);

    const since = dependent.note?.since ?? timestamp(Date.now());
    const note =
      'why' in step
        ? { owner: describeOwner(step.why.owner), verdict: step.why.verdict, reason: step.why.reason, since }
        : undefined;
    const patch = marksPatch(dependent.type, dependent, {
      references,
      hold: 'outcome' in step ? null : note,
    });
    try {
      const { metadata } = await this.queue.add(
        () =>
          connection.patch<KubeObject>(pathOf(dependent.type, dependent.namespace, dependent.name), patch, {
            accept: METADATA,
            query: { fieldManager: 'gc-guard' },
            deadlineMs: 15_000,
            signal,
          }),
        // Protection and real deletions go before housekeeping.
        { priority: ['hold', 'swap', 'strip'].includes(action) ? 1 : 0, throwOnTimeout: true },
      );
      metrics.writes.inc({ action, result: 'ok' });
      this.report(dependent, step);
      return metadata.resourceVersion;
    } catch (error) {
      metrics.writes.inc({ action, result: hasCode(error, 404, 409) ? 'conflict' : 'error' });
      throw error;
    }
  }

  private report(dependent: Dependent, step: Step): void {
    const { events, log, metrics } = this.cluster;
    if ('why' in step) {
      const { verdict, reason, message } = step.why;
      const owner = describeOwner(step.why.owner);
      log.warn('holding a dependent', { dependent: describeDependent(dependent), owner, verdict, reason });
      events.record(
        subjectOf(dependent),
        'Warning',
        'Held',
        `Kept from the garbage collector. Owner ${owner} is ${verdict} (${reason}): ${message}.`,
      );
    } else if ('outcome' in step && dependent.held) {
      const { outcome } = step;
      log.info('hold lifted', { dependent: describeDependent(dependent), outcome });
      events.record(subjectOf(dependent), 'Normal', 'HoldLifted', `The hold has ended: ${ENDINGS[outcome]}.`);
      metrics.recoveries.inc({ outcome });
      // The webhook counts the owners that it found alive. These others are known to be so only now.
      const { verdict, reason } = dependent.note ?? {};
      const uncounted = verdict === 'Unknown' ? reason !== 'Precaution' : reason === 'CollectorPoisoned';
      if (outcome === 'restored' && uncounted) metrics.deletionsPrevented.inc();
    }
  }
}
