import type { Connection } from '../kube/connection.js';
import { hasCode, messageOf } from '../kube/errors.js';
import { within } from '../kube/lifetime.js';
import type { KubeObject } from '../kube/objects.js';
import { pathOf } from '../kube/paths.js';
import { watchOne, type Address } from '../kube/singleton.js';
import { Bell, pause } from '../kube/time.js';
import type { Log } from '../telemetry/log.js';

export interface Lease extends KubeObject {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

export interface Candidacy {
  connection: Connection;
  address: Address;
  identity: string;
  durationMs: number;
  log: Log;
  /** Runs for one term. Its signal aborts before another candidate can take over. */
  lead: (term: AbortSignal) => Promise<void>;
}

const microTime = (): string => new Date().toISOString().replace('Z', '000Z');

/** Stands for election until the signal aborts, then hands the Lease back. Losing it ends a term, not the process. */
export async function campaign(
  { connection, address, identity, durationMs, log, lead }: Candidacy,
  signal: AbortSignal,
): Promise<void> {
  const { endpoint, namespace, name } = address;
  const path = pathOf(endpoint, namespace, name);
  const bell = new Bell();
  const renewMs = durationMs / 5;
  const watching = watchOne<Lease>(connection, address, signal, bell.ring);

  const claim = (lease: Lease | undefined): Promise<Lease> => {
    const now = microTime();
    const spec = {
      holderIdentity: identity,
      leaseDurationSeconds: Math.ceil(durationMs / 1000),
      renewTime: now,
    };
    const taking = { acquireTime: now, leaseTransitions: (lease?.spec?.leaseTransitions ?? -1) + 1 };
    const body = {
      metadata: { name, resourceVersion: lease?.metadata.resourceVersion },
      spec: lease?.spec?.holderIdentity === identity ? spec : { ...spec, ...taking },
    };
    const options = { deadlineMs: durationMs / 3, socket: 'reserved', signal } as const;
    return lease
      ? connection.patch(path, body, options)
      : connection.create(pathOf(endpoint, namespace), body, options);
  };

  const serve = async (won: Lease, wonAt: number): Promise<void> => {
    const term = within(signal);
    // Counted from before the write, and a third short of the duration that others wait.
    const expireAfter = (sentAt: number): NodeJS.Timeout =>
      setTimeout(() => term.abort(), sentAt + (durationMs * 2) / 3 - Date.now());
    let expiry = expireAfter(wonAt);
    log.info('leading', { identity });
    const work = lead(term.signal)
      .catch((error: unknown) => log.error('the leader failed', { error: messageOf(error) }))
      .finally(() => term.abort());
    let lease: Lease | undefined = won;
    for (
      await pause(renewMs, term.signal);
      !term.signal.aborted;
      await pause(lease ? renewMs : renewMs / 4, term.signal)
    ) {
      const sentAt = Date.now();
      try {
        lease ??= await connection.get<Lease>(path, {
          deadlineMs: durationMs / 3,
          socket: 'reserved',
          signal,
        });
        if (lease.spec?.holderIdentity !== identity) break;
        lease = await claim(lease);
        clearTimeout(expiry);
        expiry = expireAfter(sentAt);
      } catch (error) {
        lease = undefined;
        if (!signal.aborted) log.warn('cannot renew the Lease', { error: messageOf(error) });
      }
    }
    clearTimeout(expiry);
    term.abort();
    await work;
    log.info('no longer leading', { identity });
    if (!signal.aborted) return;
    const { resourceVersion } = (lease ?? watching.current ?? won).metadata;
    await connection
      .patch(path, { metadata: { resourceVersion }, spec: { holderIdentity: null } }, { deadlineMs: 2000 })
      .catch(() => undefined);
  };

  await watching.synced;
  let seen = { version: '', at: 0 };
  while (!signal.aborted) {
    const lease = watching.current;
    const { holderIdentity, leaseDurationSeconds = 0, renewTime = '' } = lease?.spec ?? {};
    const version = lease?.metadata.resourceVersion ?? '';
    if (version !== seen.version) seen = { version, at: Date.now() };
    // Expiry is judged by our own clock. The holder's is believed only when it is a whole minute further behind.
    const lastSign = Math.min(seen.at, Date.parse(renewTime) + 60_000 || Infinity);
    const wait =
      holderIdentity && holderIdentity !== identity ? lastSign + leaseDurationSeconds * 1000 - Date.now() : 0;
    if (wait > 0) {
      await bell.wait(wait, signal);
      continue;
    }
    const sentAt = Date.now();
    try {
      await serve(await claim(lease), sentAt);
    } catch (error) {
      if (!signal.aborted && !hasCode(error, 409))
        log.warn('cannot take the Lease', { error: messageOf(error) });
    }
    await pause(Math.min(renewMs, 1000), signal);
  }
}
