import { once } from 'node:events';
import type { Server } from 'node:net';
import { hostname } from 'node:os';
import { Breaker } from '../admission/breaker.js';
import { reviewCanary } from '../admission/canary.js';
import { reviewCollector } from '../admission/collector.js';
import { createReport, type Admission } from '../admission/context.js';
import { reviewController } from '../admission/controllers.js';
import { createAdmissionServer, type Reviewer } from '../admission/server.js';
import type { Connection } from '../kube/connection.js';
import { messageOf } from '../kube/errors.js';
import { ended, within } from '../kube/lifetime.js';
import { pause, repeat } from '../kube/time.js';
import { Lookups } from '../owners/lookups.js';
import { createLog, type LogLevel } from '../telemetry/log.js';
import { collectProcessMetrics, Metrics } from '../telemetry/metrics.js';
import { Certificates, type Serving } from './certificates.js';
import { createHealthServer } from './health.js';
import { leadWhenElected } from './leader.js';
import { certificatesIn, expiresAt } from './renewal.js';
import { startReplica, type Replica } from './replica.js';
import { hostOf, type Target } from './webhooks.js';

/** For reviews in flight and holds not yet written. */
const FINISH_MS = 8000;

export interface GuardOptions {
  namespace: string;
  bind: string;
  webhookPort: number;
  metricsPort: number;
  target: Target;
  tlsSecret?: string;
  certificateLifetimeMs: number;
  leaseMs: number;
  writeQps: number;
  shutdownDelayMs: number;
  logLevel: LogLevel;
}

function answerer(replica: Replica): Reviewer['answer'] {
  const { metrics, windows, holds } = replica;
  const lookups = new Lookups(replica.witness, ({ verdict }, seconds) =>
    metrics.lookupDuration.observe({ verdict }, seconds),
  );
  const admission: Admission = { ...replica, lookups, report: createReport(replica) };
  const restraints = { windows: () => windows.active, breaker: new Breaker(replica) };
  const hold = holds.request.bind(holds);
  windows.on('closed', ({ user }) => user && restraints.breaker.reset(user));
  return ({ webhook, policy }, review) => {
    if (webhook === 'collector') return reviewCollector(admission, hold, policy, review);
    return webhook === 'controllers'
      ? reviewController(admission, restraints, policy, review)
      : reviewCanary(replica, review);
  };
}

async function listenOn(server: Server, host: string, port: number, flag: string): Promise<void> {
  try {
    await once(server.listen({ host, port, backlog: 4096 }), 'listening');
  } catch (error) {
    throw new Error(`cannot listen on --bind ${host} ${flag} ${port}: ${messageOf(error)}`);
  }
}

/** Runs one replica until `stop` aborts, then stops gracefully. Rejects only when it cannot start. */
export async function runGuard(
  connection: Connection,
  options: GuardOptions,
  stop: AbortSignal,
): Promise<void> {
  const { namespace, bind, target, certificateLifetimeMs } = options;
  const log = createLog(options.logLevel);
  const metrics = new Metrics();
  collectProcessMetrics(metrics);
  const life = within();
  const replica = startReplica(
    { connection, namespace, writeQps: options.writeQps, metrics, log },
    life.signal,
  );
  const certificates = new Certificates(connection, {
    namespace,
    host: hostOf(target, namespace),
    lifetimeMs: certificateLifetimeMs,
    externalSecret: options.tlsSecret,
  });

  let installed: Serving | undefined;
  let configured = false;
  void replica.configured.then(() => (configured = true));
  const webhook = createAdmissionServer({
    token: () => (configured ? installed?.token : undefined),
    answer: answerer(replica),
    metrics,
    log,
  });
  const health = createHealthServer(metrics, () => {
    if (stop.aborted) return 'stopping';
    return !configured
      ? 'the policies are not loaded'
      : !installed
        ? 'the certificate is not loaded'
        : undefined;
  });
  const install = (): void => {
    const { serving } = certificates;
    if (!serving || JSON.stringify(serving) === JSON.stringify(installed)) return;
    try {
      webhook.setSecureContext({ cert: serving.cert, key: serving.key, minVersion: 'TLSv1.2' });
      installed = serving;
      metrics.certificateExpiry.set(Math.min(...certificatesIn(serving.cert).map(expiresAt)) / 1000);
      replica.changes.emit('configuration');
    } catch (error) {
      log.error('the certificate in the Secret is unusable', { error: messageOf(error) });
    }
  };

  try {
    await listenOn(health, bind, options.metricsPort, '--metrics-port');
    await listenOn(webhook, bind, options.webhookPort, '--webhook-port');
    log.info('started', { server: connection.server, namespace, webhookPort: options.webhookPort });

    // The same after a restart, so that a replica that crashed takes its own Lease back at once.
    const identity = `${hostname()}_${bind}_${options.webhookPort}`;
    const loaded = certificates.start(life.signal, install);
    const endpoint = { target, certificates, certificateLifetimeMs };
    const leader = Promise.race([loaded, ended(stop)]).then(() =>
      leadWhenElected(replica, { identity, leaseMs: options.leaseMs, endpoint }, stop),
    );

    await ended(stop);
    log.info('stopping');
    // The apiserver goes on sending reviews until it has seen the Pod leave the Service.
    await Promise.all([leader, pause(options.shutdownDelayMs)]);
    const finishing = within();
    const timer = setTimeout(() => finishing.abort(), FINISH_MS);
    let open = true;
    webhook.close(() => (open = false));
    await repeat({ signal: finishing.signal, everyMs: 20, onError: () => undefined }, () => {
      webhook.closeIdleConnections();
      if (!open && !replica.holds.busy && !replica.events.busy) finishing.abort();
    });
    clearTimeout(timer);
  } finally {
    life.abort();
    for (const server of [webhook, health]) server.close().closeAllConnections();
  }
}
