import { durationMs } from '../api/duration.js';
import { DEFAULT_SETTLE } from '../api/policy.js';
import { backoff, pause } from '../kube/time.js';
import { call, type Session } from './session.js';
import type { KubeConfigLike, WaitOptions } from './types.js';

export const POLL_MS = 500;

export function checkSettle(settleMs: number = durationMs(DEFAULT_SETTLE)): number {
  if (Number.isFinite(settleMs) && settleMs >= 0) return settleMs;
  throw new TypeError(`settleMs must be a number of milliseconds, not ${String(settleMs)}`);
}

/**
 * Repeats `check` until it gives a result instead of a cause to wait. After an abort it rejects with an error that
 * has the name of the signal's reason (`AbortError`, `TimeoutError`) and says what was still missing.
 */
export async function poll<T extends object>(
  config: KubeConfigLike,
  { signal, onWait }: WaitOptions,
  goal: string,
  check: (session: Session) => Promise<T | string>,
): Promise<T> {
  let why = 'the apiserver has not answered';
  try {
    return await call(config, signal, async (session) => {
      for (let tries = 1; ; tries++) {
        const result = await check(session);
        signal?.throwIfAborted();
        if (typeof result !== 'string') return result;
        if (result !== why) onWait?.(result);
        why = result;
        await pause(backoff(tries, 20, POLL_MS), signal);
        signal?.throwIfAborted();
      }
    });
  } catch (error) {
    if (!signal?.aborted) throw error;
    const gaveUp = new Error(`stopped waiting for ${goal}: ${why}`, { cause: signal.reason });
    gaveUp.name = (signal.reason as Partial<Error> | null)?.name ?? 'AbortError';
    throw gaveUp;
  }
}
