import { setMaxListeners } from 'node:events';

/**
 * A lifetime that ends with its parent, or earlier. Unlike `AbortSignal.any`, which leaks on Node 20 when a parent
 * is long-lived, it lets go of the parent when it ends.
 */
export function within(parent?: AbortSignal): AbortController {
  const child = new AbortController();
  setMaxListeners(0, child.signal);
  if (parent?.aborted) child.abort(parent.reason);
  else if (parent) {
    const end = (): void => child.abort(parent.reason);
    parent.addEventListener('abort', end);
    child.signal.addEventListener('abort', () => parent.removeEventListener('abort', end));
  }
  return child;
}

export function ended(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener('abort', () => resolve(), { once: true });
  });
}

/** Listens until the signal aborts. */
export function listen<A extends unknown[]>(
  emitter: NodeJS.EventEmitter,
  event: string,
  signal: AbortSignal,
  listener: (...args: A) => void,
): void {
  if (signal.aborted) return;
  const untyped = listener as (...args: unknown[]) => void;
  emitter.on(event, untyped);
  signal.addEventListener('abort', () => emitter.off(event, untyped), { once: true });
}
