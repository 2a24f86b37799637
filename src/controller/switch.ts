import { randomUUID } from 'node:crypto';
import { Writable } from 'node:stream';
import { GUARD } from '../api/names.js';
import { DRAIN_KEY, drainReport, isOff, REQUEST_KEY, SWITCH_KEY, type DrainReport } from '../api/state.js';
import type { Connection } from '../kube/connection.js';
import { ignore } from '../kube/errors.js';
import { within } from '../kube/lifetime.js';
import { CONFIG_MAPS, LEASES, pathOf, WEBHOOK_CONFIGURATIONS } from '../kube/paths.js';
import { upsert, type DataObject } from '../kube/singleton.js';
import { pause } from '../kube/time.js';
import { createLog } from '../telemetry/log.js';
import { Metrics } from '../telemetry/metrics.js';
import { leadWhenElected } from './leader.js';
import type { WebhookConfiguration } from './registration.js';
import { startReplica } from './replica.js';

/** `gc-guard off` and `gc-guard on`. */

const ON = { [SWITCH_KEY]: null, [REQUEST_KEY]: null, [DRAIN_KEY]: null };

export async function requireInstall(connection: Connection, namespace: string): Promise<void> {
  const own = [CONFIG_MAPS, LEASES].map((endpoint) =>
    connection.get(pathOf(endpoint, namespace, GUARD)).catch(ignore(404)),
  );
  if (!(await Promise.all(own)).some(Boolean))
    throw new Error(`gc-guard is not installed in namespace ${namespace}: pass --namespace`);
}

function setSwitch(
  connection: Connection,
  namespace: string,
  data: Record<string, string | null>,
): Promise<DataObject> {
  return upsert(connection, { endpoint: CONFIG_MAPS, namespace, name: GUARD }, { data });
}

export async function switchOn(connection: Connection, namespace: string): Promise<void> {
  await requireInstall(connection, namespace);
  await setSwitch(connection, namespace, ON);
}

function refusal({ stuck, examples = [] }: Partial<DrainReport>): Error {
  const advice = 'Bring the owners\' API back, or end the holds with "gc-guard release"';
  return new Error(
    `the guard stays on, because ${stuck} holds cannot end by themselves. ${advice}. For example, ${examples[0]}`,
  );
}

export interface Drain {
  namespace: string;
  timeoutMs: number;
  progress: (line: string) => void;
}

/**
 * Asks the leader to drain, and waits. It also stands for election, so that it can drain with every replica dead.
 * Unless it succeeds, the guard is switched back on.
 */
export async function switchOff(
  connection: Connection,
  { namespace, timeoutMs, progress }: Drain,
  stop: AbortSignal,
): Promise<void> {
  await requireInstall(connection, namespace);
  const state = await connection.get<DataObject>(pathOf(CONFIG_MAPS, namespace, GUARD)).catch(ignore(404));
  // A new request would bring the webhooks back for another drain, as when the uninstall hook follows a person's `off`.
  const earlier = drainReport(state?.data);
  const drained = earlier.phase === 'Drained' ? earlier.request : undefined;
  const request = drained ?? randomUUID();
  await setSwitch(connection, namespace, { [SWITCH_KEY]: 'off', [REQUEST_KEY]: request });

  const life = within();
  const log = createLog('error', new Writable({ write: (_line, _encoding, done) => done() }));
  const replica = startReplica(
    { connection, namespace, writeQps: 200, metrics: new Metrics(), log },
    life.signal,
  );
  const leading = leadWhenElected(
    replica,
    { identity: `gc-guard-off_${randomUUID()}`, leaseMs: 15_000 },
    life.signal,
  );
  const configuration = pathOf(WEBHOOK_CONFIGURATIONS, undefined, GUARD);
  try {
    let [said, switched] = ['', false];
    for (const until = Date.now() + timeoutMs; ; await pause(100, stop)) {
      const data = replica.state.current?.data;
      if (switched && !isOff(data)) throw new Error('the guard was switched on again');
      switched ||= data?.[REQUEST_KEY] === request;
      const report = switched ? drainReport(data) : {};
      if (report.stuck) throw refusal(report);
      if (report.phase === 'Drained' && report.marked === 0) {
        const stored = await connection.get<WebhookConfiguration>(configuration).catch(ignore(404));
        if (!stored?.webhooks?.length) return;
      }
      const waiting = `waiting for ${report.waitingFor ?? 'a leader'}${report.marked ? ` (${report.marked} objects still marked)` : ''}`;
      if (waiting !== said) progress((said = waiting));
      if (stop.aborted || Date.now() > until)
        throw new Error(`${stop.aborted ? 'interrupted' : 'timed out'} while ${waiting}; the guard stays on`);
    }
  } catch (error) {
    await setSwitch(connection, namespace, ON);
    throw error;
  } finally {
    life.abort();
    await leading;
  }
}
