import { ADMISSION_MINOR, GUARD } from '../api/names.js';
import { drainReport, isOff } from '../api/state.js';
import { hasCode, messageOf } from '../kube/errors.js';
import { ended, listen } from '../kube/lifetime.js';
import { LEASES } from '../kube/paths.js';
import { backoff, Bell, pause, repeat } from '../kube/time.js';
import { drainWhenOff } from '../recovery/drain.js';
import { Recovery } from '../recovery/recovery.js';
import { canary, type CanaryResult } from '../recovery/tools.js';
import { WindowRecorder } from '../windows/recorder.js';
import type { Certificates } from './certificates.js';
import { campaign } from './election.js';
import { Registration, type Registered } from './registration.js';
import type { Replica } from './replica.js';
import { PolicyStatus } from './status.js';
import { webhooksFor, type Target, type Webhook } from './webhooks.js';

const CANARY_EVERY_MS = 300_000;
const CANARY_WAIT_MS = 15_000;
/** How long after a write every apiserver is taken to have loaded the webhook configuration. */
const LOAD_MS = 100;
const BUNDLE_MS = 60_000;

/** How the webhook is reached. `gc-guard off` leads without one, only to drain. */
export interface Endpoint {
  target: Target;
  certificates: Certificates;
  certificateLifetimeMs: number;
}

/** One term as the leader: all the writing that only one replica may do. */
class Term {
  private readonly registration: Registration;
  private readonly recovery: Recovery;
  private readonly statusBell = new Bell();
  private readonly canaryBell = new Bell();
  private canary?: CanaryResult | 'NoWebhook';
  /** The policies that `registration.result` is about. */
  private registeredFor = '';
  private rewrites = 0;

  constructor(
    private readonly replica: Replica,
    private readonly endpoint: Endpoint | undefined,
    private readonly signal: AbortSignal,
  ) {
    this.registration = new Registration(replica.connection, signal);
    this.recovery = new Recovery(replica, replica, () => this.minor(), signal);
  }

  async run(): Promise<void> {
    const { replica, signal, recovery, statusBell, endpoint } = this;
    const { changes, windows, apis, metrics } = replica;
    const [registering, recording] = [new Bell(), new Bell()];
    const status = new PolicyStatus(replica, signal);
    const recorder = new WindowRecorder(
      replica.connection,
      windows,
      (window) => recovery.pinsFor(window),
      signal,
    );
    for (const event of ['configuration', 'state']) listen(changes, event, signal, registering.ring);
    listen(windows, 'changed', signal, recording.ring);
    listen(windows, 'changed', signal, statusBell.ring);
    listen(apis, 'changed', signal, () => status.recheck());

    const loop = (
      task: string,
      everyMs: number,
      bell: Bell | undefined,
      pass: () => Promise<number | void>,
    ): Promise<void> =>
      repeat(
        {
          signal,
          everyMs,
          bell,
          onError: (error) => replica.log.warn(`cannot ${task}`, { error: messageOf(error) }),
        },
        pass,
      );

    metrics.leader.set(1);
    await Promise.all([
      drainWhenOff(replica, recovery, () => !!replica.configuration.current?.webhooks?.length, signal),
      recovery.run(),
      loop('register the webhook', 60_000, registering, () => this.register()),
      loop('record windows', 1000, recording, () => recorder.record().then(() => pause(100, signal))),
      loop('write the status of policies', 1000, statusBell, () => this.report(status)),
      endpoint && loop('run the canary', CANARY_EVERY_MS, this.canaryBell, () => this.verify()),
      endpoint &&
        loop('renew the certificate', Math.min(10_000, endpoint.certificateLifetimeMs / 40), undefined, () =>
          this.renew(endpoint),
        ),
    ]);
    for (const gauge of [
      metrics.leader,
      metrics.holds,
      metrics.holdOldestAge,
      metrics.pins,
      metrics.policyCondition,
    ])
      gauge.reset();
  }

  private minor(): number {
    return Math.min(
      this.replica.serverMinor(),
      this.registration.dropsConditions ? ADMISSION_MINOR - 1 : Infinity,
    );
  }

  /** `undefined` leaves the registered webhooks alone. */
  private desired(): Webhook[] | undefined {
    const { state, policies, namespace } = this.replica;
    if (this.minor() < ADMISSION_MINOR || drainReport(state.current?.data).phase === 'Drained') return [];
    const serving = this.endpoint?.certificates.serving;
    return (
      this.endpoint &&
      serving &&
      webhooksFor(policies(), { namespace, target: this.endpoint.target, ...serving })
    );
  }

