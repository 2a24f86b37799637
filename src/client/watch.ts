import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import pMap from 'p-map';
import { hasCode } from '../kube/errors.js';
import { within } from '../kube/lifetime.js';
import type { KubeObject } from '../kube/objects.js';
import { backoff, Bell, repeat } from '../kube/time.js';
import { watch as follow } from '../kube/watch.js';
import type { Verdict } from '../owners/verdict.js';
import { KindHistory } from './history.js';
import { checkKind, collectionOf, locate } from './kind.js';
import { Ledger } from './ledger.js';
import { checkSettle } from './poll.js';
import { Session } from './session.js';
import type { CallOptions, Kind, KubeConfigLike } from './types.js';

/** Events that may wait for the consumer before the socket is left unread. */
const BUFFERED = 256;
const LOOKUPS = 8;
const RECHECK_MS = 30_000;

export type WatchEvent<T = KubeObject> =
  /** `deleted` is proven: the server reported it, a lookup gave `Gone`, or another object took the name. */
  | { type: 'added' | 'modified' | 'deleted'; object: T }
  /** Exists, but no longer matches the selectors. */
  | { type: 'unmatched'; object: T }
  /** Vanished without proof. It is looked up again until it is `Gone`, or back and `modified`. */
  | { type: 'unconfirmed'; object: T; verdict: Verdict }
  /** After each list, and when a broken watch resumes. `missing` has the objects that still await a verdict. */
  | { type: 'synced'; missing: T[] }
  /** The watch tries again by itself. */
  | { type: 'broken'; error: Error };

export interface WatchOptions extends CallOptions {
  labelSelector?: string;
  fieldSelector?: string;
  /** Transfer and keep only each object's metadata. */
  metadataOnly?: boolean;
  /** How long an aggregated API must be steady before its "not found" is believed. Default: 30 s. */
  settleMs?: number;
}

/**
 * Lists a kind and follows it through restarts, 410s and a retired apiserver's 401s. It starts when iterated, and
 * ends when the signal aborts or the loop is left. It throws only for bad input, such as a malformed selector.
 */
export async function* watch<T extends KubeObject = KubeObject>(
  kubeConfig: KubeConfigLike,
  wanted: Kind,
  options: WatchOptions = {},
): AsyncGenerator<WatchEvent<T>, void, undefined> {
  checkKind(wanted);
  const settleMs = checkSettle(options.settleMs);
  const { labelSelector, fieldSelector, metadataOnly } = options;
  const { apiVersion, namespace } = wanted;
  const selective = !!(labelSelector || fieldSelector);

  const session = Session.enter(kubeConfig);
  const lifetime = within(options.signal);
  const { signal } = lifetime;
  const history = new KindHistory(session.connection, { namespace, selective, settleMs });
  const ledger = new Ledger<T>(selective);
  const queue = new PassThrough({ objectMode: true, highWaterMark: BUFFERED, signal }).setMaxListeners(0);
  const bell = new Bell();
  let kind = '';
  let rechecks = 0;

  const tell = async (events: WatchEvent<T>[]): Promise<void> => {
    for (const event of events) queue.write(event);
    if (queue.writableNeedDrain) await once(queue, 'drain').catch(() => undefined);
  };
  const recheck = (): void => {
    rechecks = 0;
    bell.ring();
  };

  session.inquiry.histories.add(history);
  follow<T>(session.connection, {
    labelSelector,
    fieldSelector,
    metadataOnly,
    signal,
    path: async () => {
      const resource = await locate(session.discovery, wanted);
      kind = resource.kind;
      await history.served(resource);
      return collectionOf(resource, wanted);
    },
    // The items of a built-in list have no apiVersion or kind.
    keep: (object) => Object.assign(object, { apiVersion, kind }),
    on: async (change) => {
      history.record(change);
      await tell(ledger.change(change));
      if (change.type === 'synced' || (change.type === 'deleted' && selective)) recheck();
      // A deleted CRD never gives the list that would show its objects to be missing.
      if (change.type === 'broken' && change.cause === 'not_served' && (await history.crdDeleted())) {
        ledger.suspectAll();
        recheck();
      }
    },
  });
  void repeat(
    { signal, bell, everyMs: RECHECK_MS, onError: (error) => queue.destroy(error as Error) },
    async () => {
      const confirm = async (object: T): Promise<void> => {
        const verdict = await session.inquiry.verdict({ ...object.metadata, apiVersion, kind });
        await tell(ledger.judged(object, verdict));
      };
      await pMap(ledger.suspects(), confirm, { concurrency: LOOKUPS, signal });
      return backoff(++rechecks, 500, RECHECK_MS);
    },
  );
  // On abort, not when the consumer next asks: one that has stopped asking must not keep the process alive.
  const leave = (): void => {
    session.inquiry.histories.delete(history);
    session.leave(true);
  };
  if (signal.aborted) leave();
  else signal.addEventListener('abort', leave);

  try {
    for await (const event of queue as AsyncIterable<WatchEvent<T>>) {
      if (event.type === 'broken' && selective && hasCode(event.error, 400)) throw event.error;
      yield event;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    lifetime.abort();
  }
}
