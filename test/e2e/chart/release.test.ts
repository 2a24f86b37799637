import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { HELD_LABEL, isPin, TOOL_LABEL } from '../../../src/api/marks.js';
import {
  binary,
  CHART,
  CONFIG_MAP,
  Daemon,
  DEFAULT_POLICY,
  manifest,
  parseMetrics,
  Play,
  startSandbox,
  waitFor,
} from '../support/index.js';
import { dashboardQueries } from './support/render.js';
import { Worker } from './support/worker.js';

// One release, from its install to its removal. The tests run in order.

const CONFIGURATION = manifest(
  { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingWebhookConfiguration' },
  undefined,
  'gc-guard',
);
const monitoring = (kind) =>
  manifest({ apiVersion: 'monitoring.coreos.com/v1', kind }, 'gc-guard', 'gc-guard');

let sandbox, objects, worker;

const helm = (verb, ...args) =>
  sandbox.helm([verb, 'gc-guard', ...args, '-n', 'gc-guard'], { version: '4.2.0' });
const upgrade = (...values) =>
  helm(
    'upgrade',
    CHART,
    '--reuse-values',
    '--wait',
    '--timeout=3m',
    ...values.map((each) => `--set=${each}`),
  );
const replicas = () => worker.endpoints({ 'app.kubernetes.io/component': 'guard' });
const held = (play) => objects.list(CONFIG_MAP, play.namespace, HELD_LABEL);
const marksOf = (list) =>
  Object.fromEntries(
    list.map(({ metadata: { name, ownerReferences, labels, annotations, finalizers } }) => [
      name,
      { ownerReferences, labels, annotations, finalizers },
    ]),
  );

const leader = () =>
  waitFor('a leader', async () => {
    for (const replica of replicas()) {
      const text = await (await replica.get({ path: '/metrics', port: 'metrics' })).text();
      if (/^gcguard_leader 1$/m.test(text)) return replica;
    }
  });

async function failedReviews() {
  const { text } = await sandbox.api.send({ path: '/metrics' });
  return parseMetrics(text)
    .filter(
      ({ name, labels }) =>
        name === 'apiserver_admission_webhook_rejection_count' && labels.error_type !== 'no_error',
    )
    .reduce((sum, { value }) => sum + value, 0);
}

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: { controllers: ['deployment', 'replicaset', 'job'] } });
  ({ objects } = sandbox);
  for (const kind of ['ServiceMonitor', 'PrometheusRule']) {
    await sandbox.defineKind({ group: 'monitoring.coreos.com', kind, versions: ['v1'] });
  }
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await objects.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'gc-guard', labels } });
  worker = await Worker.start(sandbox, 'gc-guard');
});

afterAll(() => worker?.close());

beforeEach(({ onTestFailed }) =>
  onTestFailed(() =>
    worker.containers.slice(-4).forEach((each) => console.error(`--- ${each.name}\n${each.tail()}`)),
  ),
);

test('control: before the install, the fault loses every dependent', async () => {
  const play = await Play.stage(sandbox, 'version-unserved', { count: 5 });
  await play.begin();
  await expect.poll(() => play.lost()).toBe(5);
  await play.end();
});

