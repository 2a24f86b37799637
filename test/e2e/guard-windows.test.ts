import { writeFileSync } from 'node:fs';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { Discovery } from '../../src/kube/discovery.js';
import { watch } from '../../src/kube/watch.js';
import { Witness } from '../../src/owners/evidence.js';
import { judge } from '../../src/owners/verdict.js';
import { HISTORY } from '../../src/windows/recorder.js';
import { askCollector } from './guard/reviews.js';
import {
  configMap,
  DEFAULT_POLICY,
  EVERYTHING,
  Guard,
  manifest,
  referenceTo,
  startSandbox,
  uniqueName,
  waitFor,
} from './support/index.js';

const WINDOW = { apiVersion: 'gcguard.io/v1alpha1', kind: 'RestartWindow' };
const SETTLE_MS = 2000;
let sandbox, release, guard, widget, namespace, known;

const windows = async () =>
  (await sandbox.objects.list(WINDOW)).filter(({ metadata }) => !known.has(metadata.uid));
const windowsOf = async (scope) => (await windows()).filter(({ status }) => status?.scope === scope);
const closedWindow = (scope) =>
  waitFor(`a closed window for ${scope}`, async () =>
    (await windowsOf(scope)).find(({ status }) => status.phase === 'Closed'),
  );
const open = (labels) => guard.metric('gcguard_windows_open', labels);
const waitStable = (value) =>
  sandbox.kubectl([
    'wait',
    `--for=condition=ControlPlaneStable=${value}`,
    'guardpolicy/default',
    '--timeout=60s',
  ]);

beforeAll(async () => {
  // Without the watch cache, a compaction of etcd reaches the watchers.
  sandbox = await startSandbox({ kcm: false, apiserverFlags: ['--watch-cache=false'] });
  widget = await sandbox.defineKind();
  namespace = await sandbox.objects.namespace();
  await sandbox.kcm.start();
  release = await sandbox.protect({ policy: { settle: '2s' } });
  guard = release.guard;
});

beforeEach(async () => {
  await release.condition('ControlPlaneStable');
  await expect
    .poll(async () => (await sandbox.objects.list(WINDOW)).every(({ status }) => status?.phase === 'Closed'))
    .toBe(true);
  known = new Set((await sandbox.objects.list(WINDOW)).map(({ metadata }) => metadata.uid));
});

test("the guard's own start is a window, readable in kubectl", async () => {
  const { stdout } = await sandbox.kubectl(['get', 'restartwindows']);
  expect(stdout).toMatch(/NAME +PHASE +CAUSE +SCOPE +OPENED +CLOSED/);
  expect(stdout).toMatch(/cluster-\w+ +Closed +GuardStarted +cluster +\d{4}-/);
});

test('an apiserver killed and restarted: the window opens within 1 s, is recorded, and closes after settle', async () => {
  const killedAt = Date.now();
  await sandbox.apiserver.kill();
  await expect.poll(open).toBe(1);
  const opened = guard.entries().findLast(({ message }) => message === 'window opened');
  expect(Date.parse(opened.timestamp) - killedAt).toBeLessThan(1000);
  await expect.poll(() => guard.metric('gcguard_apiserver_up')).toBe(0);
  for (const probe of ['/healthz', '/readyz'])
    expect((await fetch(guard.metricsUrl + probe)).status).toBe(200);

  // A failing /readyz keeps the window there for kubectl to see, however slow the machine.
  const refuse = release.proxy.inject(/^\/readyz/, { status: 500, body: 'not ready' });
  await sandbox.apiserver.start();
  await waitStable('false');
  refuse();
  await waitStable('true');
  const { status } = await closedWindow('cluster');
  expect(status.cause).toBe('ConnectionLost');
  expect(Date.parse(status.closedAt) - Date.parse(status.settlingAt)).toBe(SETTLE_MS);
  expect(
    await guard.metric('gcguard_window_duration_seconds_count', { cause: 'ConnectionLost' }),
  ).toBeGreaterThan(0);
});

