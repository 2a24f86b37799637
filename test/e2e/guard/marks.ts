import { expect } from 'vitest';
import { CONFIG_MAP, DEFAULT_POLICY, waitFor } from '../support/index.js';

export const isPinned = (object) =>
  object?.metadata.ownerReferences?.some(({ kind }) => kind === 'Pin') ?? false;
export const isHeld = (object) => object?.metadata.labels?.['gcguard.io/held'] === 'true';
export const holdOf = (object) => JSON.parse(object.metadata.annotations?.['gcguard.io/hold'] ?? 'null');

/** What must be the same after a recovery as before the fault. */
export const marksOf = (object) => {
  const { name, ownerReferences, labels, annotations, finalizers } = object?.metadata ?? {};
  return { name, ownerReferences, labels, annotations, finalizers };
};

export const current = (sandbox, objects) =>
  Promise.all(objects.map((object) => sandbox.objects.get(object)));

export const untilAll = (sandbox, objects, check) =>
  waitFor(`all of ${objects.length} objects to pass ${check.name || check}`, async () =>
    (await current(sandbox, objects)).every(check),
  );

export const untilRestored = (sandbox, objects) =>
  expect
    .poll(async () => (await current(sandbox, objects)).map(marksOf), { timeout: 120_000, interval: 300 })
    .toEqual(objects.map(marksOf));

export const tools = (sandbox) => sandbox.objects.list(CONFIG_MAP, undefined, 'gcguard.io/tool');

export async function setPolicy(sandbox, spec) {
  await sandbox.objects.patch(DEFAULT_POLICY, { spec });
  await sandbox.objects.condition(DEFAULT_POLICY, 'Ready');
}

export async function eventsIn(sandbox, namespace, reason) {
  return (await sandbox.objects.list({ apiVersion: 'v1', kind: 'Event' }, namespace)).filter(
    (event) => event.reason === reason,
  );
}

export const webhooks = async (sandbox) =>
  (await sandbox.api.get('/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/gc-guard'))
    .webhooks ?? [];