  private wanted(): string {
    return JSON.stringify([this.replica.policies(), isOff(this.replica.state.current?.data)]);
  }

  private async register(): Promise<void> {
    const { registration, replica, signal } = this;
    const [desired, wanted, before] = [this.desired(), this.wanted(), registration.result];
    if (!desired) return;
    try {
      const wrote = await registration.apply(replica.configuration.current, desired);
      // Something else that keeps rewriting the configuration must not start a write loop.
      this.rewrites = wrote && wanted === this.registeredFor ? this.rewrites + 1 : 0;
      if (wrote) await pause(LOAD_MS + (this.rewrites > 2 ? backoff(this.rewrites, 100, 30_000) : 0), signal);
      if (wrote && registration.dropsConditions) replica.changes.emit('configuration');
      this.registeredFor = wanted;
    } catch (error) {
      if (hasCode(error, 400, 403, 422)) {
        // A validation error may quote the path, and so the token.
        const message = messageOf(error).replace(/[0-9a-f]{40}/g, '...');
        [registration.result, this.registeredFor] = [{ state: 'failed', message }, wanted];
        throw new Error(message);
      }
      throw error;
    } finally {
      this.statusBell.ring();
      if (registration.result !== before) this.canaryBell.ring();
    }
  }

  private async renew({ certificates, certificateLifetimeMs }: Endpoint): Promise<void> {
    await certificates.renew((bundle) => {
      const { result } = this.registration;
      if (result.state !== 'registered') return result.state === 'missing';
      const published = result.webhooks.every(
        ({ clientConfig }) => clientConfig.caBundle === Buffer.from(bundle).toString('base64'),
      );
      return published && Date.now() - result.since >= Math.min(BUNDLE_MS, certificateLifetimeMs / 10);
    }, this.signal);
  }

  private async verify(): Promise<number | undefined> {
    const { result } = this.registration;
    if (result.state === 'pending' || isOff(this.replica.state.current?.data)) return 1000;
    const bench = { ...this.replica, signal: this.signal };
    const before = this.canary;
    let outcome: typeof this.canary =
      result.state === 'registered' && result.webhooks.length > 0
        ? await canary(bench, CANARY_WAIT_MS)
        : 'NoWebhook';
    // One miss can be a replica that is restarting, or an apiserver that has yet to load the webhook.
    if (outcome === 'NotReviewed' && before !== outcome)
      outcome = await pause(1000, this.signal).then(() => canary(bench, CANARY_WAIT_MS));
    this.canary = outcome;
    this.statusBell.ring();
    return outcome === 'NotReviewed' ? 5000 : outcome === 'CollectorSilent' ? 1000 : undefined;
  }

  private async report(status: PolicyStatus): Promise<void> {
    const { replica, recovery } = this;
    const { metrics } = replica;
    const census = recovery.census();
    metrics.holds.reset();
    metrics.holds.set({ reason: 'Recovering' }, 0);
    for (const [reason, count] of census.holds) metrics.holds.set({ reason }, count);
    metrics.holdOldestAge.set(Math.max(0, Date.now() - (census.oldestHoldAt ?? Infinity)) / 1000);
    metrics.pins.set(census.pinned);

    const off = isOff(replica.state.current?.data);
    if (!this.endpoint && !off) return;
    const registered: Registered =
      this.registeredFor === this.wanted() ? this.registration.result : { state: 'pending' };
    const pinsPending = recovery.pinsPending(census);
    await status.write(replica.policyObjects(), {
      off,
      minor: this.minor(),
      registered,
      pinsPending,
      census,
      canary: off ? 'NoWebhook' : this.canary,
    });
    await pause(50, this.signal);
  }
}

export interface Leadership {
  identity: string;
  leaseMs: number;
  endpoint?: Endpoint;
}

/** Leads whenever this replica holds the Lease, until the signal aborts. */
export async function leadWhenElected(
  replica: Replica,
  { identity, leaseMs, endpoint }: Leadership,
  signal: AbortSignal,
): Promise<void> {
  const { connection, namespace, log } = replica;
  await Promise.race([replica.loaded, ended(signal)]);
  const address = { endpoint: LEASES, namespace, name: GUARD };
  await campaign(
    {
      connection,
      address,
      identity,
      durationMs: leaseMs,
      log,
      lead: (term) => new Term(replica, endpoint, term).run(),
    },
    signal,
  );
}
