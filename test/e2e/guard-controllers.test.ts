import pMap from 'p-map';
import { afterEach, beforeAll, expect, test } from 'vitest';
import { eventsIn, setPolicy } from './guard/marks.js';
import {
  CONFIG_MAP,
  configMap,
  DEFAULT_POLICY,
  manifest,
  referenceTo,
  startSandbox,
} from './support/index.js';

const USER = 'system:serviceaccount:default:pruner';
const WINDOW = { ...DEFAULT_POLICY, kind: 'RestartWindow' };
let sandbox, release, pruner, prunerConfig, widget;

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  widget = await sandbox.defineKind();
  await sandbox.kubectl(['create', 'serviceaccount', 'pruner']);
  await sandbox.kubectl([
    'create',
    'clusterrolebinding',
    'pruner',
    '--clusterrole=cluster-admin',
    '--serviceaccount=default:pruner',
  ]);
  prunerConfig = sandbox.kubeconfigFor(sandbox.apiserver.url, await sandbox.token('default', 'pruner'));
  pruner = sandbox.connect(prunerConfig);
  release = await sandbox.protect({ policy: { settle: '1s' }, replicas: 2 });
});

const breakers = () => sandbox.objects.list(WINDOW, undefined, 'gcguard.io/origin=breaker');
const calm = () =>
  expect
    .poll(async () =>
      (
        await Promise.all(
          release.guards.filter(({ pid }) => pid).map((guard) => guard.metric('gcguard_windows_open')),
        )
      ).some(Boolean),
    )
    .toBe(false);
const remove = ({ metadata: { namespace, name } }, query) =>
  pruner.send({ method: 'DELETE', path: `/api/v1/namespaces/${namespace}/configmaps/${name}`, query });
const left = async (namespace) => (await sandbox.objects.list(CONFIG_MAP, namespace)).length;

async function many(count) {
  const namespace = await sandbox.objects.namespace();
  return {
    namespace,
    items: await sandbox.objects.createAll(
      Array.from({ length: count }, (_, i) => configMap(namespace, `c${i}`)),
    ),
  };
}

async function listPruner(maxDeletes, mode = 'Enforce') {
  await setPolicy(sandbox, { mode, controllers: [{ user: USER, maxDeletes }] });
  await calm();
}

afterEach(async () => {
  for (const window of await breakers()) await sandbox.objects.delete(window);
  await release.start();
});

/** A naive controller: it deletes each ConfigMap whose Widget answers 404. Returns the replies to its deletions. */
async function prune(items) {
  const replies = [];
  for (const item of items) {
    const { namespace, name } = item.metadata;
    const { code } = await pruner.send({
      path: `/apis/${widget.group}/v1beta1/namespaces/${namespace}/widgets/${name}`,
    });
    if (code === 404) replies.push(await remove(item));
  }
  return replies;
}

async function managed() {
  const namespace = await sandbox.objects.namespace();
  const owners = await sandbox.objects.createAll(
    ['a', 'b', 'c'].map((name) => manifest(widget, namespace, name)),
  );
  return {
    namespace,
    owners,
    items: await sandbox.objects.createAll(
      owners.map((owner) => configMap(namespace, owner.metadata.name, [referenceTo(owner)])),
    ),
  };
}

test('control: a naive controller that is not listed loses its objects in a fault', async () => {
  const { namespace, items } = await managed();
  await widget.serve('v1beta1', false);
  await prune(items);
  await widget.serve('v1beta1', true);
  expect(await left(namespace)).toBe(0);
});

test('listed, it loses none, and its rightful deletions go through after the window', async () => {
  const { namespace, owners, items } = await managed();
  await listPruner();
  await setPolicy(sandbox, { settle: '1m' });
  await widget.serve('v1beta1', false);
  await sandbox.objects.delete(owners[0]);
  const replies = await prune(items);
  expect(replies.map(({ code }) => code)).toEqual([429, 429, 429]);
  expect(JSON.parse(replies[0].text).message).toMatch(
    new RegExp(`window ${widget.group}-\\w+ \\(VersionUnserved`),
  );
  expect((await remove((await many(1)).items[0])).code, 'an object that the window does not concern').toBe(
    200,
  );
  expect((await remove(items[1], { dryRun: 'All' })).code, 'a dry run').toBe(200);

  await widget.serve('v1beta1', true);
  await setPolicy(sandbox, { settle: '1s' });
  await expect.poll(async () => (await prune(items.slice(0, 1)))[0].code).toBe(200);
  expect(await prune(items.slice(1))).toEqual([]);
  expect(await left(namespace)).toBe(2);
});