test('one of two apiservers replaced behind the proxy opens a window, whichever holds the connections', async () => {
  const second = await sandbox.addApiserver();
  // The guard's connections all stay on the first, so only the start time shows the newcomer.
  release.proxy.route(sandbox.apiserver, second);
  expect((await closedWindow('cluster')).status.cause).toBe('ApiserverRestarted');

  release.proxy.cut();
  await expect.poll(open).toBe(1);
  await expect.poll(open).toBe(0);
  const killedAt = Date.now();
  await second.kill();
  await expect.poll(open).toBe(1);
  const opened = guard.entries().findLast(({ message }) => message === 'window opened');
  expect(Date.parse(opened.timestamp) - killedAt).toBeLessThan(1000);
  await waitStable('false');
  release.proxy.route(sandbox.apiserver);
  await waitStable('true');
});

test('connection refused, then a plain-text 404 for an object that exists, then the right answer: never Gone', async () => {
  const owner = await sandbox.objects.create(manifest(widget, namespace, 'exists'));
  const ask = await askCollector(sandbox, configMap(namespace, 'dependent', [referenceTo(owner)]));
  expect(await ask()).toMatch(/is Alive \(Found\)/);
  release.proxy.refuse();
  expect(await ask()).toMatch(/is Unknown \(Unreachable\)/);
  const lift = release.proxy.inject(/widgets/, { status: 404, body: '404 page not found' });
  await release.proxy.accept();
  expect(await ask()).toMatch(/is Unknown \((UnprovenNotFound|Unreachable)\)/);
  await expect.poll(ask).toMatch(/is Unknown \(UnprovenNotFound\)/);
  lift();
  expect(await ask()).toMatch(/is Alive \(Found\)/);
  await closedWindow('cluster');
});

test('a CRD held short of Established by a name conflict is Unknown, and usable once it is Established', async () => {
  const { objects } = sandbox;
  const { spec } = widget.crd;
  const names = { kind: 'Rival', plural: 'rivals', singular: 'widget' };
  const crd = await objects.create({
    ...manifest(widget.crd, undefined, `rivals.${widget.group}`),
    spec: { ...spec, names },
  });
  const rival = { apiVersion: widget.apiVersion, kind: 'Rival' };
  const ask = await askCollector(
    sandbox,
    configMap(namespace, 'dependent', [{ ...rival, name: 'one', uid: 'absent' }]),
  );
  await expect
    .poll(async () => (await windowsOf(widget.group))[0]?.status)
    .toMatchObject({ phase: 'Open', cause: 'CRDNotEstablished' });
  expect(await ask()).toMatch(/is Unknown \(KindNotServed\)/);

  await objects.patch(crd, { spec: { names: { singular: 'rival' } } });
  await expect.poll(ask).toBe('allowed');
  await closedWindow(widget.group);
});

test('a watch from a compacted resourceVersion, answered 200 with a 410 inside: one relist, nothing missed, no window', async () => {
  const proxy = await sandbox.proxy('watcher');
  const connection = sandbox.connect(sandbox.kubeconfigFor(proxy.url));
  const own = await sandbox.objects.namespace();
  const [, doomed] = await sandbox.objects.createAll([configMap(own, 'kept'), configMap(own, 'doomed')]);
  const { seen } = proxy.record();
  const changes = [];
  const stop = new AbortController();
  const release410 = proxy.inject(({ watch }) => watch, 'stall');
  const on = (change) => void changes.push([change.type, change.value].join(' ').trim());
  await watch(connection, {
    path: `/api/v1/namespaces/${own}/configmaps`,
    keep: ({ metadata }) => metadata.name,
    on,
    signal: stop.signal,
  }).synced;

  // A replica that starts now has its own watches held between their list and the same compaction.
  const releaseGuard = release.proxy.inject(
    ({ watch, path }) => watch && path.endsWith('/guardpolicies'),
    'stall',
  );
  const follower = await release.addGuard();
  await follower.start();
  await expect.poll(() => follower.metric('gcguard_window_duration_seconds_count')).toBe(1);
  await sandbox.objects.delete(doomed);
  await sandbox.objects.create(configMap(own, 'new'));
  await sandbox.etcd.compact();
  release410();
  releaseGuard();

  await expect
    .poll(() => changes.slice(3))
    .toEqual(['applied kept', 'applied new', 'missing doomed', 'synced']);
  await expect
    .poll(() => seen.map(({ watch, code }) => `${watch ? 'watch' : 'list'} ${code}`))
    .toEqual(['list 200', 'watch 200', 'list 200', 'watch 200']);
  stop.abort();
  await expect.poll(() => follower.metric('gcguard_watch_restarts_total', { cause: 'expired' })).toBe(1);
  expect(follower.entries().filter(({ message }) => message === 'window opened')).toHaveLength(1);
  await follower.stop();
});

