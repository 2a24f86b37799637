import { isDeepStrictEqual } from 'node:util';
import { DRAIN_KEY, drainReport, isOff, REQUEST_KEY, type DrainReport } from '../api/state.js';
import { messageOf } from '../kube/errors.js';
import { listen } from '../kube/lifetime.js';
import { upsert } from '../kube/singleton.js';
import { Bell, pause, repeat } from '../kube/time.js';
import type { Cluster } from './context.js';
import type { Recovery } from './recovery.js';

type Stage =
  | { name: 'scan' | 'check' | 'flush' | 'lift' }
  /** A scan or a flush is running, and says which stage follows it. */
  | { name: 'busy'; with: string };

/**
 * The leader's side of `gc-guard off`. Pins are given up only when no hold is blocked, and the webhook only when
 * the GC's cache is flushed and no mark is left.
 */
export function drainWhenOff(
  cluster: Cluster,
  recovery: Recovery,
  hasWebhooks: () => boolean,
  signal: AbortSignal,
): Promise<void> {
  const { connection, state, log } = cluster;
  const bell = new Bell();
  const onError = (error: unknown): void => log.warn('cannot drain', { error: messageOf(error) });
  let drain: { request: string; stage: Stage } | undefined;
  listen(cluster.changes, 'state', signal, bell.ring);
  // A new leader must not pin again what its predecessor has drained.
  recovery.pausePinning(drainReport(state.current?.data).phase === 'Drained');

  return repeat({ signal, bell, everyMs: 250, onError }, async () => {
    const data = state.current?.data;
    if (!isOff(data)) {
      drain = undefined;
      recovery.pausePinning(false);
      return 3_600_000;
    }
    const request = data?.[REQUEST_KEY] ?? '';
    const current = (drain = drain?.request === request ? drain : { request, stage: { name: 'scan' } });
    const begin = (task: string, work: Promise<void>, then: Stage): void => {
      const retry = current.stage;
      current.stage = { name: 'busy', with: task };
      // The pause lets the watches catch up with what the work announced.
      work.then(
        () => pause(500, signal).then(() => (current.stage = then)),
        (error: unknown) => {
          if (!signal.aborted) onError(error);
          return pause(1000, signal).then(() => (current.stage = retry));
        },
      );
    };

    const census = recovery.census();
    const incomplete = recovery.unseen();
    const stored = drainReport(data);
    if (current.stage.name === 'scan') begin('a scan of the cluster', recovery.scan(), { name: 'check' });
    if (current.stage.name === 'check' && !incomplete && census.blocked === 0) {
      recovery.pausePinning(true);
      // Without a webhook every guarded dependent was pinned, so the probes find all that needs a flush.
      current.stage = { name: hasWebhooks() ? 'flush' : 'lift' };
    } else if (current.stage.name === 'flush') {
      begin('the garbage collector to work through a flush', recovery.flush(), { name: 'lift' });
    }

    const { stage } = current;
    const clear = stage.name === 'lift' && !recovery.unseen() && recovery.census().marked === 0;
    if (clear && stored.phase !== 'Drained') await recovery.removeLeftovers();
    const report: DrainReport = {
      request,
      phase: clear || stored.phase === 'Drained' ? 'Drained' : 'Draining',
      marked: census.marked,
      stuck: census.stuck,
      examples: census.stuckExamples,
      waitingFor: stage.name === 'busy' ? stage.with : (incomplete ?? 'holds and pins to be lifted'),
    };
    if (!isDeepStrictEqual(report, stored)) {
      await upsert(connection, state.address, { data: { [DRAIN_KEY]: JSON.stringify(report) } }, { signal });
      await pause(250, signal);
    }
    return clear ? 5000 : undefined;
  });
}
