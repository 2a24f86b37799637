import { setImmediate } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { configMap, manifest, referenceTo, startSandbox, type Sandbox } from './support/index.js';

let sandbox: Sandbox;
let extension;
let namespace: string;

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  extension = await sandbox.addExtension();
  namespace = await sandbox.objects.namespace();
  await sandbox.kcm.start();
});

test.each(['Background', 'Foreground', 'Orphan'] as const)(
  'the real collector carries out a %s deletion across the extension server',
  async (propagation) => {
    const { objects } = sandbox;
    const name = propagation.toLowerCase();
    const owner = await objects.create(manifest(extension.gadget, namespace, name));
    const references = [referenceTo(owner, { blockOwnerDeletion: true })];
    const dependents = await objects.createAll([
      manifest(extension.gadget, namespace, `${name}-dependent`, references),
      configMap(namespace, name, references),
    ]);
    await sandbox.kcm.collecting();
    await objects.delete(owner, propagation);
    await objects.gone(owner);
    for (const dependent of dependents) {
      if (propagation !== 'Orphan') await objects.gone(dependent);
      else
        expect((await objects.get(dependent))?.metadata).toSatisfy((kept) => !kept.ownerReferences?.length);
    }
  },
);

test('the proxy forges, retires, stalls, cuts and refuses for one client only', async () => {
  const proxy = await sandbox.proxy('test');
  const client = sandbox.connect(sandbox.kubeconfigFor(proxy.url));
  const { seen } = proxy.record(/version/);
  const version = (deadlineMs?: number) => client.send({ path: '/version', deadlineMs });

  const lift = proxy.inject(/version/, { status: 404, body: '404 page not found' });
  expect(await version()).toMatchObject({ code: 404, text: '404 page not found' });
  lift();

  // undici takes a socket back only in the next turn of the event loop, and would dial a new one before.
  await setImmediate();
  proxy.retire();
  await version();
  expect(seen.map(({ code }) => code)).toEqual([404, 401, 200]);

  const thaw = proxy.freeze();
  await expect(version(200)).rejects.toThrow('no answer in time');
  const waiting = version();
  thaw();
  expect((await waiting).code).toBe(200);

  proxy.refuse();
  await expect.poll(() => version().catch(String)).toContain('ECONNREFUSED');
  await sandbox.kcm.collecting();
  await proxy.accept();
  expect((await version()).code).toBe(200);
});

test('objects outlive a compaction and kills of etcd and the apiserver', async () => {
  const kind = await sandbox.defineKind();
  const widget = await sandbox.objects.create(manifest(kind, namespace, 'kept'));
  await sandbox.etcd.compact();
  await sandbox.etcd.restart();
  await sandbox.apiserver.restart();
  await expect.poll(() => sandbox.objects.get(widget)).toEqual(widget);
});

test('a kind can be asked after during a fault, even when its discovery has expired', async () => {
  await extension.unregister();
  sandbox.objects.discovery.forget(extension.group);
  expect(await sandbox.objects.serves(extension.gadget)).toBe(false);
  await extension.register();
  expect(await sandbox.objects.serves(extension.gadget)).toBe(true);
});
