import { messageOf } from '../kube/errors.js';
import { pause } from '../kube/time.js';

/** Thrown by a check to end a wait at once, when what it waits for can no longer happen. */
export class Hopeless extends Error {}

export interface Patience {
  /** Default 60 s. */
  timeoutMs?: number;
  /** Default 100 ms. */
  everyMs?: number;
}

/** Resolves with the first truthy result of `check`. An error counts as "not yet" and is quoted on a timeout. */
export async function waitFor<T>(
  what: string,
  check: () => T | Promise<T>,
  { timeoutMs = 60_000, everyMs = 100 }: Patience = {},
): Promise<Exclude<T, false | null | undefined>> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    let cause = '';
    try {
      const result = await check();
      if (result) return result as Exclude<T, false | null | undefined>;
    } catch (error) {
      if (error instanceof Hopeless) throw error;
      cause = `: ${messageOf(error)}`;
    }
    if (Date.now() > deadline) throw new Error(`waited ${timeoutMs / 1000} s for ${what}${cause}`);
    await pause(everyMs);
  }
}
