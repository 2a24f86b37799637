import { beforeAll, describe, expect, test } from 'vitest';
import { current, eventsIn, marksOf, tools } from './guard/marks.js';
import { FAST } from './guard/scenarios.js';
import { configMap, manifest, Play, referenceTo, startSandbox, waitFor } from './support/index.js';

const PROPAGATIONS = ['Background', 'Foreground', 'Orphan'];

let sandbox, release, widget, part;

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  widget = await sandbox.defineKind();
  part = await sandbox.defineKind({ kind: 'Part' });
});

/** Claims that own claims. The old apiserver denies both, so the GC drops them and tries to delete nothing. */
async function forgottenClaims() {
  const spec = { devices: { requests: [{ name: 'device', exactly: { deviceClassName: 'example.com' } }] } };
  const dependent = (namespace, name, reference) => ({
    ...manifest(reference, namespace, name, [reference]),
    spec,
  });
  const play = await Play.stage(sandbox, 'mixed-versions', { count: 3, dependent });
  await play.begin();
  expect(await play.lost()).toBe(0);
  return play;
}

async function deleteOneEachWay({ owners }) {
  for (const [index, owner] of owners.entries()) await sandbox.objects.delete(owner, PROPAGATIONS[index]);
  for (const owner of owners) await sandbox.objects.gone(owner);
}

/** Widgets that own one part each. */
async function families(count) {
  const { objects } = sandbox;
  const namespace = await objects.namespace();
  const owners = await objects.createAll(
    Array.from({ length: count }, (_, i) => manifest(widget, namespace, `owner-${i}`)),
  );
  const dependents = await objects.createAll(
    owners.map((owner, i) => manifest(part, namespace, `dependent-${i}`, [referenceTo(owner)])),
  );
  await sandbox.kcm.collecting();
  return { namespace, owners, dependents };
}

/** The owner is really deleted, and the GC's next look at each of `denied` gets a 404. */
async function deleteUnder404(owner, denied, propagation = 'Background') {
  const { proxy } = sandbox.kcm;
  const paths = await Promise.all(
    denied.map((each) => sandbox.objects.path(each, each.metadata.namespace, each.metadata.name)),
  );
  const lookup = ({ method, path }) => method === 'GET' && paths.includes(path);
  const { seen } = proxy.record(lookup);
  const lift = proxy.inject(lookup, { status: 404 });
  await sandbox.objects.delete(owner, propagation);
  await waitFor('the GC to look', () =>
    paths.every((path) => seen.some((each) => each.path === path && each.over)),
  );
  await sandbox.kcm.collecting();
  lift();
}

/** One owner deleted in the foreground and one that orphans, each forgotten along with its dependent. */
async function hangingOwners() {
  const family = await families(2);
  const { owners, dependents } = family;
  await deleteUnder404(owners[0], [owners[0], dependents[0]], 'Foreground');
  // The GC takes a 404 for its patch of a dependent as work done.
  const lift = sandbox.kcm.proxy.inject(({ path }) => path.endsWith('/parts/dependent-1'), { status: 404 });
  await deleteUnder404(owners[1], [owners[1]], 'Orphan');
  lift();
  return family;
}

describe('control: without the guard', () => {
  test('owners deleted after the fault leave their dependents as they were', async () => {
    const play = await forgottenClaims();
    await play.end();
    await deleteOneEachWay(play);
    await sandbox.kcm.collecting();
    expect((await current(sandbox, play.dependents)).map(marksOf)).toEqual(play.dependents.map(marksOf));

    // Even the one that was meant to be orphaned goes at the next start.
    await sandbox.kcm.restart();
    await play.collected();
  });

  test('a 404 for the dependent itself leaks it', async () => {
    const { owners, dependents } = await families(1);
    await deleteUnder404(owners[0], [dependents[0]]);
    await sandbox.kcm.collecting();
    expect(await sandbox.objects.get(dependents[0])).toBeDefined();
    await sandbox.objects.delete(dependents[0]);
  });

  test('a 404 for an owner that is leaving makes it hang', async () => {
    const { owners, dependents } = await hangingOwners();
    await sandbox.kcm.collecting();
    const all = [...dependents, ...owners];
    expect((await current(sandbox, all)).filter(Boolean)).toHaveLength(4);
    for (const object of all)
      await sandbox.objects.patch(object, { metadata: { finalizers: null, ownerReferences: null } });
  });
});

