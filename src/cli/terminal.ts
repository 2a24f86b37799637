import { createInterface } from 'node:readline';
import { styleText } from 'node:util';
import { dump } from 'js-yaml';
import type { Unchecked } from '../audit/survey.js';
import type { Format } from './inspect-flags.js';
import { printable, table, type Cell } from './text.js';

const { stdin, stdout, stderr } = process;

const TONES = [
  ['green', /^(Alive|True|Keep|in force)$/],
  ['yellow', /^(Unknown|Leaving|Wait|Leak|Open|Settling|Orphan|Detach)$/],
  ['red', /^(Gone|False|Refused|NOT in force|(Delete|Strip)(OrLeak)?)$/],
] as const;

/** Colours the words that say how things stand, on a terminal only. */
export function paint(word: string): string {
  const tone = stdout.isTTY && stdout.hasColors() && TONES.find(([, words]) => words.test(word))?.[0];
  return tone ? styleText(tone, word) : word;
}

let progressShown = false;

/** One line on stderr that each call overwrites, and the next output erases. Only a terminal gets it. */
export function progress(text: string): void {
  if (!stderr.isTTY || (!text && !progressShown)) return;
  stderr.write(`\r\x1b[K${printable(text).slice(0, (stderr.columns || 80) - 1)}`);
  progressShown = text !== '';
}

/** The lines must be printable already. */
function write(stream: NodeJS.WriteStream, lines: readonly string[]): void {
  progress('');
  if (lines.length > 0) stream.write(`${lines.join('\n')}\n`);
}

/** Says something on stderr, beside the result. */
export function note(text: string): void {
  write(stderr, [printable(text)]);
}

/** A header row and data rows. The last `wideOnly` columns show only with `-o wide`. */
export function columns(format: Format, wideOnly: number, rows: Cell[][]): string[] {
  return table(format === 'wide' ? rows : rows.map((row) => row.slice(0, row.length - wideOnly)), paint);
}

export function isData(format: Format): boolean {
  return format === 'json' || format === 'yaml';
}

/** Prints the result on stdout: `data` for programs, or `lines`, which must be printable, for people. */
export function show(format: Format, data: unknown, lines: () => string[]): void {
  if (!isData(format)) return write(stdout, lines());
  const text =
    format === 'json'
      ? JSON.stringify(data, undefined, 2)
      : dump(data, { skipInvalid: true, noRefs: true, lineWidth: -1 }).trimEnd();
  write(stdout, text.split('\n').map(printable));
}

/** Shows what is about to change. It goes to stderr when stdout is kept for data. */
export function preview(format: Format, lines: string[]): void {
  write(isData(format) ? stderr : stdout, lines);
}

export function noteUnchecked(format: Format, unchecked: readonly Unchecked[]): void {
  const limit = format === 'wide' ? Infinity : 5;
  for (const reason of new Set(unchecked.map((entry) => entry.reason))) {
    const names = unchecked.filter((entry) => entry.reason === reason).map(({ what }) => what);
    const more = names.length > limit ? ` and ${names.length - limit} more (-o wide lists them)` : '';
    note(`Unchecked (${reason}): ${names.slice(0, limit).join(', ')}${more}`);
  }
}

/** Whether to go ahead with a change. When not, it has said why. */
export async function consent(
  question: string,
  flags: { yes?: boolean; dryRun?: boolean },
): Promise<boolean> {
  let why: string;
  if (flags.dryRun) why = 'this is a dry run';
  else if (flags.yes) return true;
  else if (!stdin.isTTY) why = 'stdin is not a terminal, so there is nobody to ask; pass --yes';
  else {
    const prompt = createInterface({ input: stdin, output: stderr });
    const answer = await new Promise<string>((resolve) => {
      prompt.once('close', () => resolve('')).question(`${question} [y/N] `, resolve);
    });
    prompt.close();
    if (/^y(es)?$/i.test(answer.trim())) return true;
    why = 'the answer was not yes';
  }
  note(`Nothing was changed: ${why}.`);
  return false;
}
