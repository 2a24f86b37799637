import { StringDecoder } from 'node:string_decoder';
import { METADATA, type Connection } from './connection.js';
import { ApiError, hasCode, messageOf, parseStatus, TransportError } from './errors.js';
import { pages, type ListOptions } from './list.js';
import type { KubeObject, Status } from './objects.js';
import { backoff, pause } from './time.js';

/** How long past its own timeout a watch may stay open before the connection counts as dead. */
const SILENCE_GRACE_MS = 5000;
/** A watch that ends sooner than this counts as a failure for the purpose of backoff. */
const STEADY_MS = 2000;

export type BreakCause = 'connection' | 'silence' | 'unauthorized' | 'forbidden' | 'not_served' | 'error';

export type Change<V> =
  /** New or changed, or seen again in a relist. */
  | { type: 'applied'; uid: string; value: V; previous: V | undefined }
  /** The server sent DELETED. With a selector, that may only mean that the object stopped matching. */
  | { type: 'deleted'; uid: string; value: V }
  /** Not in a relist. This proves nothing: a server that lost its store gives the same. */
  | { type: 'missing'; uid: string; value: V }
  /** Still there, but `keep` no longer wants it. */
  | { type: 'dropped'; uid: string; value: V }
  /** The items are current: after a list, or when a broken watch resumes. */
  | { type: 'synced' }
  | { type: 'broken'; cause: BreakCause; error: unknown };

export interface WatchOptions<T, V> extends ListOptions {
  /** A collection. A function is asked again before each list, for resources whose versions change. */
  path: string | (() => Promise<string>);
  /** What to remember of an object; `undefined` for nothing. */
  keep: (object: T) => V | undefined;
  /** The watch waits for a returned promise. */
  on?: (change: Change<V>) => void | Promise<void>;
  /** About how long the server keeps one watch open, which bounds how long a dead one goes unnoticed. Default 60. */
  timeoutSeconds?: number;
  signal: AbortSignal;
}

export interface Watch<V> {
  /** By UID. */
  readonly items: ReadonlyMap<string, V>;
  readonly healthy: boolean;
  /** Resolves after the first list, or when the signal aborts. */
  readonly synced: Promise<void>;
  /** Resolves when the signal has aborted. Never rejects. */
  readonly done: Promise<void>;
}

type Position = { phase: 'list' } | { phase: 'watch'; path: string; resourceVersion: string };
type WireEvent<T> =
  { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T } | { type: 'ERROR'; object: Status };

function causeOf(error: unknown): BreakCause {
  if (error instanceof TransportError) return error.timedOut ? 'silence' : 'connection';
  if (hasCode(error, 401)) return 'unauthorized';
  if (hasCode(error, 403)) return 'forbidden';
  return hasCode(error, 404) ? 'not_served' : 'error';
}

class Watcher<T extends KubeObject, V> implements Watch<V> {
  readonly items = new Map<string, V>();
  healthy = false;
  private markSynced = (): void => undefined;
  readonly synced = new Promise<void>((resolve) => (this.markSynced = resolve));
  done = Promise.resolve();
  private position: Position = { phase: 'list' };

  constructor(
    private readonly connection: Connection,
    private readonly options: WatchOptions<T, V>,
  ) {}

  async run(): Promise<void> {
    const { signal, on } = this.options;
    for (let failures = 0; !signal.aborted;) {
      let cause: BreakCause | 'ended' | 'expired' = 'ended';
      let watchedFrom = Infinity;
      try {
        const position = this.position.phase === 'list' ? await this.relist() : this.position;
        this.position = position;
        await this.follow(position, () => (watchedFrom = Date.now()));
      } catch (error) {
        if (signal.aborted) break;
        cause = hasCode(error, 410) ? 'expired' : causeOf(error);
        // A cut stream is resumed, which loses no event. A server that would not even open one may come back
        // with another store, in which the position means nothing.
        const resumable = watchedFrom < Infinity && error instanceof TransportError;
        if (!resumable) this.position = { phase: 'list' };
        if (cause === 'forbidden') this.connection.emit('forbidden', messageOf(error));
        if (cause !== 'expired') {
          this.healthy = false;
          await on?.({ type: 'broken', cause, error });
        }
      }
      this.connection.emit('rewatch', cause);
      failures = Date.now() - watchedFrom >= STEADY_MS ? 0 : failures + 1;
      const refused = cause === 'unauthorized' || cause === 'forbidden';
      if (failures > 0) await pause(backoff(failures, 100, refused ? 30_000 : 5000), signal);
    }
    this.markSynced();
  }

