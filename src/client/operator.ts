import upstream, { ResourceEventType, ResourceMetaImpl, type ResourceEvent } from '@dot-i/k8s-operator';
// eslint-disable-next-line @typescript-eslint/no-require-imports -- a plain import's type differs by the user's module setting
import type Upstream = require('@dot-i/k8s-operator');
import { messageOf } from '../kube/errors.js';
import { within } from '../kube/lifetime.js';
import type { KubeObject } from '../kube/objects.js';
import { apiVersionOf } from '../kube/paths.js';
import type { Verdict } from '../owners/verdict.js';
import { confirmAbsent } from './absent.js';
import { nameKey } from './history.js';
import { checkKind } from './kind.js';
import { waitUntilServed } from './served.js';
import { waitUntilStable, type Stability, type StableOptions } from './stable.js';
import type { CallOptions, Kind, Reference, ServedKind, WaitOptions } from './types.js';
import { watch, type WatchEvent } from './watch.js';

export { ResourceEventType, ResourceMetaImpl };
export type { OperatorLogger, ResourceEvent, ResourceMeta } from '@dot-i/k8s-operator';

/** The plain Operator repeats every object when the apiserver ends its watch, after 30 to 60 minutes. */
const REPEAT_MS = 30 * 60_000;

// The package is CommonJS, so Node hands over all its exports as the default.
const Base: typeof Upstream.default = upstream.default;

/** The `Operator` of `@dot-i/k8s-operator`, with watches that survive the apiserver. */
export default abstract class Operator extends Base {
  // Private names, so that none collides with a member of an existing operator.
  #lifetime: AbortController = within();
  #handled: Promise<void> = Promise.resolve();

  override async start(): Promise<void> {
    if (this.#lifetime.signal.aborted) this.#lifetime = within();
    await super.start();
  }

  /** Ends the watches and the calls below. Events that are already queued are still handled. */
  override stop(): void {
    this.#lifetime.abort();
    super.stop();
  }

  /** Whether an object exists. Act on its absence only when the verdict is `Gone`. */
  protected confirmAbsent(reference: Reference, options: CallOptions = {}): Promise<Verdict> {
    return this.#untilStopped(options, (bound) => confirmAbsent(this.kubeConfig, reference, bound));
  }

  /** Waits until a kind can be listed. */
  protected waitUntilServed(kind: Kind, options: WaitOptions = {}): Promise<ServedKind> {
    return this.#untilStopped(options, (bound) => waitUntilServed(this.kubeConfig, kind, bound));
  }

  /** Waits until the API's "not found" can be trusted. */
  protected waitUntilStable(options: StableOptions = {}): Promise<Stability> {
    return this.#untilStopped(options, (bound) => waitUntilStable(this.kubeConfig, bound));
  }

  /** Starts a watch that no failure ends. A deletion that it missed is delivered once it is confirmed. */
  // eslint-disable-next-line @typescript-eslint/require-await -- bad input must reject, as in the base class
  protected override async watchResource(
    group: string,
    version: string,
    plural: string,
    onEvent: (event: ResourceEvent) => Promise<void>,
    namespace?: string,
  ): Promise<void> {
    const kind = { apiVersion: apiVersionOf({ group, version }), resource: plural, namespace };
    checkKind(kind);
    const id = `${plural}.${kind.apiVersion}`;
    // The status and finalizer helpers find their URLs in this private table.
    const paths = this['resourcePathBuilders'] as Record<string, (meta: Upstream.ResourceMeta) => string>;
    paths[id] = (meta) => this.getCustomResourceApiUri(group, version, plural, meta.namespace);

    const handle = (type: ResourceEventType, object: KubeObject): Promise<void> => {
      const typed = object as ResourceEvent['object'];
      return onEvent({ type, object: typed, meta: ResourceMetaImpl.createWithPlural(plural, typed) });
    };
    this.#deliver(id, watch(this.kubeConfig, kind, { signal: this.#lifetime.signal }), handle).catch(
      (error: unknown) => this.logger.error(`watch on resource ${id} ended: ${messageOf(error)}`),
    );
    this.logger.info(`watching resource ${id}`);
  }

  /**
   * The plain Operator gets over a handler that failed in an outage by exiting and seeing every object again.
   * So after a break each object is repeated as Added, and each deletion whose handler threw is repeated too.
   */
  async #deliver(
    id: string,
    events: AsyncIterable<WatchEvent>,
    handle: (type: ResourceEventType, object: KubeObject) => Promise<void>,
  ): Promise<void> {
    const present = new Map<string, KubeObject>();
    const failedDeletions = new Map<string, KubeObject>();
    let owed = new Set<string>();

    const run = async (type: ResourceEventType, object: KubeObject): Promise<void> => {
      const key = nameKey(object.metadata);
      failedDeletions.delete(key);
      try {
        // The finalizer helper changes the object, and a repeat must show what the server has.
        await handle(type, structuredClone(object));
      } catch (error) {
        if (type === ResourceEventType.Deleted) failedDeletions.set(key, object);
        this.logger.error(`handling ${type} of ${id} ${key} failed: ${messageOf(error)}`);
      }
    };
    const repeat = (keys: Iterable<string>): void => {
      this.#enqueue(async () => {
        for (const object of [...failedDeletions.values()]) await run(ResourceEventType.Deleted, object);
      });
      for (const key of keys) {
        const object = present.get(key);
        if (object) this.#enqueue(() => run(ResourceEventType.Added, object));
      }
    };

    const timer = setInterval(() => repeat(present.keys()), REPEAT_MS);
    try {
      for await (const event of events) {
        if (event.type === 'broken') {
          this.logger.warn(`watch on resource ${id} failed and will be retried: ${messageOf(event.error)}`);
          owed = new Set(present.keys());
        } else if (event.type === 'synced') {
          for (const { metadata } of event.missing) present.delete(nameKey(metadata));
          repeat(owed);
          owed = new Set();
        } else if (event.type === 'unconfirmed') {
          const key = nameKey(event.object.metadata);
          this.logger.warn(`${id} ${key} is missing but not known to be deleted: ${event.verdict.message}`);
        } else {
          const { type, object } = event;
          const key = nameKey(object.metadata);
          owed.delete(key);
          if (type === 'deleted') present.delete(key);
          else present.set(key, object);
          this.#enqueue(() => run(type.toUpperCase() as ResourceEventType, object));
        }
      }
    } finally {
      clearInterval(timer);
    }
  }

  /** One handler at a time, across all watches. */
  #enqueue(task: () => Promise<void>): void {
    this.#handled = this.#handled.then(task);
  }

  async #untilStopped<O extends CallOptions, T>(options: O, work: (options: O) => Promise<T>): Promise<T> {
    const lifetime = within(this.#lifetime.signal);
    const caller = within(options.signal);
    const end = (): void => lifetime.abort(caller.signal.reason);
    if (caller.signal.aborted) end();
    else caller.signal.addEventListener('abort', end);
    try {
      return await work({ ...options, signal: lifetime.signal });
    } finally {
      caller.abort();
    }
  }
}