test('installs under the restricted profile, is reached through its Service, and passes helm test', async () => {
  const { ports } = sandbox.workspace;
  const values = {
    policy: { settle: '1s' },
    webhook: { port: await ports.next(), servicePort: await ports.next() },
    metrics: { port: await ports.next() },
    shutdownDelaySeconds: 2,
    extraArgs: ['--lease-duration=3s'],
    ...Object.fromEntries(
      ['serviceMonitor', 'prometheusRule', 'dashboard', 'networkPolicy', 'flowSchema'].map((part) => [
        part,
        { enabled: true },
      ]),
    ),
  };
  const file = sandbox.workspace.write('values.json', values);
  await Promise.all([
    helm('install', CHART, '--wait', '--timeout=3m', '-f', file),
    worker.serve('gc-guard', 'webhook'),
  ]);
  await objects.condition(DEFAULT_POLICY, 'Ready');
  await objects.condition(DEFAULT_POLICY, 'CollectorVerified');

  expect(replicas()).toHaveLength(2);
  expect((await replicas()[0].get(replicas()[0].spec.livenessProbe.httpGet)).status).toBe(200);
  const metrics = await (await replicas()[0].get({ path: '/metrics', port: 'metrics' })).text();
  expect(metrics).toContain('nodejs_version_info{version="v24.');
  expect(readFileSync(`/proc/${replicas()[0].pid}/status`, 'utf8')).toMatch(/^Uid:\s+[1-9]/m);
  const { webhooks } = await objects.get(CONFIGURATION);
  expect(webhooks[0].clientConfig.service).toMatchObject({ namespace: 'gc-guard', name: 'gc-guard' });
  expect((await helm('test')).stdout).toMatch(/Phase:\s+Succeeded/);
  expect(worker.containers.at(-1).log()).toContain('reached the guard');
});

