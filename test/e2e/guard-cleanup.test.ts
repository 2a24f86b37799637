import { beforeAll, describe, expect, test } from 'vitest';
import { cascades, defineKinds, playAll } from './guard/cascades.js';
import { isPinned, setPolicy, tools, untilAll } from './guard/marks.js';
import { CONFIG_MAP, configMap, manifest, referenceTo, startSandbox } from './support/index.js';

let sandbox, kinds, release;

const template = { metadata: { labels: { app: 'a' } }, spec: { containers: [{ name: 'a', image: 'a:1' }] } };
const POD = { apiVersion: 'v1', kind: 'Pod' };
const REPLICA_SET = { apiVersion: 'apps/v1', kind: 'ReplicaSet' };
const deployment = (namespace, owners) => ({
  ...manifest({ apiVersion: 'apps/v1', kind: 'Deployment' }, namespace, 'app', owners),
  spec: { replicas: 3, selector: { matchLabels: { app: 'a' } }, template },
});
const count = async (kind, namespace) => (await sandbox.objects.list(kind, namespace)).length;

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  kinds = await defineKinds(sandbox);
  await sandbox.kcm.start({ controllers: ['deployment', 'replicaset', 'ttl-after-finished'] });
});

test('control: how each kind of deletion ends without the guard', async () => {
  expect(await playAll(cascades(sandbox, kinds))).toEqual({});
});

