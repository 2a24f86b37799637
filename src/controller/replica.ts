import { EventEmitter } from 'node:events';
import { GUARD, GUARD_POLICIES } from '../api/names.js';
import { settleMs, validPolicies, type GuardPolicy, type Policy } from '../api/policy.js';
import type { Connection } from '../kube/connection.js';
import { Discovery } from '../kube/discovery.js';
import { Events } from '../kube/events.js';
import { watchNamespaces } from '../kube/namespaces.js';
import { CONFIG_MAPS, pathOf, WEBHOOK_CONFIGURATIONS } from '../kube/paths.js';
import { watchOne, type DataObject, type Singleton } from '../kube/singleton.js';
import { watch } from '../kube/watch.js';
import { Witness } from '../owners/evidence.js';
import { Sightings } from '../owners/sightings.js';
import type { Cluster, ClusterChanges } from '../recovery/context.js';
import { HoldWriter } from '../recovery/holds.js';
import { Marker } from '../recovery/marker.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/metrics.js';
import { followAggregatedApis } from '../windows/aggregated.js';
import { ApiMonitor } from '../windows/apis.js';
import { ApiserverMonitor } from '../windows/apiserver.js';
import { WindowBoard } from '../windows/board.js';
import type { WebhookConfiguration } from './registration.js';

export interface ReplicaOptions {
  connection: Connection;
  namespace: string;
  writeQps: number;
  metrics: Metrics;
  log: Log;
}

/** What every replica runs, leader or not. */
export interface Replica extends Cluster {
  /** The invalid ones too. A new array after each change. */
  policyObjects: () => readonly GuardPolicy[];
  configuration: Singleton<WebhookConfiguration>;
  /** The oldest apiserver's minor version. */
  serverMinor: () => number;
  marker: Marker;
  holds: HoldWriter;
  /** Resolves once the policies are loaded. */
  configured: Promise<void>;
  /** Resolves once everything that a leader needs is loaded. */
  loaded: Promise<void>;
}

/** Starts the watches and monitors, which run until the signal aborts. */
export function startReplica(
  { connection, namespace, writeQps, metrics, log }: ReplicaOptions,
  signal: AbortSignal,
): Replica {
  const changes = new EventEmitter<ClusterChanges>();
  const reconfigured = (): void => void changes.emit('configuration');
  let objects: GuardPolicy[] = [];
  let policies: Policy[] = [];
  let settle = settleMs(policies);

  const discovery = new Discovery(connection);
  const sightings = new Sightings(connection, discovery);
  const windows = new WindowBoard(() => settle, metrics, log);
  const signals = windows.detected;
  const apiserver = new ApiserverMonitor(connection, signals, metrics, log);
  const apis = new ApiMonitor(signals, metrics);
  const events = new Events(connection, log, writeQps);
  signal.addEventListener('abort', () => events.stop());

  // Nothing is known about the time before the start, so it counts as a fault that has just ended.
  const starting = { cause: 'GuardStarted', source: 'start', detail: 'the guard started' } as const;
  signals.raise(starting);
  apis.on('changed', (group) => discovery.forget(group));
  followAggregatedApis({ apis, discovery, sightings, signals }, signal);

  const policyWatch = watch<GuardPolicy>(connection, {
    path: pathOf(GUARD_POLICIES),
    keep: (policy) => policy,
    signal,
    on: (change) => {
      if (change.type === 'broken') {
        if (change.cause === 'not_served' && objects.length === 0)
          log.error('the GuardPolicy CRD is not served: install the Helm chart');
        return apiserver.observe(change);
      }
      // In the middle of a list, the set of policies is neither the old one nor the new.
      if (!policyWatch.healthy) return;
      objects = [...policyWatch.items.values()];
      policies = validPolicies(objects);
      settle = settleMs(policies);
      reconfigured();
    },
  });
  const versionKnown = new Promise<void>((resolve) => {
    signal.addEventListener('abort', () => resolve());
    apiserver.start(signal, () => {
      resolve();
      reconfigured();
    });
  });
  const state = watchOne<DataObject>(
    connection,
    { endpoint: CONFIG_MAPS, namespace, name: GUARD },
    signal,
    () => changes.emit('state'),
  );
  const configuration = watchOne<WebhookConfiguration>(
    connection,
    { endpoint: WEBHOOK_CONFIGURATIONS, name: GUARD },
    signal,
    reconfigured,
  );
  const namespaces = watchNamespaces(connection, signal, (name) => changes.emit('namespace', name));
  const configured = Promise.all([policyWatch.synced, windows.start(connection, signal)]).then(
    () => undefined,
  );
  const loaded = Promise.all([
    configured,
    versionKnown,
    state.synced,
    configuration.synced,
    namespaces.synced,
    apis.start(connection, signal, apiserver.observe),
  ]);

  const witness = new Witness(connection, discovery);
  const cluster: Cluster = {
    namespace,
    connection,
    discovery,
    witness,
    sightings,
    apis,
    windows,
    namespaces,
    state,
    policies: () => policies,
    changes,
    events,
    metrics,
    log,
  };
  const marker = new Marker(cluster, writeQps);
  return {
    ...cluster,
    policyObjects: () => objects,
    configuration,
    serverMinor: () => apiserver.minor ?? 0,
    marker,
    holds: new HoldWriter(cluster, marker, signal),
    configured,
    loaded: loaded.then(() => signals.clear(starting)),
  };
}