test('a retired apiserver answers 401 on its old connections: the guard dials again within 2 s and concludes nothing', async () => {
  const owner = await sandbox.objects.create(manifest(widget, namespace, 'alive'));
  const ask = await askCollector(sandbox, configMap(namespace, 'dependent', [referenceTo(owner)]));
  const { seen } = release.proxy.record();
  const lift = release.proxy.retire();
  const redialled = () =>
    seen.slice(seen.findIndex(({ code }) => code === 401) >>> 0).some(({ code }) => code === 200);
  await expect.poll(redialled, { timeout: 2000, interval: 20 }).toBe(true);
  expect(await ask()).toMatch(/is Alive/);
  await expect
    .poll(() => guard.metric('gcguard_unauthorized_total', { cause: 'stale_connection' }))
    .toBeGreaterThan(0);
  expect(await guard.metric('gcguard_unauthorized_total', { cause: 'credentials' })).toBe(0);
  expect((await closedWindow('cluster')).spec.reason).toContain('401');
  lift();
});

test('a 401 from one API alone cuts no watch and opens no window', async () => {
  const owner = await sandbox.objects.create(manifest(widget, namespace, 'refused'));
  const ask = await askCollector(sandbox, configMap(namespace, 'dependent', [referenceTo(owner)]));
  const broken = await guard.metric('gcguard_watch_restarts_total', { cause: 'connection' });
  const lift = release.proxy.inject(/widgets/, { status: 401 });
  expect(await ask()).toMatch(/is Unknown \(Unauthorized\)/);
  lift();
  expect(await ask()).toMatch(/is Alive/);
  expect([await guard.metric('gcguard_watch_restarts_total', { cause: 'connection' }), await open()]).toEqual(
    [broken, 0],
  );
});

test('credentials that are really wrong are reported as such, with backoff, and a rotated token file is picked up', async () => {
  const proxy = await sandbox.proxy('stranger');
  const { workspace } = sandbox;
  const tokenFile = workspace.write('token', 'wrong');
  const config = JSON.parse(
    (
      await sandbox.kubectl([
        'config',
        'view',
        '--raw',
        '-o=json',
        `--kubeconfig=${sandbox.kubeconfigFor(proxy.url)}`,
      ])
    ).stdout,
  );
  config.users[0].user = { tokenFile };
  const ports = { webhookPort: await workspace.ports.next(), metricsPort: await workspace.ports.next() };
  const stranger = new Guard(workspace, 'stranger', {
    kubeconfig: workspace.write('stranger.json', config),
    namespace: 'gc-guard',
    ...ports,
    args: [],
  });
  const lists = proxy.record(/guardpolicies/);
  const times = [];
  proxy.observe('request', () => (times[lists.seen.length] ??= Date.now()));
  stranger.spawn();
  await expect.poll(() => lists.seen.length).toBeGreaterThan(9);
  expect(times[9] - times[1]).toBeGreaterThan(1000);
  expect(stranger.log()).toContain("refuses the guard's credentials");
  expect((await fetch(`${stranger.metricsUrl}/readyz`)).status).toBe(503);

  writeFileSync(tokenFile, `${release.token}\n`);
  await expect.poll(async () => (await fetch(`${stranger.metricsUrl}/readyz`)).status).toBe(200);
  expect(stranger.log()).not.toContain(release.token);
  await stranger.stop();
});

test('a stalled apiserver opens a window, and a lookup gives up in time', async () => {
  const owner = await sandbox.objects.create(manifest(widget, namespace, 'stalled'));
  const ask = await askCollector(sandbox, configMap(namespace, 'dependent', [referenceTo(owner)]));
  const thaw = release.proxy.inject(EVERYTHING, 'stall');
  expect(await ask()).toMatch(/is Unknown/);
  await expect.poll(open).toBe(1);
  thaw();
  await closedWindow('cluster');
});

