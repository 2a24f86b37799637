import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { durationMs } from '../api/duration.js';
import { API_VERSION, DELETES_CONFIG_MAP, RESTART_WINDOWS, shortHash } from '../api/names.js';
import { enforces, type Policy } from '../api/policy.js';
import { ORIGIN_LABEL } from '../api/window.js';
import { ignore, messageOf } from '../kube/errors.js';
import { CONFIG_MAPS, pathOf } from '../kube/paths.js';
import { upsert, type DataObject } from '../kube/singleton.js';
import type { Cluster } from '../recovery/context.js';
import { added, parseTally, recent, total, type Tally } from './tally.js';

/** Well inside the webhook's timeout, after which the deletion would go through unreviewed. */
const SHARE_MS = 1500;
/** How long a replica goes on refusing by itself after opening a window, until its watch shows it. */
const ECHO_MS = 3000;

interface Count {
  own: Tally;
  /** The other replicas' tallies, by key, as of the last write. */
  others: Map<string, Tally>;
  waiting: ((position: number) => void)[];
  writing: boolean;
  opening?: { done: Promise<boolean>; until: number };
}

/**
 * Counts deletions for `maxDeletes`. Before it answers, a replica writes its own count to a shared ConfigMap and
 * reads the others' from the reply. The apiserver orders those writes, so together they never allow more than the
 * limit. While that write fails, each replica counts alone.
 */
export class Breaker {
  private readonly replica = randomBytes(4).toString('hex');
  private readonly counts = new Map<string, Count>();
  /** Deleting one Pod can bring three reviews. */
  private readonly admitted = new LRUCache<string, true>({ max: 2000, ttl: 30_000 });
  private resetting?: Promise<unknown>;

  constructor(private readonly cluster: Cluster) {}

  /**
   * Ending an identity's window starts its count afresh. Not earlier: a replica that has yet to see the window must
   * still find the count over the limit.
   */
  reset(user: string): void {
    const ofUser = (key: string): boolean => key.startsWith(`${shortHash(user)}.`);
    for (const key of this.counts.keys()) if (ofUser(key)) this.counts.delete(key);
    this.resetting = this.share({}).then(async (shared) => {
      const keys = Object.keys(shared?.data ?? {}).filter(ofUser);
      if (keys.length > 0) await this.share(Object.fromEntries(keys.map((key) => [key, null])));
    });
  }

  /** Counts one deletion. Resolves with the reason if it is one too many. */
  async admit(policy: Policy, user: string, uid: string): Promise<string | undefined> {
    const limit = policy.spec.controllers?.find((controller) => controller.user === user)?.maxDeletes;
    const key = `${shortHash(user)}.${shortHash(policy.name)}`;
    if (!limit || this.admitted.has(key + uid)) return undefined;
    const count: Count = this.counts.get(key) ?? { own: [], others: new Map(), waiting: [], writing: false };
    this.counts.set(key, count);

    const name = `breaker-${shortHash(user)}`;
    const reason = `${user} went over ${limit.count} deletions in ${limit.per}, the limit in policy ${policy.name}`;
    if (Date.now() >= (count.opening?.until ?? 0)) {
      const position = await new Promise<number>((resolve) => {
        count.waiting.push(resolve);
        if (!count.writing) void this.publish(key, count, durationMs(limit.per));
      });
      if (position <= limit.count) return void this.admitted.set(key + uid, true);
      if (!enforces(policy)) return reason;
      if (Date.now() >= (count.opening?.until ?? 0))
        count.opening = { done: this.open(name, user, reason), until: Date.now() + ECHO_MS };
    }
    return (await count.opening?.done) ? `window ${name} (Breaker) is open: ${reason}` : reason;
  }

  /** One write counts all the deletions that arrived during the last one. */
  private async publish(key: string, count: Count, periodMs: number): Promise<void> {
    count.writing = true;
    await this.resetting;
    const ownKey = `${key}.${this.replica}`;
    while (count.waiting.length > 0) {
      const batch = count.waiting.splice(0);
      const now = Date.now();
      count.own = added(count.own, batch.length, periodMs, now);
      const expired = [...count.others].filter(([, tally]) => recent(tally, periodMs, now).length === 0);
      const shared = await this.share({
        ...Object.fromEntries(expired.map(([name]) => [name, null])),
        [ownKey]: JSON.stringify(count.own),
      });
      if (shared) {
        const others = Object.entries(shared.data ?? {}).filter(
          ([name]) => name.startsWith(`${key}.`) && name !== ownKey,
        );
        count.others = new Map(others.map(([name, text]) => [name, parseTally(text)]));
      }
      const before =
        total(recent([count.own, ...count.others.values()].flat(), periodMs, now)) - batch.length;
      batch.forEach((resolve, index) => resolve(before + index + 1));
    }
    count.writing = false;
  }

  private async share(data: Record<string, string | null>): Promise<DataObject | undefined> {
    const { connection, namespace, log } = this.cluster;
    const address = { endpoint: CONFIG_MAPS, namespace, name: DELETES_CONFIG_MAP };
    try {
      return await upsert<DataObject>(connection, address, { data }, { deadlineMs: SHARE_MS });
    } catch (error) {
      log.warn('cannot share the count of deletions', { error: messageOf(error) });
      return undefined;
    }
  }

  private async open(name: string, user: string, reason: string): Promise<boolean> {
    const { connection, log } = this.cluster;
    const metadata = { name, labels: { [ORIGIN_LABEL]: 'breaker' } };
    const body = { apiVersion: API_VERSION, kind: 'RestartWindow', metadata, spec: { user, reason } };
    try {
      await connection.create(pathOf(RESTART_WINDOWS), body, { deadlineMs: SHARE_MS }).catch(ignore(409));
      return true;
    } catch (error) {
      log.error("cannot open a breaker's window", { user, error: messageOf(error) });
      return false;
    }
  }
}
