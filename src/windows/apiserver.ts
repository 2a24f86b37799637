import type { Connection } from '../kube/connection.js';
import { serverMinor } from '../kube/discovery.js';
import { messageOf, TransportError } from '../kube/errors.js';
import { backoff, Bell, pause } from '../kube/time.js';
import type { Change } from '../kube/watch.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Signal, Signals } from './detected.js';

const HEALTHY_POLL_MS = 1500;
const READYZ_MS = 5000;
/** `/metrics/slis` is a few kilobytes and gives the start time from 1.29. `/metrics` can be over a megabyte. */
const SLIS_MINOR = 29;
const SLIS_POLL_MS = 5000;
const METRICS_POLL_MS = 30_000;
const VERSION_POLL_MS = 30_000;
/** During an upgrade, requests reach old and new apiservers. The oldest one seen this recently counts. */
const VERSION_MEMORY_MS = 600_000;

/** Watches the apiserver itself: readiness, lost connections, restarts, 401s and its version. */
export class ApiserverMonitor {
  private readonly bell = new Bell();
  private readonly startedAt = Date.now();
  private readonly startTimes = new Set<number>();
  private readonly versions = new Map<number, number>();

  constructor(
    private readonly connection: Connection,
    private readonly signals: Signals,
    private readonly metrics: Metrics,
    private readonly log: Log,
  ) {}

  /** The oldest minor version among the apiservers, once one has answered. */
  get minor(): number | undefined {
    return this.versions.size > 0 ? Math.min(...this.versions.keys()) : undefined;
  }

  start(signal: AbortSignal, versionChanged: () => void): void {
    this.connection.on('rewatch', (cause) => this.metrics.watchRestarts.inc({ cause }));
    const told = new Set<string>();
    this.connection.on('forbidden', (error) => {
      if (!told.has(error)) this.log.warn('the guard may not watch a resource', { error });
      told.add(error);
    });
    this.connection.on('unauthorized', (cause) => {
      this.metrics.unauthorized.inc({ cause });
      if (cause === 'credentials') {
        return this.log.error(
          "the apiserver refuses the guard's credentials, on a new connection too: check its token",
        );
      }
      this.signals.pulse({
        cause: 'Unauthorized',
        source: 'redial',
        detail: 'a connection that had worked answered 401',
      });
    });
    void this.pollReadiness(signal);
    void this.pollIdentity(signal, versionChanged);
  }

  /** For watches that kube-apiserver serves itself. They are cut within milliseconds of its death. */
  readonly observe = (change: Change<unknown>): void => {
    if (change.type !== 'broken') return;
    this.log.warn('a watch is broken', { cause: change.cause, error: messageOf(change.error) });
    if (change.cause !== 'connection' && change.cause !== 'silence') return;
    this.signals.pulse({
      cause: 'ConnectionLost',
      source: 'watch',
      detail: 'a connection to the apiserver was lost',
    });
    this.bell.ring();
  };

  private async readiness(signal: AbortSignal): Promise<Signal | undefined> {
    const source = 'readyz';
    try {
      const { code } = await this.connection.send({
        path: '/readyz',
        accept: '*/*',
        socket: 'reserved',
        deadlineMs: READYZ_MS,
        signal,
      });
      // 403 and 429 come from a server that is up. Before RBAC has loaded, a starting one says 403 too,
      // but the lost connection has opened the window by then.
      if (code === 200 || code === 403 || code === 429) return undefined;
      const cause = code === 401 ? 'Unauthorized' : 'ApiserverNotReady';
      return { cause, source, detail: `/readyz answered ${code}` };
    } catch (error) {
      // Watches would take minutes to notice that their sockets lead nowhere.
      if (error instanceof TransportError && error.timedOut) this.connection.redial();
      return { cause: 'ConnectionLost', source, detail: messageOf(error) };
    }
  }

  private async pollReadiness(signal: AbortSignal): Promise<void> {
    let raised: Signal | undefined;
    for (let failures = 0; !signal.aborted;) {
      const problem = await this.readiness(signal);
      if (signal.aborted) return;
      if (problem) this.signals.raise(problem);
      if (raised && raised.cause !== problem?.cause) this.signals.clear(raised);
      raised = problem;
      this.metrics.apiserverUp.set(problem ? 0 : 1);
      failures = problem ? failures + 1 : 0;
      if (problem)
        await pause(backoff(failures, 200, problem.cause === 'Unauthorized' ? 10_000 : 1000), signal);
      else await this.bell.wait(HEALTHY_POLL_MS, signal);
    }
  }

  private async pollIdentity(signal: AbortSignal, versionChanged: () => void): Promise<void> {
    for (let versionAt = 0; !signal.aborted;) {
      const slis = (): boolean => (this.minor ?? 0) >= SLIS_MINOR;
      try {
        if (Date.now() - versionAt >= VERSION_POLL_MS) {
          const before = this.minor;
          this.noteVersion(await serverMinor(this.connection));
          versionAt = Date.now();
          if (this.minor !== before) versionChanged();
        }
        await this.readStartTime(slis() ? '/metrics/slis' : '/metrics', signal);
      } catch (error) {
        this.log.debug('cannot identify the apiserver', { error: messageOf(error) });
      }
      await pause(this.minor === undefined ? 1000 : slis() ? SLIS_POLL_MS : METRICS_POLL_MS, signal);
    }
  }

  private noteVersion(minor: number): void {
    this.versions.set(minor, Date.now());
    for (const [old, seenAt] of this.versions)
      if (Date.now() - seenAt > VERSION_MEMORY_MS) this.versions.delete(old);
  }

  private async readStartTime(path: string, signal: AbortSignal): Promise<void> {
    const { text, date } = await this.connection.send({
      path,
      accept: 'text/plain',
      socket: 'fresh',
      deadlineMs: 10_000,
      signal,
    });
    const started = Number(/^process_start_time_seconds (\S+)$/m.exec(text)?.[1]) * 1000;
    if (!started || this.startTimes.has(started)) return;
    this.startTimes.add(started);
    // Behind a load balancer, an unseen start time may just be another server. Its uptime, by its own clock, tells.
    // That clock and the start time are both rounded to the second.
    const uptime = Date.parse(date ?? '') - started;
    if (uptime + 1000 < Date.now() - this.startedAt) {
      this.signals.pulse({
        cause: 'ApiserverRestarted',
        source: 'start',
        detail: 'an apiserver was restarted or replaced',
      });
    }
  }
}
