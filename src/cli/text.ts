/** Lays text out for a terminal. No I/O. */
import { groupOf, resourceName } from '../kube/paths.js';

/** Control characters, line separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Names and messages come from the cluster, and must not be able to drive the terminal or forge a line. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export type Cell = string | number | undefined;

/** Columns as kubectl sets them. `paint` may colour a cell, which does not count towards its width. */
export function table(rows: readonly Cell[][], paint: (cell: string) => string = (cell) => cell): string[] {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell ?? '')) || '-'));
  const widths: number[] = [];
  for (const row of cells)
    row.forEach((cell, index) => (widths[index] = Math.max(widths[index] ?? 0, cell.length)));
  return cells.map((row) =>
    row
      .map((cell, index) => paint(cell) + ' '.repeat((widths[index] ?? 0) - cell.length))
      .join('   ')
      .trimEnd(),
  );
}

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
  ['s', 1],
] as const;

/** The time since then, in its two largest units: `45s`, `3m20s`, `2d4h`. */
export function age(then: string | undefined, now: number = Date.now()): string | undefined {
  const seconds = Math.max(0, Math.floor((now - Date.parse(then ?? '')) / 1000));
  if (Number.isNaN(seconds)) return undefined;
  const index = UNITS.findIndex(([, size]) => seconds >= size);
  const [unit, size] = UNITS[index] ?? ['s', 1];
  const [smaller, smallerSize] = UNITS[index + 1] ?? ['', Infinity];
  const rest = Math.floor((seconds % size) / smallerSize);
  return `${Math.floor(seconds / size)}${unit}${rest > 0 ? `${rest}${smaller}` : ''}`;
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

/** `widget.example.com/blue`, which kubectl and gc-guard both take back as an argument. */
export function nameOf({
  apiVersion,
  kind,
  name,
}: {
  apiVersion: string;
  kind: string;
  name: string;
}): string {
  return `${resourceName({ group: groupOf(apiVersion), resource: kind.toLowerCase() })}/${name}`;
}