describe('with the guard', () => {
  const watchOf = (resource) => {
    const { seen } = release.proxy.record(({ watch, path }) => watch && path.endsWith(`/${resource}`));
    return () =>
      waitFor(`the leader to watch ${resource}`, () => seen.some(({ code, over }) => code === 200 && !over));
  };

  beforeAll(async () => {
    release = await sandbox.protect(FAST);
  });

  test('owners deleted after the fault end as usual, although nothing was ever refused', async () => {
    const play = await forgottenClaims();
    const watching = watchOf('resourceclaims');
    await play.end();
    await watching();
    // The old apiserver's start has also taken the group out of the plain list, where a scan must not miss it.
    expect((await sandbox.api.get('/apis')).groups.map(({ name }) => name)).not.toContain('resource.k8s.io');
    expect((await current(sandbox, play.dependents)).map(marksOf)).toEqual(play.dependents.map(marksOf));
    expect(await eventsIn(sandbox, play.namespace, 'Held')).toEqual([]);

    await deleteOneEachWay(play);
    const end = async () => (await current(sandbox, play.dependents)).map(marksOf);
    await expect.poll(end).toEqual([{}, {}, { name: 'dependent-2' }]);
    await sandbox.kcm.restart();
    expect(await end()).toEqual([{}, {}, { name: 'dependent-2' }]);
    await expect.poll(() => tools(sandbox)).toEqual([]);
  });

  test('a forgotten dependent is collected only if the leader saw its owner go, and knows all its owners', async () => {
    const { objects } = sandbox;
    const { namespace, owners, dependents } = await families(3);
    const stranger = { apiVersion: 'unserved.example.com/v1', kind: 'Stranger', name: 'a', uid: 'stranger' };
    dependents[1] = await objects.patch(dependents[1], {
      metadata: { ownerReferences: [referenceTo(owners[1]), stranger] },
    });

    await release.guard.kill();
    await deleteUnder404(owners[0], [dependents[0]]);
    const watching = watchOf('widgets');
    await release.start();
    await watching();
    await objects.delete(owners[1]);
    await deleteUnder404(owners[2], [dependents[2]]);

    await objects.gone(dependents[2]);
    await expect.poll(async () => (await eventsIn(sandbox, namespace, 'HoldLifted')).length).toBe(1);
    const held = await eventsIn(sandbox, namespace, 'Held');
    expect(held.map(({ involvedObject }) => involvedObject.name)).toEqual(['dependent-2']);
    expect(held[0].message).toContain('Gone (Forgotten)');
    const kept = dependents.slice(0, 2);
    expect((await current(sandbox, kept)).map(marksOf)).toEqual(kept.map(marksOf));
  });

  test.each(['running', 'dead'])(
    'owners dropped while leaving, with the guard %s, lose their dependents as asked, and are reported',
    async (state) => {
      if (state === 'dead') await release.guard.kill();
      const { namespace, owners, dependents } = await hangingOwners();
      await release.start();
      const end = async () => (await current(sandbox, dependents)).map(marksOf);
      await expect.poll(end).toEqual([{}, { name: 'dependent-1' }]);
      const stuck = async () =>
        (await eventsIn(sandbox, namespace, 'DeletionStuck'))
          .map(({ involvedObject, message }) => [involvedObject.name, /"(.*)"/.exec(message)[1]])
          .sort();
      await expect.poll(stuck).toEqual([
        ['owner-0', 'foregroundDeletion'],
        ['owner-1', 'orphan'],
      ]);

      await sandbox.kcm.restart();
      for (const owner of owners) await sandbox.objects.gone(owner);
      expect(await end()).toEqual([{}, { name: 'dependent-1' }]);
    },
  );

  test.each(['running', 'restarted'])(
    'a dependent forgotten again after its swap is collected, with the guard %s',
    async (state) => {
      const { objects, kcm } = sandbox;
      const { namespace, owners, dependents } = await families(1);
      const lookup = ({ path }) => path.endsWith(`/${namespace}/parts/dependent-0`);
      const { seen } = kcm.proxy.record(lookup);
      const lift = kcm.proxy.inject(lookup, { status: 404 });
      await objects.delete(owners[0]);
      await expect
        .poll(async () => (await objects.get(dependents[0])).metadata.ownerReferences.map(({ name }) => name))
        .toEqual([expect.stringContaining('gc-guard-missing-')]);
      if (state === 'restarted') await release.guard.kill();
      await kcm.collecting();
      await kcm.collecting();
      expect(seen.length).toBeGreaterThan(1);
      expect(await objects.get(dependents[0])).toBeDefined();
      lift();
      await release.start();
      await objects.gone(dependents[0]);
    },
  );

  test('an owner that waits for a dependent is left alone, even one of a kind that no scan has seen', async () => {
    const { objects } = sandbox;
    const namespace = await objects.namespace();
    const owner = await objects.create(manifest(widget, namespace, 'owner'));
    const secret = manifest({ apiVersion: 'v1', kind: 'Secret' }, namespace, 'slow', [
      referenceTo(owner, { blockOwnerDeletion: true }),
    ]);
    await objects.create({ ...secret, metadata: { ...secret.metadata, finalizers: ['example.com/slow'] } });
    await sandbox.kcm.collecting();
    const writes = release.proxy.record(({ method, path }) => method !== 'GET' && path.includes(namespace));
    const sweeps = release.proxy.record(({ path }) => path.endsWith(`/${namespace}/secrets`));
    await objects.delete(owner, 'Foreground');
    await waitFor('the sweep to look twice', () => sweeps.seen[1]?.over);
    expect(writes.seen).toEqual([]);
    await objects.patch(secret, { metadata: { finalizers: null } });
    await objects.gone(owner);
  });

  test('dependents that only wait in a long queue are left to the GC', async () => {
    const { objects, kcm } = sandbox;
    const namespace = await objects.namespace();
    const gizmo = await sandbox.defineKind({ kind: 'Gizmo' });
    const owner = await objects.create(manifest(gizmo, namespace, 'owner'));
    const dependents = await objects.createAll(
      Array.from({ length: 200 }, (_, i) => configMap(namespace, `dependent-${i}`, [referenceTo(owner)])),
    );
    await release.guard.kill();
    await kcm.restart({ qps: 'default' });
    const watching = watchOf('gizmos');
    await release.start();
    await watching();

    const sweeps = release.proxy.record(
      ({ method, path }) => method === 'GET' && path === `/api/v1/namespaces/${namespace}/configmaps`,
    );
    await objects.delete(owner);
    await waitFor('the sweep to look twice', () => sweeps.seen[1]?.over);
    expect((await current(sandbox, dependents)).filter(Boolean)).toEqual([]);
    expect(await release.guard.metric('gcguard_writes_total')).toBe(0);
  });
});
