import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { isHeld, missingOwner, PIN } from '../../src/api/marks.js';
import { CHART, configMap, DEFAULT_POLICY, manifest, referenceTo, startSandbox } from './support/index.js';

const WEBHOOKS = manifest(
  { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingWebhookConfiguration' },
  undefined,
  'gc-guard',
);

let sandbox, objects, release, widget, extension;

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  ({ objects } = sandbox);
  [widget, extension] = [await sandbox.defineKind(), await sandbox.addExtension()];
  [release] = await Promise.all([sandbox.protect({ policy: { settle: '1s' } }), sandbox.kcm.start()]);
});

async function json(args, options?) {
  const outcome = await sandbox.cli([...args, '-o', 'json'], options);
  expect(outcome.stdout, outcome.stderr).not.toBe('');
  return { ...JSON.parse(outcome.stdout), code: outcome.code };
}

const metadataOf = async (object) => (await objects.get(object))?.metadata;

/** Dependents of aggregated owners that have never existed. With none of its kind to list, nothing can prove that. */
async function hold(namespace, dependents) {
  const made = await objects.createAll(
    Object.entries(dependents).map(([name, [owner, ...others]]) => {
      const { apiVersion, kind } = extension.gadget;
      return configMap(namespace, name, [
        { apiVersion, kind, name: owner, uid: `${namespace}-${owner}` },
        ...others,
      ]);
    }),
  );
  for (const object of made) await expect.poll(async () => isHeld(await metadataOf(object))).toBe(true);
  return Object.fromEntries(made.map((object) => [object.metadata.name, object]));
}

test('why shows the chain of owners, who guards each link, and ends at a cycle', async () => {
  const namespace = await objects.namespace();
  const top = await objects.create(manifest(widget, namespace, 'top'));
  const middle = await objects.create(configMap(namespace, 'middle', [referenceTo(top)]));
  await objects.create(configMap(namespace, 'bottom', [referenceTo(middle)]));
  const { code, stdout } = await sandbox.cli(['why', 'cm/bottom', '-n', namespace]);
  expect(code).toBe(0);
  expect(stdout).toBe(`configmap/bottom in namespace ${namespace}
└─ v1/ConfigMap/middle: Alive (Found)
   the owner exists
   read at v1: found, same UID
   not guarded
   └─ ${widget.apiVersion}/Widget/top: Alive (Found)
      the owner exists
      read at ${widget.apiVersion}: found, same UID
      guarded by policy default (Enforce)

The garbage collector keeps the object while an owner exists.
The guard does not guard it.
`);

  await objects.patch(top, { metadata: { ownerReferences: [referenceTo(middle)] } });
  const { owners } = await json(['why', `widgets.${widget.group}/top`, '-n', namespace]);
  expect(owners).toMatchObject([
    { owners: [{ reference: { name: 'top' }, owners: [], omitted: expect.stringContaining('elsewhere') }] },
  ]);
});

