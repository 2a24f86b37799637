const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
export const DURATION = /^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$/;

/** Parses a duration as Kubernetes writes them: `30s`, `1h30m`. */
export function durationMs(text: string): number {
  if (!DURATION.test(text))
    throw new Error(`${JSON.stringify(text)} is not a duration such as 30s, 10m or 1h30m`);
  let total = 0;
  for (const [, amount, unit = ''] of text.matchAll(/([\d.]+)(ms|s|m|h)/g))
    total += Number(amount) * (UNIT_MS[unit] ?? 0);
  return total;
}