test('a standard client retries the refusal by itself', async () => {
  const { namespace } = await many(1);
  await listPruner();
  const window = await sandbox.objects.create({ ...manifest(WINDOW, undefined, 'upgrade'), spec: {} });
  await expect
    .poll(async () => Promise.all(release.guards.map((guard) => guard.metric('gcguard_windows_open'))))
    .toEqual([1, 1]);
  const deleting = sandbox.kubectl([
    'delete',
    'configmap',
    'c0',
    '-n',
    namespace,
    `--kubeconfig=${prunerConfig}`,
  ]);
  await expect
    .poll(async () => (await eventsIn(sandbox, namespace, 'DeletionRefused'))[0]?.message)
    .toContain('window upgrade (Declared, cluster) is open');
  await sandbox.objects.delete(window);
  await deleting;
  expect(await left(namespace)).toBe(0);
});

test('an owner that is Unknown is a concern without any window', async () => {
  await listPruner();
  const owner = { apiVersion: 'absent.example.com/v1', kind: 'Thing', name: 'a', uid: 'a' };
  const reply = await remove(
    await sandbox.objects.create(configMap(await sandbox.objects.namespace(), 'a', [owner])),
  );
  expect(reply).toMatchObject({ code: 429, text: expect.stringContaining('is Unknown') });
});

test.each([2, 1])(
  'maxDeletes at 50 stops 1,000 deletions at 50, with %i replicas, until a person ends the window',
  async (replicas) => {
    if (replicas === 1) await release.guards[1].stop();
    const { namespace, items } = await many(1000);
    await listPruner({ count: 50, per: '10m' });
    const counted = (guard) => guard.metric('gcguard_reviews_total', { webhook: 'controllers' });
    const before = await counted(release.guards[replicas - 1]);
    await pMap(items.slice(0, 60), (item) => remove(item, { dryRun: 'All' }));
    await pMap(items, (item) => remove(item), { concurrency: 20 });

    // Deletions that were in flight when the limit was reached may be counted and still refused.
    const deleted = 1000 - (await left(namespace));
    expect(deleted).toBeLessThanOrEqual(50);
    expect(deleted).toBeGreaterThanOrEqual(30);
    expect(await counted(release.guards[replicas - 1])).toBeGreaterThan(before);
    const [window] = await breakers();
    expect(window.spec).toMatchObject({
      user: USER,
      reason: expect.stringContaining('over 50 deletions in 10m'),
    });
    for (const guard of release.guards.slice(0, replicas))
      await expect.poll(() => guard.metric('gcguard_windows_open', { cause: 'Breaker' })).toBe(1);
    await release.condition('ControlPlaneStable');
    await sandbox.objects.delete(items[998]);

    await sandbox.objects.delete(window);
    await calm();
    expect((await remove(items[999])).code).toBe(200);
    // The deletion just made must not count in the next test.
    const again = await sandbox.objects.create({
      ...manifest(WINDOW, undefined, 'again'),
      spec: { user: USER },
    });
    for (const guard of release.guards.slice(0, replicas))
      await expect.poll(() => guard.metric('gcguard_windows_open')).toBe(1);
    await sandbox.objects.delete(again);
    await calm();
  },
);

test('a deletecollection is counted per object', async () => {
  const { namespace } = await many(30);
  await sandbox.objects.create({
    ...manifest(DEFAULT_POLICY, undefined, 'few'),
    spec: { settle: '1s', controllers: [{ user: USER, maxDeletes: { count: 10, per: '10m' } }] },
  });
  await listPruner();
  expect(
    (await pruner.send({ method: 'DELETE', path: `/api/v1/namespaces/${namespace}/configmaps` })).code,
  ).toBe(429);
  expect(await left(namespace)).toBe(20);
  await sandbox.objects.delete(manifest(DEFAULT_POLICY, undefined, 'few'));
});

test('Audit mode reports both, and refuses nothing', async () => {
  const { namespace, items } = await many(12);
  await listPruner({ count: 5, per: '10m' }, 'Audit');
  for (const item of items.slice(1)) await remove(item);
  const window = await sandbox.objects.create({ ...manifest(WINDOW, undefined, 'audited'), spec: {} });
  await expect
    .poll(async () => Promise.all(release.guards.map((guard) => guard.metric('gcguard_windows_open'))))
    .toEqual([1, 1]);
  await remove(items[0]);
  await sandbox.objects.delete(window);
  expect([await left(namespace), await breakers()]).toEqual([0, []]);
  const messages = async () =>
    (await eventsIn(sandbox, namespace, 'WouldRefuse')).map(({ message }) => message).join('\n');
  await expect.poll(messages).toMatch(/went over 5 deletions/);
  await expect.poll(messages).toMatch(/window audited/);
});

test('with every replica dead, a listed controller is not blocked', async () => {
  const { items } = await many(1);
  await listPruner();
  await sandbox.objects.create({ ...manifest(WINDOW, undefined, 'forever'), spec: {} });
  for (const guard of release.guards) await guard.kill();
  expect((await remove(items[0])).code).toBe(200);
});
