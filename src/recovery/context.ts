import type { EventEmitter } from 'node:events';
import type { Policy } from '../api/policy.js';
import type { Connection } from '../kube/connection.js';
import type { Discovery } from '../kube/discovery.js';
import type { Events } from '../kube/events.js';
import type { Namespaces } from '../kube/namespaces.js';
import type { DataObject, Singleton } from '../kube/singleton.js';
import type { Witness } from '../owners/evidence.js';
import type { Sightings } from '../owners/sightings.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { ApiMonitor } from '../windows/apis.js';
import type { WindowBoard } from '../windows/board.js';

export interface ClusterChanges {
  /** A policy, the server's version or the webhook configuration. */
  configuration: [];
  state: [];
  namespace: [name: string];
}

/** One replica's view of the cluster. It lives as long as the process, through any change of leader. */
export interface Cluster {
  /** The guard's own. */
  namespace: string;
  connection: Connection;
  discovery: Discovery;
  witness: Witness;
  sightings: Sightings;
  apis: ApiMonitor;
  windows: WindowBoard;
  namespaces: Namespaces;
  state: Singleton<DataObject>;
  /** The valid ones. */
  policies: () => readonly Policy[];
  changes: EventEmitter<ClusterChanges>;
  events: Events;
  metrics: Metrics;
  log: Log;
}