test('a real Prometheus scrapes the replicas during a fault, and "deletion prevented" fires', async () => {
  const { workspace } = sandbox;
  const [{ port, path }] = (await objects.get(monitoring('ServiceMonitor'))).spec.endpoints;
  const targets = replicas().map((replica) => `${replica.ip}:${replica.port(port)}`);
  const config = workspace.write('prometheus.json', {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [workspace.write('rules.json', (await objects.get(monitoring('PrometheusRule'))).spec)],
    scrape_configs: [{ job_name: 'gc-guard', metrics_path: path, static_configs: [{ targets }] }],
  });
  const address = `127.0.0.1:${await workspace.ports.next()}`;
  const prometheus = new Daemon(workspace, 'prometheus');
  prometheus.launch(await binary('prometheus'), [
    `--config.file=${config}`,
    `--web.listen-address=${address}`,
    `--storage.tsdb.path=${workspace.path('tsdb')}`,
  ]);
  const query = async (expr) => {
    const reply = await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query: expr })}`);
    const { data, error } = await reply.json();
    if (error) throw new Error(`${expr}: ${error}`);
    return data.result;
  };
  const firing = async () =>
    (await query('ALERTS{alertstate="firing"}')).map(({ metric }) => metric.alertname);
  await prometheus.until(
    'both replicas to be scraped',
    async () => (await query('gcguard_leader')).length === 2,
  );
  expect(await firing()).toEqual([]);

  const play = await Play.stage(sandbox, 'version-unserved', { count: 5 });
  await play.begin();
  await expect.poll(firing).toEqual(['GCGuardDeletionPrevented']);
  await expect.poll(() => query('sum(gcguard_holds) == 5')).toHaveLength(1);
  await play.end();
  await expect.poll(() => held(play)).toEqual([]);
  expect(await play.lost()).toBe(0);

  // Nothing here has caused these, and a labelled series appears with its first value.
  const unprovoked = /bad_requests|unauthorized|watch_restarts|apiservice_available/;
  for (const { expr } of await dashboardQueries()) {
    const answer = () => query(expr.replace(/\$__\w+/, '5m'));
    if (unprovoked.test(expr)) await answer();
    else await expect.poll(answer, { message: expr }).not.toEqual([]);
  }
  await prometheus.kill();
});

test('with the leader killed in the middle of a fault, nothing is lost and nothing leaks', async () => {
  const play = await Play.stage(sandbox, 'version-unserved', { count: 60 });
  const first = await leader();
  const kill = async () => {
    await waitFor('the first hold', async () => (await held(play)).length > 0, { everyMs: 10 });
    // Its Pod goes too, or it would come back and keep the Lease.
    await Promise.all([first.kill(), objects.delete(first.pod)]);
  };
  await Promise.all([play.begin(), kill()]);
  await expect.poll(() => held(play)).toHaveLength(60);
  expect(await leader()).not.toBe(first);

  await play.end();
  await expect.poll(async () => marksOf(await play.survivors())).toEqual(marksOf(play.dependents));
  await play.deleteOwners();
  await play.collected();
});

test('an upgrade rolls the replicas during a real cascade, and no review fails', async () => {
  const play = await Play.stage(sandbox, 'version-unserved', { count: 400, owners: 200 });
  await sandbox.kcm.restart();
  await expect.poll(replicas).toHaveLength(2);
  const old = replicas();
  const failures = await failedReviews();
  const { webhooks } = await objects.get(CONFIGURATION);

  let rolling = true;
  const roll = async () => {
    await upgrade('podAnnotations.rolled=yes');
    return Promise.all(old.map(({ exited }) => exited));
  };
  const rolled = roll().finally(() => (rolling = false));
  const deleted = new Set();
  for (const owner of play.owners.slice(0, -10)) {
    if (!rolling) break;
    await objects.delete(owner, 'Foreground');
    await objects.gone(owner, { everyMs: 200 });
    deleted.add(owner.metadata.uid);
  }
  expect(await rolled).toEqual([0, 0]);

  const kept = play.dependents.filter(({ metadata }) => !deleted.has(metadata.ownerReferences[0].uid));
  expect(deleted.size).toBeGreaterThan(0);
  await expect.poll(async () => marksOf(await play.survivors())).toEqual(marksOf(kept));
  expect(await failedReviews()).toBe(failures);
  expect((await objects.get(CONFIGURATION)).webhooks).toEqual(webhooks);
  for (const owner of play.owners.slice(deleted.size)) await objects.delete(owner);
  await play.collected();
});

test('an uninstall with holds and pins in place loses nothing and leaves no mark', async () => {
  const pinned = await Play.stage(sandbox, 'version-unserved', { count: 5 });
  const faulty = await Play.stage(sandbox, 'version-unserved', { count: 5 });
  await faulty.begin();
  await expect.poll(() => held(faulty)).toHaveLength(5);
  await upgrade('policy.pin=Always');
  const pins = async () =>
    (await pinned.survivors()).filter(({ metadata }) => metadata.ownerReferences.some(isPin));
  await expect.poll(pins).toHaveLength(5);

  // While the fault lasts the holds cannot end, so the hook stops the uninstall.
  await expect(helm('uninstall')).rejects.toThrow('gc-guard-off');
  expect(worker.containers.at(-1).log()).toContain('the guard stays on');
  expect(await objects.get(CONFIGURATION)).toBeDefined();

  // With the replicas gone, nothing but the hook can end the holds.
  await sandbox.kubectl(['scale', 'deployment/gc-guard', '-n', 'gc-guard', '--replicas=0']);
  await expect.poll(() => worker.containers.filter(({ pid }) => pid)).toEqual([]);
  await faulty.end();
  expect([(await held(faulty)).length, (await pins()).length]).toEqual([5, 5]);
  await helm('uninstall');

  expect(await objects.get(CONFIGURATION)).toBeUndefined();
  expect(await objects.list(CONFIG_MAP, undefined, TOOL_LABEL)).toEqual([]);
  const kinds =
    'clusterrole,clusterrolebinding,validatingadmissionpolicy,guardpolicy,secret,lease,configmap,job';
  expect((await sandbox.kubectl(['get', kinds, '-A', '-oname'])).stdout).not.toMatch(/gc-guard|guardpolicy/);
  for (const play of [faulty, pinned]) {
    expect(marksOf(await play.survivors())).toEqual(marksOf(play.dependents));
    // A changed reference makes the GC look again, which would delete the object if its cache were still wrong.
    for (const dependent of play.dependents) {
      const ownerReferences = [{ ...dependent.metadata.ownerReferences[0], blockOwnerDeletion: false }];
      await objects.patch(dependent, { metadata: { ownerReferences } });
    }
    await sandbox.kcm.collecting();
    expect(await play.lost()).toBe(0);
    await play.deleteOwners();
    await play.collected();
  }
});