test('a flapping API extends one window, and an APIService that is down for good affects only its own group', async () => {
  const { objects } = sandbox;
  const extension = await sandbox.addExtension();
  const gadget = await objects.create(manifest(extension.gadget, namespace, 'gadget'));
  await objects.patch(DEFAULT_POLICY, { spec: { settle: '1m' } });
  await release.condition('Ready');
  for (let flap = 0; flap < 2; flap++) {
    await extension.unregister();
    await extension.register();
  }
  extension.stop();
  await extension.available(false);
  await objects.patch(DEFAULT_POLICY, { spec: { settle: '2s' } });
  await expect
    .poll(async () =>
      (await windows())
        .filter(({ status }) => status?.phase !== 'Closed')
        .map(({ status }) => [status?.scope, status?.phase]),
    )
    .toEqual([[extension.group, 'Open']]);
  expect((await windowsOf(extension.group)).filter(({ spec }) => /deleted/.test(spec.reason))).toHaveLength(
    1,
  );
  expect(await guard.metric('gcguard_apiservice_available', { apiservice: `v1.${extension.group}` })).toBe(0);

  const naming = await objects.create({
    ...manifest(DEFAULT_POLICY, undefined, 'gadgets'),
    spec: { owners: [{ group: extension.group }], settle: '2s' },
  });
  expect((await objects.condition(naming, 'ControlPlaneStable', 'False')).message).toContain(extension.group);
  await release.condition('ControlPlaneStable');
  const owner = await objects.create(manifest(widget, namespace, 'unaffected'));
  const dependent = await objects.create(configMap(namespace, 'unaffected', [referenceTo(owner)]));
  await objects.delete(owner);
  await objects.gone(dependent);
  const connection = sandbox.connect(release.kubeconfig);
  expect(
    judge(await new Witness(connection, new Discovery(connection)).gather(referenceTo(gadget), namespace))
      .verdict,
  ).toBe('Unknown');

  await objects.delete(naming);
  await objects.delete(extension.apiService);
});

test('a version that stops being served, and a group that leaves, each open a window for that group', async () => {
  const kind = await sandbox.defineKind();
  const reasons = async () => (await windowsOf(kind.group)).map(({ spec }) => spec.reason).join();
  await kind.serve('v1beta1', false);
  await expect.poll(reasons).toContain('no longer serves v1beta1');
  await sandbox.objects.delete(kind.crd);
  await expect.poll(reasons).toMatch(/CRD \S+ was deleted/);
  expect(await windowsOf('cluster')).toEqual([]);
});

test('people declare a window for now or for later, and end it by deleting it', async () => {
  const { objects } = sandbox;
  const phase = async (window) => (await objects.get(window)).status?.phase;
  const now = await objects.create({ ...manifest(WINDOW, undefined, 'now'), spec: { reason: 'an upgrade' } });
  expect((await objects.condition(DEFAULT_POLICY, 'ControlPlaneStable', 'False')).message).toContain(
    'now (Declared, cluster)',
  );
  await objects.delete(now);
  await release.condition('ControlPlaneStable');

  const later = await objects.create({
    ...manifest(WINDOW, undefined, 'later'),
    spec: { start: new Date(Date.now() + 3_600_000).toISOString(), duration: '1s' },
  });
  await expect.poll(() => phase(later)).toBe('Pending');
  expect(await open()).toBe(0);
  await objects.patch(later, { spec: { start: new Date().toISOString() } });
  await expect.poll(() => phase(later)).toBe('Closed');
  expect(await guard.metric('gcguard_window_duration_seconds_count', { cause: 'Declared' })).toBe(2);
});

test('history is bounded', async () => {
  const old = Array.from({ length: HISTORY + 5 }, () => ({
    ...WINDOW,
    metadata: { name: uniqueName('old'), labels: { 'gcguard.io/origin': 'detected' } },
    spec: { start: '2020-01-01T00:00:00Z' },
  }));
  await guard.stop();
  for (const { metadata } of await sandbox.objects.createAll(old)) {
    await sandbox.api.patch(`/apis/gcguard.io/v1alpha1/restartwindows/${metadata.name}/status`, {
      status: { phase: 'Closed', closedAt: '2020-01-01T00:01:00Z' },
    });
  }
  await guard.start();
  await expect
    .poll(async () => (await sandbox.objects.list(WINDOW, undefined, 'gcguard.io/origin=detected')).length)
    .toBe(HISTORY);
  expect((await sandbox.objects.list(WINDOW)).filter(({ metadata }) => known.has(metadata.uid))).toHaveLength(
    known.size,
  );
});
