import type { Connection } from './connection.js';
import type { KubeObject } from './objects.js';
import { NAMESPACES, pathOf } from './paths.js';
import { watch } from './watch.js';

export interface Namespace {
  uid: string;
  name: string;
  labels?: Record<string, string>;
  terminating: boolean;
}

export interface Namespaces {
  get(name: string | undefined): Namespace | undefined;
  synced: Promise<void>;
}

export function watchNamespaces(
  connection: Connection,
  signal: AbortSignal,
  changed: (name: string) => void,
): Namespaces {
  const byName = new Map<string | undefined, Namespace>();
  const { synced } = watch<KubeObject, Namespace>(connection, {
    path: pathOf(NAMESPACES),
    metadataOnly: true,
    timeoutSeconds: 120,
    signal,
    keep: ({ metadata: { uid, name, labels, deletionTimestamp } }) => ({
      uid,
      name,
      labels,
      terminating: !!deletionTimestamp,
    }),
    on: (change) => {
      if (!('value' in change)) return;
      const { name, uid } = change.value;
      if (change.type === 'applied') byName.set(name, change.value);
      else if (byName.get(name)?.uid === uid) byName.delete(name);
      changed(name);
    },
  });
  return { get: (name) => byName.get(name), synced };
}
