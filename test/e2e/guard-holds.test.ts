import { beforeAll, describe, expect, test } from 'vitest';
import { Play } from '../../src/sandbox/play.js';
import {
  current,
  eventsIn,
  holdOf,
  isHeld,
  isPinned,
  marksOf,
  setPolicy,
  tools,
  untilAll,
  untilRestored,
} from './guard/marks.js';
import { FAST } from './guard/scenarios.js';
import { configMap, manifest, referenceTo, startSandbox, waitFor } from './support/index.js';

let sandbox, release;

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
});

const twoOwners = async () => {
  const play = await Play.stage(sandbox, 'version-unserved', { count: 1 });
  const anchor = await sandbox.objects.create(configMap(play.namespace, 'anchor'));
  const references = [...play.dependents[0].metadata.ownerReferences, referenceTo(anchor)];
  const dependent = await sandbox.objects.patch(play.dependents[0], {
    metadata: { ownerReferences: references },
  });
  await play.begin();
  return { play, dependent };
};

test('control: without the guard, a false 404 strips one of two references', async () => {
  const { dependent } = await twoOwners();
  expect((await sandbox.objects.get(dependent)).metadata.ownerReferences.map(({ name }) => name)).toEqual([
    'anchor',
  ]);
});

describe('with the guard', () => {
  beforeAll(async () => {
    release = await sandbox.protect(FAST);
  });

  test('a dependent with two owners keeps both references, and its hold says why', async () => {
    const { play, dependent } = await twoOwners();
    await untilAll(sandbox, [dependent], isHeld);
    const held = await sandbox.objects.get(dependent);
    expect(held.metadata.ownerReferences).toEqual(expect.arrayContaining(dependent.metadata.ownerReferences));
    expect(holdOf(held)).toEqual({
      owner: `${play.setting.referenceVersion}/Widget/owner-0`,
      verdict: 'Alive',
      reason: 'VersionUnserved',
      since: expect.any(String),
    });
    await expect.poll(() => release.guard.metric('gcguard_holds', { reason: 'VersionUnserved' })).toBe(1);
    expect(await release.guard.metric('gcguard_deletions_prevented_total')).toBeGreaterThan(0);

    await play.end();
    await untilRestored(sandbox, [dependent]);
    for (const reason of ['Held', 'HoldLifted'])
      await expect.poll(async () => (await eventsIn(sandbox, play.namespace, reason)).length).toBe(1);
  });

  test('a Deployment is held without an annotation, and a Role by its pin alone', async () => {
    const pod = { metadata: { labels: { a: 'a' } }, spec: { containers: [{ name: 'a', image: 'a' }] } };
    const dependent = (namespace, name, reference) =>
      name.endsWith('0')
        ? {
            ...manifest({ apiVersion: 'apps/v1', kind: 'Deployment' }, namespace, name, [reference]),
            spec: { selector: { matchLabels: { a: 'a' } }, template: pod },
          }
        : {
            ...manifest({ apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role' }, namespace, name, [
              reference,
            ]),
            rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['create'] }],
          };
    const play = await Play.stage(sandbox, 'version-unserved', { count: 2, dependent });
    await play.begin();
    await untilAll(sandbox, play.dependents, isPinned);
    const [deployment, role] = await current(sandbox, play.dependents);
    expect([isHeld(deployment), holdOf(deployment), isHeld(role)]).toEqual([true, null, false]);
    await play.end();
    await untilRestored(sandbox, play.dependents);
    expect((await sandbox.objects.get(deployment)).metadata.generation).toBe(1);
  });

  describe.each(['a hold', 'a standing pin'])('an owner really deleted under %s', (protection) => {
    let play;
    beforeAll(async () => {
      await setPolicy(sandbox, { pin: protection === 'a hold' ? null : 'Always' });
      play = await Play.stage(sandbox, 'version-unserved', { count: 3 });
      if (protection !== 'a hold') await untilAll(sandbox, play.dependents, isPinned);
      const retries = sandbox.kcm.proxy.record(
        ({ method, path }) => method === 'GET' && path.includes(`${play.namespace}/configmaps/dependent-0`),
      );
      await play.begin();
      await untilAll(sandbox, play.dependents, isPinned);
      // The collector's retries are now more than 2 s apart.
      await waitFor('the collector to back off', () => retries.seen.length > 11);
      return async () => {
        await play.end();
        await setPolicy(sandbox, { pin: null });
      };
    });

    test.each(['Background', 'Foreground', 'Orphan'].map((propagation, index) => [propagation, index]))(
      '%s ends as usual within 2 s',
      async (propagation, index) => {
        const [owner, dependent] = [play.owners[index], play.dependents[index]];
        await sandbox.objects.delete(owner, propagation);
        const end = async () => (await current(sandbox, [owner, dependent])).map(marksOf);
        await expect
          .poll(end, { timeout: 2000, interval: 20 })
          .toEqual([{}, propagation === 'Orphan' ? { name: dependent.metadata.name } : {}]);
        await sandbox.kcm.collecting();
        expect(!!(await sandbox.objects.get(dependent))).toBe(propagation === 'Orphan');
      },
    );
  });

  describe('owners that only the leader can prove gone', () => {
    let extension, namespace;
    const family = async (kind, name) => {
      const owner = await sandbox.objects.create(manifest(kind, namespace, name));
      return [owner, await sandbox.objects.create(configMap(namespace, name, [referenceTo(owner)]))];
    };
    const kinds = [];
    beforeAll(async () => {
      extension = await sandbox.addExtension();
      kinds.push(await sandbox.defineKind(), await sandbox.defineKind());
      namespace = await sandbox.objects.namespace();
      await sandbox.kcm.restart();
    });

    test('an aggregated owner, also the last of its kind', async () => {
      for (const [owner, dependent] of [
        await family(extension.gadget, 'first'),
        await family(extension.gadget, 'last'),
      ]) {
        await sandbox.objects.delete(owner);
        await sandbox.objects.gone(dependent);
      }
    });

    test('an aggregated owner deleted while the guard was dead: kept while its list is empty, collected when it is not', async () => {
      const [owner, dependent] = await family(extension.gadget, 'unseen');
      await release.guard.kill();
      await sandbox.objects.delete(owner);
      await release.start();
      await expect.poll(() => release.guard.metric('gcguard_hold_oldest_age_seconds')).toBeGreaterThan(4);
      expect(holdOf(await sandbox.objects.get(dependent))).toMatchObject({
        verdict: 'Unknown',
        reason: 'AggregatedNotFound',
      });
      await sandbox.objects.create(manifest(extension.gadget, namespace, 'another'));
      await sandbox.objects.gone(dependent);
    });

    test.each(['running', 'dead'])('an owner whose CRD is deleted with the guard %s', async (state) => {
      const kind = kinds.pop();
      const [, dependent] = await family(kind, state);
      // The collector's own lookups would fail for good once it drops the kind, so it must have met the owner.
      await sandbox.kcm.collecting();
      if (state === 'dead') await release.guard.kill();
      await sandbox.objects.delete(kind.crd);
      await sandbox.objects.gone(kind.crd);
      await release.start();
      await sandbox.objects.gone(dependent);
    });
  });

  test('aggregated-cold-start loses nothing when the server stays empty for several settle times', async () => {
    const play = await Play.stage(sandbox, 'aggregated-cold-start', { count: 5 });
    await play.begin();
    await expect.poll(() => release.guard.metric('gcguard_hold_oldest_age_seconds')).toBeGreaterThan(6);
    expect(await release.guard.metric('gcguard_windows_open', { cause: 'WatchBroken' })).toBe(0);
    expect(await play.lost()).toBe(0);

    // The first object of a store that is loading must not condemn the rest.
    await setPolicy(sandbox, { settle: '5s' });
    await sandbox.objects.create(manifest(play.setting.kind, play.namespace, 'first'));
    const lists = release.proxy.record(({ query }) => query.get('limit') === '1');
    await waitFor('the leader to see it', () => lists.seen.some(({ over }) => over));
    await play.end();
    await setPolicy(sandbox, FAST.policy);
    await untilRestored(sandbox, play.dependents);
  });

  test('where a quota forbids the probe, the hold stays and says why', async () => {
    const { objects, api } = sandbox;
    const play = await Play.stage(sandbox, 'version-unserved', { count: 1 });
    const hard = { 'count/configmaps': '1' };
    const quota = await objects.create({
      ...manifest({ apiVersion: 'v1', kind: 'ResourceQuota' }, play.namespace, 'full'),
      spec: { hard },
    });
    await api.patch(`/api/v1/namespaces/${play.namespace}/resourcequotas/full/status`, {
      status: { hard, used: hard },
    });
    await play.begin();
    await play.end();
    await expect.poll(async () => holdOf(await objects.get(play.dependents[0]))?.reason).toBe('ProbeFailed');
    await expect
      .poll(async () =>
        (await eventsIn(sandbox, play.namespace, 'Held')).map(({ message }) => message).join(),
      )
      .toContain('exceeded quota');
    await objects.delete(quota);
    await untilRestored(sandbox, play.dependents);
  });

  test('more owners than the collector can remember are all repaired, with one flush', async () => {
    const play = await Play.stage(sandbox, 'version-unserved', { count: 600 });
    const flushes = await release.guard.metric('gcguard_flushes_total');
    await play.begin();
    await play.end();
    await expect
      .poll(async () => (await play.survivors()).filter(isPinned).length, {
        interval: 1000,
        timeout: 120_000,
      })
      .toBe(0);
    expect(await play.lost()).toBe(0);
    expect((await release.guard.metric('gcguard_flushes_total')) - flushes).toBeLessThanOrEqual(1);
    await play.deleteOwners();
    await play.collected();
    await expect.poll(() => tools(sandbox)).toEqual([]);
  });
});
