import { availableParallelism, cpus, release, totalmem, type } from 'node:os';

export interface Row {
  measure: string;
  figure: string;
  against?: string;
  ratio?: number;
  target?: string;
  met?: boolean;
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export function amount(value: number, unit = ''): string {
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return `${value.toLocaleString('en-US', digits)} ${unit}`.trim();
}

/** The median, and the range when there is more than one value. */
export function spread(values: number[], unit = ''): string {
  const range = values.length > 1 ? ` (${amount(Math.min(...values))}–${amount(Math.max(...values))})` : '';
  return amount(median(values), unit) + range;
}

export type Limit = { atMost: number } | { atLeast: number };

function judge(value: number, limit: Limit | undefined, unit: string): Pick<Row, 'target' | 'met'> {
  if (!limit) return {};
  return 'atMost' in limit
    ? { target: `≤ ${amount(limit.atMost)}${unit}`, met: value <= limit.atMost }
    : { target: `≥ ${amount(limit.atLeast)}${unit}`, met: value >= limit.atLeast };
}

export function absolute(measure: string, value: number, unit = '', limit?: Limit): Row {
  return { measure, figure: amount(value, unit), ...judge(value, limit, unit && ` ${unit}`) };
}

/** The values are paired by round, so the median of their ratios cancels what drifts between rounds. */
export function compared(
  measure: string,
  unit: string,
  ours: number[],
  [rival, theirs]: [string, number[]],
  limit?: Limit,
): Row {
  const ratio = median(ours.map((value, round) => value / theirs[round]));
  const against = `${rival}: ${spread(theirs, unit)}`;
  return { measure, figure: spread(ours, unit), against, ratio, ...judge(ratio, limit, 'x') };
}

export function table(rows: Row[]): string {
  const cells = rows.map(({ measure, figure, against, ratio, target, met }) => [
    measure,
    figure,
    against,
    ratio === undefined ? '' : `${amount(ratio)}x`,
    target,
    met === undefined ? '' : met ? 'met' : '**missed**',
  ]);
  return [['measure', 'gc-guard', 'against', 'ratio', 'target', 'result'], Array(6).fill('---'), ...cells]
    .map((row) => `| ${row.map((cell = '') => cell.replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n');
}

export function hardware(): string {
  const memory = Math.round(totalmem() / 2 ** 30);
  return `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, ${memory} GiB, ${type()} ${release()}, Node ${process.versions.node}`;
}