  private async relist(): Promise<Position & { phase: 'watch' }> {
    const { path: where, on } = this.options;
    const path = typeof where === 'string' ? where : await where();
    const unseen = new Set(this.items.keys());
    let resourceVersion = '';
    for await (const page of pages<T>(this.connection, path, this.options)) {
      resourceVersion = page.resourceVersion;
      for (const object of page.items) {
        unseen.delete(object.metadata.uid);
        await this.apply(object);
      }
    }
    for (const uid of unseen) {
      const value = this.items.get(uid) as V;
      this.items.delete(uid);
      await on?.({ type: 'missing', uid, value });
    }
    await this.sync();
    return { phase: 'watch', path, resourceVersion };
  }

  private async sync(): Promise<void> {
    this.healthy = true;
    await this.options.on?.({ type: 'synced' });
    this.markSynced();
  }

  private apply(object: T): void | Promise<void> {
    const { uid } = object.metadata;
    const previous = this.items.get(uid);
    const value = this.options.keep(object);
    if (value !== undefined) {
      this.items.set(uid, value);
      return this.options.on?.({ type: 'applied', uid, value, previous });
    }
    if (previous === undefined) return;
    this.items.delete(uid);
    return this.options.on?.({ type: 'dropped', uid, value: previous });
  }

  private async handle(lines: string[], position: Position & { phase: 'watch' }): Promise<void> {
    const request = `the watch of ${position.path}`;
    for (const line of lines) {
      if (this.options.signal.aborted) return;
      let event: WireEvent<T>;
      try {
        event = JSON.parse(line) as WireEvent<T>;
      } catch {
        throw new ApiError(200, { message: 'an event is not JSON' }, request);
      }
      if (event.type === 'ERROR') throw new ApiError(event.object.code ?? 500, event.object, request);
      const { uid, resourceVersion } = event.object.metadata;
      if (event.type === 'DELETED') {
        const value = this.options.keep(event.object) ?? this.items.get(uid);
        this.items.delete(uid);
        if (value !== undefined) await this.options.on?.({ type: 'deleted', uid, value });
      } else if (event.type !== 'BOOKMARK') await this.apply(event.object);
      position.resourceVersion = resourceVersion;
    }
  }

  private async follow(position: Position & { phase: 'watch' }, opened: () => void): Promise<void> {
    const { labelSelector, fieldSelector, metadataOnly, signal, timeoutSeconds = 60 } = this.options;
    const seconds = Math.ceil(timeoutSeconds * (0.8 + 0.4 * Math.random()));
    const decoder = new StringDecoder();
    let partial = '';
    let handled = Promise.resolve();
    try {
      const { code, text } = await this.connection.send(
        {
          path: position.path,
          query: {
            watch: 'true',
            allowWatchBookmarks: 'true',
            resourceVersion: position.resourceVersion,
            timeoutSeconds: String(seconds),
            labelSelector,
            fieldSelector,
          },
          accept: metadataOnly ? METADATA : undefined,
          socket: 'reserved',
          deadlineMs: seconds * 1000 + SILENCE_GRACE_MS,
          signal,
        },
        {
          opened: () => {
            opened();
            if (!this.healthy) handled = this.sync();
          },
          write: (chunk) => {
            const lines = decoder.write(chunk).split('\n');
            lines[0] = partial + lines[0];
            partial = lines.pop() ?? '';
            if (lines.length === 0) return undefined;
            return (handled = handled.then(() => this.handle(lines.filter(Boolean), position)));
          },
        },
      );
      if (code !== 200) throw new ApiError(code, parseStatus(text), `the watch of ${position.path}`);
    } finally {
      await handled;
    }
  }
}

/**
 * Lists a collection and follows its changes until the signal aborts. No failure ends it: it backs off, and lists
 * again after a 410, whether that is the HTTP status or an ERROR event inside a 200.
 */
export function watch<T extends KubeObject = KubeObject, V = T>(
  connection: Connection,
  options: WatchOptions<T, V>,
): Watch<V> {
  const watcher = new Watcher(connection, options);
  watcher.done = watcher.run();
  return watcher;
}
