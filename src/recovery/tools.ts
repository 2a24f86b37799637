import { randomUUID } from 'node:crypto';
import { missingOwner, TOOL_LABEL } from '../api/marks.js';
import type { Connection } from '../kube/connection.js';
import { hasCode, ignore, saysAbsent } from '../kube/errors.js';
import { list } from '../kube/list.js';
import type { KubeObject, ObjectMeta, OwnerReference } from '../kube/objects.js';
import { CONFIG_MAPS, pathOf } from '../kube/paths.js';
import { backoff, pause } from '../kube/time.js';

/** The guard's levers on the GC: short-lived ConfigMaps whose references make it do, or show, something. */

/** The GC remembers 500 absent owners. */
const FLUSH_REFERENCES = 512;
const FLUSH_MS = 600_000;
export const SEEN_ANNOTATION = 'gcguard.io/seen';

export interface Workbench {
  connection: Connection;
  namespace: string;
  signal: AbortSignal;
}

const inUse = new Set<string>();

/** Creates the ConfigMap, waits until the GC deletes it or `done` is true of it, and always removes it. */
async function use(
  { connection, namespace, signal }: Workbench,
  tool: 'flush' | 'probe' | 'canary',
  ownerReferences: OwnerReference[],
  timeoutMs: number,
  done: (metadata: ObjectMeta) => boolean = () => false,
): Promise<ObjectMeta | 'deleted' | 'untouched'> {
  const name = `gc-guard-${tool}-${randomUUID().slice(0, 13)}`;
  const path = pathOf(CONFIG_MAPS, namespace, name);
  inUse.add(name);
  try {
    const metadata = { name, labels: { [TOOL_LABEL]: tool }, ownerReferences };
    await connection.create(pathOf(CONFIG_MAPS, namespace), { metadata }, { signal });
    for (let polls = 1, until = Date.now() + timeoutMs; Date.now() < until; polls++) {
      await pause(backoff(polls, 20, 1000), signal);
      signal.throwIfAborted();
      try {
        const current = await connection.get<KubeObject>(path, { signal });
        if (done(current.metadata)) return current.metadata;
      } catch (error) {
        if (hasCode(error, 404) && saysAbsent(error.status, CONFIG_MAPS, name)) return 'deleted';
      }
    }
    return 'untouched';
  } finally {
    // What cannot be removed now is left to `removeLeftovers`.
    await connection.delete(path, undefined, { deadlineMs: 3000 }).catch(() => undefined);
    inUse.delete(name);
  }
}

/** Pushes everything else out of the GC's cache of absent owners. */
export async function flush(bench: Workbench): Promise<void> {
  const references = Array.from({ length: FLUSH_REFERENCES }, () => missingOwner(randomUUID(), true));
  if ((await use(bench, 'flush', references, FLUSH_MS)) !== 'deleted') {
    throw new Error(
      'the garbage collector did not work through a flush: is kube-controller-manager running?',
    );
  }
}

/**
 * Asks the GC which of these owners it believes in. It strips the references to the others, along with one that
 * really dangles, or deletes the probe if it believes in none. `undefined` when it does not answer in time.
 */
export async function probe(
  bench: Workbench,
  owners: readonly OwnerReference[],
  timeoutMs: number,
): Promise<Set<string> | undefined> {
  const missing = missingOwner(randomUUID(), true);
  const references = [
    ...owners.map(({ apiVersion, kind, name, uid }) => ({ apiVersion, kind, name, uid })),
    missing,
  ];
  const result = await use(bench, 'probe', references, timeoutMs, ({ ownerReferences = [] }) =>
    ownerReferences.every(({ uid }) => uid !== missing.uid),
  );
  if (result === 'untouched') return undefined;
  return new Set(result === 'deleted' ? [] : result.ownerReferences?.map(({ uid }) => uid));
}

export type CanaryResult = 'Reviewed' | 'NotReviewed' | 'CollectorSilent';

export const CANARY_MESSAGES: Record<CanaryResult, string> = {
  Reviewed: "The garbage collector's deletion of a canary reached the guard.",
  NotReviewed:
    "The garbage collector deleted a canary without the guard's review. Check that the webhook is registered, that the apiserver can reach its port, and that kube-controller-manager runs under its usual identity.",
  CollectorSilent:
    'Nothing tried to delete a canary. Check that kube-controller-manager and its garbage collector are running.',
};

/** Gives the GC an object to delete. The replica that reviews the deletion refuses it and marks the canary as seen. */
export async function canary(bench: Workbench, timeoutMs: number): Promise<CanaryResult> {
  // A built-in kind, because the GC takes up to half a minute to learn a new one.
  const owner = {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    name: 'gc-guard-canary',
    uid: randomUUID(),
  };
  const result = await use(
    bench,
    'canary',
    [owner],
    timeoutMs,
    ({ annotations }) => !!annotations?.[SEEN_ANNOTATION],
  );
  if (result === 'untouched') return 'CollectorSilent';
  return result === 'deleted' ? 'NotReviewed' : 'Reviewed';
}

/** A canary this young may belong to a running `gc-guard canary`. */
export const CANARY_LIFE_MS = 60_000;

/** Removes the tools of a process that crashed. */
export async function removeLeftovers({ connection, signal }: Workbench): Promise<void> {
  const tools = await list(connection, pathOf(CONFIG_MAPS), {
    labelSelector: `${TOOL_LABEL} in (flush,probe,canary)`,
    metadataOnly: true,
    signal,
  });
  for (const { metadata } of tools) {
    const { name, namespace, uid, labels, annotations, creationTimestamp = '' } = metadata;
    const young =
      Date.now() - Date.parse(creationTimestamp) < (annotations?.[SEEN_ANNOTATION] ? 5000 : CANARY_LIFE_MS);
    if (inUse.has(name) || !name.startsWith('gc-guard-') || (labels?.[TOOL_LABEL] === 'canary' && young))
      continue;
    await connection
      .delete(pathOf(CONFIG_MAPS, namespace, name), { preconditions: { uid } }, { signal })
      .catch(ignore(404, 409));
  }
}