test('status and why show a hold, and release ends it as told', async () => {
  const namespace = await objects.namespace();
  const alive = referenceTo(await objects.create(manifest(widget, namespace, 'alive')));
  const held = await hold(namespace, {
    kept: ['a'],
    deleted: ['a'],
    shared: ['a', alive],
    other: ['b'],
    last: ['c'],
  });
  const here = ['-n', namespace];
  const owner = `${extension.gadget.apiVersion}/Gadget/a`;

  const status = await sandbox.cli(['status']);
  expect(status.code).toBe(0);
  expect(status.stdout).toMatch(/^Protection: in force \(by admission\)\n[^]*Holds: +5\n/);
  expect(status.stdout).toMatch(
    new RegExp(`${namespace} +configmap/kept +${owner} +Unknown +AggregatedNotFound +\\d+[sm]`),
  );
  const { webhooks } = await objects.get(WEBHOOKS);
  const everything = await json(['status']);
  expect(everything.holds).toHaveLength(5);
  expect(status.stdout + JSON.stringify(everything)).not.toContain(
    webhooks[0].clientConfig.url.split('/').at(-1),
  );
  expect((await json(['status', '-n', 'default'])).holds).toEqual([]);
  expect(await json(['why', 'cm/kept', ...here])).toMatchObject({
    held: true,
    owners: [{ verdict: 'Unknown', evidence: [{ outcome: 'absent' }], policies: [{ name: 'default' }] }],
    collector: { action: 'Keep' },
  });
  const { findings } = await json(['audit', '--grace=1ms', ...here]);
  expect(findings.map(({ type, collector }) => `${type} ${collector.action}`)).toEqual(
    Array(5).fill('OwnerMissing Keep'),
  );

  const dry = await sandbox.cli(['release', '--owner=gadget/a', ...here, '--delete', '--dry-run']);
  expect(dry.code).toBe(0);
  expect(dry.stdout).toMatch(/configmap\/kept .* Unknown +Delete\n.*configmap\/shared .* Unknown +Detach\n/);
  expect(dry.stdout).not.toContain('configmap/other');
  const unasked = await sandbox.cli(['release', '--group', extension.group, '--delete'], { input: 'y\n' });
  expect(unasked).toMatchObject({ code: 1, stderr: expect.stringContaining('stdin is not a terminal') });
  for (const object of Object.values(held)) {
    expect((await metadataOf(object)).ownerReferences).toEqual(
      expect.arrayContaining([...object.metadata.ownerReferences, PIN]),
    );
  }

  expect((await sandbox.cli(['release', 'cm/kept', ...here, '--keep', '--yes'])).code).toBe(0);
  expect((await sandbox.cli(['release', '--owner=gadget/a', ...here, '--delete', '--yes'])).code).toBe(0);
  await objects.gone(held.deleted);
  await expect.poll(async () => (await metadataOf(held.shared)).ownerReferences).toEqual([alive]);
  expect(isHeld(await metadataOf(held.other))).toBe(true);

  expect((await sandbox.cli(['release', 'cm/last', ...here, '--delete', '--yes'])).code).toBe(0);
  await objects.gone(held.last);
  const rest = await json(['release', '--kind=Gadget', '--keep', '--yes']);
  expect(rest).toMatchObject({
    code: 0,
    releases: [{ dependent: { name: 'other' }, outcome: 'Orphan', released: true }],
  });
  await sandbox.kcm.collecting();
  for (const object of [held.kept, held.other]) {
    const { ownerReferences, labels = {}, annotations = {} } = await metadataOf(object);
    expect([ownerReferences, labels, annotations]).toEqual([undefined, {}, {}]);
  }
  expect((await json(['status'])).holds).toEqual([]);
});

test('a hold on a cluster role, which carries no label, is listed and released too', async () => {
  const { apiVersion, kind } = extension.clusterGadget;
  const role = await objects.create(
    manifest({ apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole' }, undefined, 'held', [
      { apiVersion, kind, name: 'lost', uid: 'lost' },
    ]),
  );
  await expect
    .poll(async () => (await json(['status'])).holds)
    .toMatchObject([{ dependent: { name: 'held' } }]);
  expect((await sandbox.cli(['release', '--owner=clustergadget/lost', '--delete', '--yes'])).code).toBe(0);
  await objects.gone(role);
});

test('release --delete refuses while the owner is Alive', async () => {
  const namespace = await objects.namespace();
  const owner = await objects.create(manifest(extension.gadget, namespace, 'owner'));
  const dependent = await objects.create(configMap(namespace, 'dependent', [referenceTo(owner)]));
  // The guard cannot read the owner, so the hold stands, while the command line can.
  const lifts = [
    release.proxy.inject(/gadgets/, { status: 503 }),
    sandbox.kcm.proxy.inject(/gadgets\/owner$/, { status: 404 }),
  ];
  onTestFinished(() => lifts.forEach((lift) => lift()));
  await objects.patch(dependent, {
    metadata: { ownerReferences: [referenceTo(owner), missingOwner('look', true)] },
  });
  await expect.poll(async () => isHeld(await metadataOf(dependent))).toBe(true);

  const { code, stdout } = await sandbox.cli([
    'release',
    'cm/dependent',
    '-n',
    namespace,
    '--delete',
    '--yes',
  ]);
  expect(code).toBe(1);
  expect(stdout).toContain('Refused: Gadget owner is Alive');
  expect((await metadataOf(dependent)).ownerReferences).toEqual(
    expect.arrayContaining([referenceTo(owner), PIN]),
  );
  await objects.delete(dependent);
});

