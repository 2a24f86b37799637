/** Waits, or returns early when the signal aborts. Never rejects. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const timer = setTimeout(finish, ms);
    signal?.addEventListener('abort', finish);
  });
}

/** The wait after `failures` failures in a row: it grows by half each time, with jitter, and stays under `maxMs`. */
export function backoff(failures: number, firstMs: number, maxMs: number): number {
  return Math.min(maxMs, firstMs * 1.5 ** Math.max(0, failures - 1)) * (0.7 + 0.3 * Math.random());
}

/** Lets a loop sleep until there is news. A ring while the loop is busy ends its next sleep at once. */
export class Bell {
  private rung = false;
  private sleeper?: AbortController;

  readonly ring = (): void => {
    this.rung = true;
    this.sleeper?.abort();
  };

  async wait(maxMs: number, signal: AbortSignal): Promise<void> {
    if (!this.rung && !signal.aborted) {
      this.sleeper = new AbortController();
      signal.addEventListener('abort', this.ring);
      await pause(maxMs, this.sleeper.signal);
      signal.removeEventListener('abort', this.ring);
      this.sleeper = undefined;
    }
    this.rung = false;
  }
}

export interface Loop {
  signal: AbortSignal;
  /** The longest sleep between two passes, unless a pass returns its own. */
  everyMs: number;
  bell?: Bell;
  onError: (error: unknown) => void;
}

/** Runs `pass` until the signal aborts: at once, at each ring of the bell, on a timer, and with backoff after a failure. */
export async function repeat(
  { signal, everyMs, bell = new Bell(), onError }: Loop,
  pass: () => Promise<number | void> | number | void,
): Promise<void> {
  for (let failures = 0; !signal.aborted;) {
    try {
      const next = await pass();
      failures = 0;
      await bell.wait(next ?? everyMs, signal);
    } catch (error) {
      if (!signal.aborted) onError(error);
      await pause(backoff(++failures, 100, 5000), signal);
    }
  }
}
