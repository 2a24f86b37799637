import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';

const LATENCY_BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 5, 10];
const WINDOW_BUCKETS = [5, 15, 30, 60, 120, 300, 900, 3600, 14400];

/**
 * Every metric of the guard. Label values come from fixed sets in the code, except `apiservice` and `policy`,
 * which name objects that only a cluster administrator can create and are dropped with them.
 */
export class Metrics {
  readonly registry = new Registry();

  readonly leader = this.gauge('leader', '1 on the replica that holds the Lease.');
  readonly apiserverUp = this.gauge('apiserver_up', '1 while the apiserver answers /readyz with success.');
  readonly apiServiceAvailable = this.gauge(
    'apiservice_available',
    '1 while an aggregated API is available.',
    ['apiservice'],
  );
  readonly unauthorized = this.counter(
    'unauthorized_total',
    'Replies of 401: stale_connection if a new connection worked, otherwise credentials.',
    ['cause'],
  );
  readonly watchRestarts = this.counter('watch_restarts_total', 'Watches started again, by cause.', [
    'cause',
  ]);

  readonly windowsOpen = this.gauge('windows_open', 'Windows that are open or settling.', ['cause']);
  readonly windowOldestAge = this.gauge(
    'window_oldest_age_seconds',
    'Age of the oldest window that is open or settling.',
    ['cause'],
  );
  readonly windowDuration = this.histogram(
    'window_duration_seconds',
    'Time from the opening of a window to its close.',
    ['cause'],
    WINDOW_BUCKETS,
  );

  readonly reviews = this.counter(
    'reviews_total',
    'Reviews, by webhook (collector, controllers), decision (allowed, refused, would_refuse), verdict and reason.',
    ['webhook', 'decision', 'verdict', 'reason'],
  );
  readonly deletionsPrevented = this.counter(
    'deletions_prevented_total',
    'Refusals and holds that kept an object, or its reference, whose owner proved alive.',
  );
  readonly badRequests = this.counter(
    'bad_requests_total',
    'Requests to the webhook that were not reviews.',
    ['code'],
  );
  readonly reviewDuration = this.histogram('review_duration_seconds', 'Time to answer a review.', []);
  readonly lookupDuration = this.histogram('lookup_duration_seconds', 'Time to look up an owner.', [
    'verdict',
  ]);

  readonly policyCondition = this.gauge('policy_condition', '1 while a condition is True. Leader only.', [
    'policy',
    'condition',
  ]);
  readonly certificateExpiry = this.gauge(
    'certificate_expiry_timestamp_seconds',
    'When the serving certificate expires.',
  );

  readonly holds = this.gauge('holds', 'Held dependents, by reason. Leader only.', ['reason']);
  readonly holdOldestAge = this.gauge('hold_oldest_age_seconds', 'Age of the oldest hold. Leader only.');
  readonly pins = this.gauge('pins', 'Pinned dependents, held ones included. Leader only.');
  readonly pinsOverwritten = this.counter('pins_overwritten_total', 'Pins that someone else removed.');
  readonly flushes = this.counter(
    'flushes_total',
    "Flushes of the garbage collector's cache of absent owners.",
  );
  readonly probes = this.counter('probes_total', 'Probes, by result (clean, poisoned, failed).', ['result']);
  readonly scans = this.counter('scans_total', 'Scans of the metadata of all objects.');
  readonly recoveries = this.counter(
    'recoveries_total',
    'Holds ended, by outcome (restored, collected, orphaned).',
    ['outcome'],
  );
  readonly writes = this.counter('writes_total', 'Patches of dependents, by action and result.', [
    'action',
    'result',
  ]);

  private gauge<L extends string>(name: string, help: string, labelNames: L[] = []): Gauge<L> {
    return new Gauge({ name: `gcguard_${name}`, help, labelNames, registers: [this.registry] });
  }

  private counter<L extends string>(name: string, help: string, labelNames: L[] = []): Counter<L> {
    return new Counter({ name: `gcguard_${name}`, help, labelNames, registers: [this.registry] });
  }

  private histogram<L extends string>(
    name: string,
    help: string,
    labelNames: L[],
    buckets: number[] = LATENCY_BUCKETS,
  ): Histogram<L> {
    return new Histogram({ name: `gcguard_${name}`, help, labelNames, buckets, registers: [this.registry] });
  }
}

/** Adds prom-client's metrics of the Node process. */
export function collectProcessMetrics({ registry }: Metrics): void {
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  // These gauges end in _total, which Prometheus reserves for counters.
  for (const name of ['handles', 'requests', 'resources'])
    registry.removeSingleMetric(`nodejs_active_${name}_total`);
}
