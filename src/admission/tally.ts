/** Deletions over a sliding period, in slices of a twentieth of it: the end of each slice and its count. */
export type Tally = [endsAt: number, count: number][];

const SLICES = 20;

/** A slice counts until all of it is older than the period, so the count errs on the high side. */
export function recent(tally: Tally, periodMs: number, now: number): Tally {
  return tally.filter(([endsAt]) => endsAt > now - periodMs);
}

export function total(tally: Tally): number {
  return tally.reduce((sum, [, count]) => sum + count, 0);
}

export function added(tally: Tally, count: number, periodMs: number, now: number): Tally {
  const live = recent(tally, periodMs, now);
  const last = live.at(-1);
  return last && last[0] >= now
    ? [...live.slice(0, -1), [last[0], last[1] + count]]
    : [...live, [now + Math.ceil(periodMs / SLICES), count]];
}

/** Anything unreadable counts as empty. */
export function parseTally(text: string | undefined): Tally {
  return [...(text ?? '').matchAll(/\[(\d+),(\d+)\]/g)].map(([, endsAt, count]) => [
    Number(endsAt),
    Number(count),
  ]);
}
