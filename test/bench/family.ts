import { METADATA_LIST } from '../../src/kube/connection.js';
import { CONFIG_MAPS, pathOf } from '../../src/kube/paths.js';
import { pause } from '../../src/kube/time.js';
import { configMap, manifest, referenceTo, type Kind } from '../../src/sandbox/objects.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import { PATIENT } from './bench.js';

/** Owners and the ConfigMaps that they share, in a namespace of their own. */
export async function createFamily({ objects }: Sandbox, kind: Kind, ownerCount: number, dependents: number) {
  const namespace = await objects.namespace('bench');
  const owners = await objects.createAll(
    Array.from({ length: ownerCount }, (_, i) => manifest(kind, namespace, `owner-${i}`)),
  );
  await objects.createAll(
    Array.from({ length: dependents }, (_, i) =>
      configMap(namespace, `dependent-${i}`, [referenceTo(owners[i % ownerCount])]),
    ),
  );
  return { namespace, owners };
}

/** Lists one item and reads the count of the rest: rarely while many are left, and every 10 ms at the end. */
export async function untilEmpty({ api }: Sandbox, namespace: string): Promise<void> {
  const signal = AbortSignal.timeout(PATIENT.timeoutMs!);
  for (;;) {
    const { items, metadata } = await api.get<{
      items: unknown[] | null;
      metadata: { remainingItemCount?: number };
    }>(pathOf(CONFIG_MAPS, namespace), { query: { limit: '1' }, accept: METADATA_LIST, signal });
    if (!items?.length) return;
    await pause(10 + Math.min(500, (metadata.remainingItemCount ?? 0) / 5));
  }
}
