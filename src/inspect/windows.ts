import { durationMs } from '../api/duration.js';
import { API_VERSION, RESTART_WINDOWS } from '../api/names.js';
import { ORIGIN_LABEL, windowSpec, type RestartWindow } from '../api/window.js';
import { NOT_INSTALLED } from '../audit/installation.js';
import { patiently } from '../audit/objects.js';
import type { Connection } from '../kube/connection.js';
import { hasCode, messageOf, saysAbsent } from '../kube/errors.js';
import { list } from '../kube/list.js';
import { timestamp } from '../kube/objects.js';
import { pathOf } from '../kube/paths.js';
import { pause } from '../kube/time.js';

const POLL_MS = 250;
const RFC_3339 = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/i;

export interface Declaration {
  reason?: string;
  groups?: string[];
  /** A time, or a duration from now. */
  start?: string;
  duration?: string;
}

function startOf(text: string, now: number): number {
  if (/^[\d.]+[a-z]/.test(text)) return now + durationMs(text);
  const day = text.slice(0, 10);
  // Date.parse reads 30 February as a day in March.
  if (RFC_3339.test(text) && !Number.isNaN(Date.parse(text)) && timestamp(Date.parse(day)).startsWith(day)) {
    return Date.parse(text);
  }
  throw new Error(
    `--start ${JSON.stringify(text)} is neither a delay such as 10m nor a time with its zone such as 2030-01-31T22:00:00Z`,
  );
}

export function specOf({ reason, groups, start, duration }: Declaration, now: number): RestartWindow['spec'] {
  const from = start === undefined ? undefined : startOf(start, now);
  if (duration !== undefined && (from ?? now) + durationMs(duration) <= now) {
    throw new Error('the window would be over already: check --start and --duration');
  }
  const parsed = windowSpec.safeParse({
    reason,
    groups: groups?.map((group) => (group === 'core' ? '' : group)),
    start: from === undefined ? undefined : timestamp(from),
    duration,
  });
  if (parsed.success) return parsed.data;
  throw new Error(
    parsed.error.issues[0]?.path[0] === 'reason'
      ? '--reason takes at most 1024 characters'
      : '--group takes up to 256 API groups such as example.com or core, without a version',
  );
}

function explain(error: unknown, name: string = ''): never {
  if (!hasCode(error, 404)) throw error;
  const absent = saysAbsent(error.status, RESTART_WINDOWS, name);
  throw new Error(absent ? `there is no window ${JSON.stringify(name)}` : NOT_INSTALLED);
}

/** Oldest first. */
export async function listWindows(connection: Connection): Promise<RestartWindow[]> {
  const windows = await patiently(() => list<RestartWindow>(connection, pathOf(RESTART_WINDOWS))).catch(
    explain,
  );
  const created = ({ metadata }: RestartWindow): number => Date.parse(metadata.creationTimestamp ?? '');
  return windows.sort((a, b) => created(a) - created(b));
}

export function readWindow(connection: Connection, name: string): Promise<RestartWindow> {
  return connection
    .get<RestartWindow>(pathOf(RESTART_WINDOWS, undefined, name))
    .catch((error: unknown) => explain(error, name));
}

export function openWindow(
  connection: Connection,
  name: string | undefined,
  spec: RestartWindow['spec'],
): Promise<RestartWindow> {
  const metadata = name === undefined ? { generateName: 'declared-' } : { name };
  return connection
    .create<RestartWindow>(pathOf(RESTART_WINDOWS), {
      apiVersion: API_VERSION,
      kind: 'RestartWindow',
      metadata,
      spec,
    })
    .catch((error: unknown) => {
      if (hasCode(error, 409))
        throw new Error(`window ${name} already exists: close it or choose another name`);
      return explain(error);
    });
}

/** Resolves with the window once its pins are in place, or with what is still in the way when time runs out. */
export async function awaitPins(
  connection: Connection,
  name: string,
  timeoutMs: number,
  progress: (text: string) => void,
): Promise<RestartWindow | string> {
  for (const deadline = Date.now() + timeoutMs; ; await pause(POLL_MS)) {
    let obstacle: string;
    try {
      const window = await connection.get<RestartWindow>(pathOf(RESTART_WINDOWS, undefined, name), {
        deadlineMs: 5000,
      });
      const pinned = window.status?.conditions?.find(({ type }) => type === 'Pinned');
      if (window.status?.phase === 'Closed') return 'the window has closed';
      if (pinned?.status === 'True' && pinned.observedGeneration === window.metadata.generation)
        return window;
      obstacle = pinned?.message ?? 'the guard has not seen the window; check gc-guard status';
    } catch (error) {
      if (hasCode(error, 404) && saysAbsent(error.status, RESTART_WINDOWS, name))
        return 'the window was deleted';
      // The apiserver may be restarting already.
      obstacle = messageOf(error);
    }
    if (Date.now() >= deadline) return obstacle;
    progress(`Waiting for pins: ${obstacle}`);
  }
}

export function isDeclared({ metadata }: RestartWindow): boolean {
  return metadata.labels?.[ORIGIN_LABEL] === undefined;
}

export async function closeWindow(
  connection: Connection,
  { metadata: { name, uid } }: RestartWindow,
): Promise<void> {
  await connection
    .delete(pathOf(RESTART_WINDOWS, undefined, name), { preconditions: { uid } })
    .catch((error: unknown) => explain(error, name));
}
