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

/** The owner really goes, and the GC's one look at the dependent gets a 404. */
async function deleteUnder404(owner, { metadata: { namespace, name } }) {
  const { proxy } = sandbox.kcm;
  const lookup = ({ path }) => path.endsWith(`/${namespace}/parts/${name}`);
  const { seen } = proxy.record(lookup);
  const lift = proxy.inject(lookup, { status: 404 });
  await sandbox.objects.delete(owner);
  await waitFor('the GC to look at the dependent', () => seen.some(({ over }) => over));
  await sandbox.kcm.collecting();
  lift();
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
    await deleteUnder404(owners[0], dependents[0]);
    await sandbox.kcm.collecting();
    expect(await sandbox.objects.get(dependents[0])).toBeDefined();
    await sandbox.objects.delete(dependents[0]);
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
    await deleteUnder404(owners[0], dependents[0]);
    const watching = watchOf('widgets');
    await release.start();
    await watching();
    await objects.delete(owners[1]);
    await deleteUnder404(owners[2], dependents[2]);

    await objects.gone(dependents[2]);
    await expect.poll(async () => (await eventsIn(sandbox, namespace, 'HoldLifted')).length).toBe(1);
    const held = await eventsIn(sandbox, namespace, 'Held');
    expect(held.map(({ involvedObject }) => involvedObject.name)).toEqual(['dependent-2']);
    expect(held[0].message).toContain('Gone (Forgotten)');
    const kept = dependents.slice(0, 2);
    expect((await current(sandbox, kept)).map(marksOf)).toEqual(kept.map(marksOf));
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