describe('window', () => {
  test('open --wait returns with the pins in place, and close ends the window', async () => {
    const namespace = await objects.namespace('pinned', { pinned: 'yes' });
    const spec = { pin: 'DuringWindows', namespaceSelector: { matchLabels: { pinned: 'yes' } } };
    await objects.patch(DEFAULT_POLICY, { spec });
    onTestFinished(() => objects.patch(DEFAULT_POLICY, { spec: { pin: null, namespaceSelector: null } }));
    await release.condition('ControlPlaneStable');
    const owner = referenceTo(await objects.create(manifest(widget, namespace, 'owner')));
    const dependents = await objects.createAll(
      ['a', 'b', 'c'].map((name) => configMap(namespace, name, [owner])),
    );
    const lift = release.proxy.inject(({ method, path }) => method === 'PATCH' && path.includes(namespace), {
      delay: 1000,
    });

    const opened = await sandbox.cli(['window', 'open', 'upgrade', '--reason', 'to 1.35', '--wait']);
    expect(opened).toEqual({
      code: 0,
      stdout: 'restartwindow.gcguard.io/upgrade declared\n',
      stderr: '3 pins in place.\n',
    });
    for (const dependent of dependents)
      expect((await metadataOf(dependent)).ownerReferences).toContainEqual(PIN);
    lift();
    expect((await json(['audit', '--grace=1ms', '-n', namespace])).findings).toEqual([]);
    expect((await sandbox.cli(['window', 'list', '-o', 'wide'])).stdout).toMatch(
      /upgrade +Open +Declared .* 3 .*to 1\.35/,
    );
    expect((await sandbox.cli(['status'])).stdout).toMatch(/upgrade +Open/);
    expect((await sandbox.cli(['window', 'open', 'upgrade'])).stderr).toContain('already exists');

    expect((await sandbox.cli(['window', 'close', 'upgrade'])).code).toBe(0);
    await release.condition('ControlPlaneStable');
    expect((await sandbox.cli(['window', 'close', 'upgrade'])).stderr).toContain(
      'there is no window "upgrade"',
    );
  });

  test('a later window is Pending, and close leaves detected windows to the guard', async () => {
    const { metadata, spec } = await json([
      'window',
      'open',
      '--start=1h',
      '--duration=10m',
      '--group=core,example.com',
    ]);
    expect(spec).toMatchObject({ groups: ['', 'example.com'], duration: '10m' });
    const list = async () => (await json(['window', 'list'])).items;
    await expect
      .poll(async () => (await list()).find((each) => each.metadata.name === metadata.name).status?.phase)
      .toBe('Pending');
    const detected = (await list()).find(({ status }) => status?.cause === 'GuardStarted').metadata.name;
    expect((await sandbox.cli(['window', 'close', detected])).stderr).toContain('the guard detected');
    expect((await sandbox.cli(['window', 'close', '--all'])).stdout).toBe(
      `restartwindow.gcguard.io/${metadata.name} closed\n`,
    );
  });
});

test('status is not taken in by a Ready condition that the guard has left behind', async () => {
  await release.condition('Ready');
  await release.guard.kill();
  await expect
    .poll(() => json(['status']))
    .toMatchObject({ code: 1, inForce: false, message: expect.stringContaining('Lease') });
  await release.condition('Ready');
  const waited = await sandbox.cli(['window', 'open', '--wait', '--timeout=500ms']);
  expect(waited).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/not running[^]*pins are not in place/),
  });

  await release.guard.start();
  await expect.poll(() => json(['status'])).toMatchObject({ code: 0, inForce: true });
  await objects.delete(WEBHOOKS);
  expect(await json(['status'])).toMatchObject({
    code: 1,
    message: expect.stringContaining('webhook configuration was deleted'),
  });
});

test('status finds a release in any namespace, and knows when it is gone', async () => {
  await release.uninstall();
  expect(await sandbox.cli(['status'])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^error: gc-guard is not installed.*\n$/),
  });
  await sandbox.helm(['install', 'gc-guard', CHART, '-n', 'platform', '--create-namespace', '--no-hooks']);
  expect(await json(['status'])).toMatchObject({ code: 1, namespace: 'platform' });
});