describe('with the guard', () => {
  beforeAll(async () => {
    release = await sandbox.protect({ policy: { settle: '1s' } });
  });

  test('the canary shows that the collector is guarded, and does not stay', async () => {
    await release.condition('CollectorVerified');
    await expect.poll(() => tools(sandbox)).toEqual([]);
  });

  test('each kind of deletion ends the same, and was reviewed', async () => {
    expect(await playAll(cascades(sandbox, kinds))).toEqual({});
    for (const reason of ['NotFound', 'Replaced', 'Foreground', 'Orphan']) {
      expect(
        await release.guard.metric('gcguard_reviews_total', { decision: 'allowed', reason }),
        reason,
      ).toBeGreaterThan(0);
    }
  });

  test('2,000 dependents of one owner cost a handful of lookups', async () => {
    const { objects } = sandbox;
    const namespace = await objects.namespace();
    const owner = await objects.create(manifest(kinds.widget, namespace, 'popular'));
    await objects.createAll(
      Array.from({ length: 2000 }, (_, i) => configMap(namespace, `d${i}`, [referenceTo(owner)])),
    );
    const lookups = release.proxy.record(/widgets\/popular/);
    const started = Date.now();
    await objects.delete(owner);
    await expect.poll(() => count(CONFIG_MAP, namespace), { interval: 1000, timeout: 120_000 }).toBe(0);
    // A verdict of Gone is kept for five seconds.
    expect(lookups.seen.length).toBeGreaterThan(0);
    expect(lookups.seen.length).toBeLessThanOrEqual(2 + (Date.now() - started) / 5000);
  });

  test('each kind of deletion ends the same under standing pins', async () => {
    await setPolicy(sandbox, { pin: 'Always' });
    expect(
      await playAll(cascades(sandbox, kinds, (dependents) => untilAll(sandbox, dependents, isPinned))),
    ).toEqual({});
  });

  test('pinned ReplicaSets and Pods still scale and roll', async () => {
    const { objects } = sandbox;
    const namespace = await objects.namespace();
    await setPolicy(sandbox, { owners: [{ group: 'apps' }], pin: 'Always' });
    const app = await objects.create({
      ...deployment(namespace),
      spec: { ...deployment(namespace).spec, strategy: { type: 'Recreate' } },
    });
    const pinnedImages = async () =>
      (await objects.list(POD, namespace)).map((pod) => isPinned(pod) && pod.spec.containers[0].image);
    await expect.poll(pinnedImages).toEqual(Array(3).fill('a:1'));
    await objects.patch(app, { spec: { replicas: 1 } });
    await expect.poll(pinnedImages).toEqual(['a:1']);
    await objects.patch(app, {
      spec: { replicas: 2, template: { spec: { containers: [{ name: 'a', image: 'a:2' }] } } },
    });
    await expect.poll(pinnedImages).toEqual(['a:2', 'a:2']);
    await expect
      .poll(async () => (await objects.list(REPLICA_SET, namespace)).map(isPinned))
      .toEqual([true, true]);
    await objects.delete(app);
    await expect
      .poll(async () => (await count(POD, namespace)) + (await count(REPLICA_SET, namespace)))
      .toBe(0);
    await setPolicy(sandbox, { owners: null, pin: null });
  });

  test("with the guard dead, people's deletes and a Deployment's cleanup go on, and guarded cleanup waits", async () => {
    const { objects } = sandbox;
    const namespace = await objects.namespace();
    const owner = await objects.create(manifest(kinds.widget, namespace, 'owner'));
    const [byHand, stripped, waiting] = await objects.createAll(
      ['by-hand', 'stripped', 'waiting'].map((name) => configMap(namespace, name, [referenceTo(owner)])),
    );
    const app = await objects.create(deployment(namespace));
    await expect.poll(() => count(POD, namespace)).toBe(3);
    await release.guard.kill();

    await objects.delete(byHand);
    await objects.patch(stripped, { metadata: { ownerReferences: null } });
    const attempts = sandbox.kcm.proxy.record(
      ({ method, path }) => method === 'DELETE' && path.endsWith('/waiting'),
    );
    await objects.delete(owner);
    await objects.delete(app);
    await expect
      .poll(async () => (await count(POD, namespace)) + (await count(REPLICA_SET, namespace)))
      .toBe(0);
    await expect.poll(() => attempts.seen.some(({ code }) => code === 500)).toBe(true);
    expect((await objects.list(CONFIG_MAP, namespace)).map(({ metadata }) => metadata.name)).toEqual([
      'stripped',
      'waiting',
    ]);

    await release.start();
    await objects.gone(waiting);
  });

  describe('and one identity for all controllers', () => {
    beforeAll(async () => {
      await sandbox.kcm.kill();
      await sandbox.kcm.start({ sharedIdentity: true });
    });

    test('the collector is guarded', async () => {
      const { objects } = sandbox;
      const namespace = await objects.namespace();
      const owner = await objects.create(manifest(kinds.widget, namespace, 'misread'));
      const lift = sandbox.kcm.proxy.inject(/widgets\/misread/, { status: 404, body: '404 page not found' });
      // A missing second owner makes the collector look at once.
      const missing = { apiVersion: 'v1', kind: 'ConfigMap', name: 'missing', uid: 'missing' };
      const dependent = await objects.create(
        configMap(namespace, 'dependent', [referenceTo(owner), missing]),
      );
      await untilAll(sandbox, [dependent], isPinned);
      lift();
      await expect
        .poll(async () => (await objects.get(dependent)).metadata.ownerReferences)
        .toEqual([referenceTo(owner)]);
    });

    test.each(['running', 'dead'])(
      'scale-downs and Job TTL cleanup are not hindered with the guard %s',
      async (state) => {
        const { objects } = sandbox;
        if (state === 'dead') await release.guard.kill();
        const namespace = await objects.namespace();
        const owner = await objects.create(manifest(kinds.widget, namespace, 'owner'));
        const app = await objects.create(deployment(namespace, [referenceTo(owner)]));
        await expect.poll(() => count(POD, namespace)).toBe(3);
        for (const pod of await objects.list(POD, namespace)) {
          await objects.patch(pod, {
            metadata: { ownerReferences: [...pod.metadata.ownerReferences, referenceTo(owner)] },
          });
        }
        await objects.patch(app, { spec: { replicas: 0 } });
        await expect.poll(() => count(POD, namespace)).toBe(0);

        const job = await objects.create({
          ...manifest({ apiVersion: 'batch/v1', kind: 'Job' }, namespace, 'job', [referenceTo(owner)]),
          spec: {
            ttlSecondsAfterFinished: 0,
            template: { spec: { ...template.spec, restartPolicy: 'Never' } },
          },
        });
        const now = new Date(Date.now() - 5000).toISOString();
        const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({
          type,
          status: 'True',
          lastTransitionTime: now,
        }));
        await sandbox.api.patch(`/apis/batch/v1/namespaces/${namespace}/jobs/job/status`, {
          status: { conditions, succeeded: 1, startTime: now, completionTime: now },
        });
        await objects.gone(job);
      },
    );
  });
});
