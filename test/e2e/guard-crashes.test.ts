import { beforeAll, expect, test } from 'vitest';
import { Play } from '../../src/sandbox/play.js';
import {
  current,
  isHeld,
  isPinned,
  marksOf,
  setPolicy,
  tools,
  untilAll,
  untilRestored,
  webhooks,
} from './guard/marks.js';
import { expectCollectorRepaired, FAST } from './guard/scenarios.js';
import { configMap, DEFAULT_POLICY, manifest, referenceTo, startSandbox, waitFor } from './support/index.js';

let sandbox, release;

beforeAll(async () => {
  sandbox = await startSandbox();
  release = await sandbox.protect(FAST);
});

async function reinstall() {
  if (release.guard.pid) await release.uninstall();
  release = await sandbox.protect(FAST);
}

async function heldPlay(scenario = 'version-unserved', count = 3) {
  const play = await Play.stage(sandbox, scenario, { count });
  await play.begin();
  await untilAll(sandbox, play.dependents, isHeld);
  return play;
}

test('the guard killed after each single write of a recovery reaches the same end', async () => {
  const play = await Play.stage(sandbox, 'version-unserved', { count: 1 });
  const isRecoveryWrite = ({ method, path, query }) =>
    method !== 'GET' &&
    /\/configmaps(\/(dependent-0|gc-guard-(probe|flush).*))?$/.test(path) &&
    !query.has('dryRun');
  const killedAfter = [];
  // Life n is killed after its n-th write, so every prefix of a recovery is cut off once.
  let [writes, limit, killing] = [0, 1, undefined];
  const stop = release.proxy.observe('response', (exchange) => {
    if (killing || !isRecoveryWrite(exchange) || ++writes < limit) return;
    killedAfter.push(
      `${exchange.method} ${exchange.path.replace(/.*namespaces\/[^/]+\//, '').replace(/-[0-9a-f-]{13}$/, '')}`,
    );
    killing = release.guard.kill().then(() => {
      [writes, limit, killing] = [0, limit + 1, undefined];
      release.guard.spawn();
    });
  });
  await release.condition('CollectorVerified');
  await play.begin();
  await untilAll(sandbox, play.dependents, isHeld);
  await play.end();
  await untilRestored(sandbox, play.dependents);
  stop();
  await killing;

  expect(killedAfter).toEqual(
    expect.arrayContaining([
      'PATCH configmaps/dependent-0',
      'POST configmaps',
      'DELETE configmaps/gc-guard-probe',
    ]),
  );
  await expect.poll(() => tools(sandbox), { timeout: 120_000 }).toEqual([]);
  await release.uninstall();
  await expectCollectorRepaired(sandbox, play);
});

test('with the guard dead and its webhook configuration deleted, held objects survive', async () => {
  await reinstall();
  const play = await heldPlay();
  await release.guard.kill();
  await sandbox.api.delete('/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/gc-guard');
  // The control: the same poisoned owner, and no pin.
  const unheld = await sandbox.objects.create(
    configMap(play.namespace, 'unheld', play.dependents[0].metadata.ownerReferences),
  );
  await sandbox.objects.gone(unheld);
  await sandbox.kcm.collecting();
  expect(await play.lost()).toBe(0);

  await release.guard.start();
  expect(await sandbox.objects.condition(DEFAULT_POLICY, 'Ready', 'False')).toMatchObject({
    reason: 'WebhookConfigurationMissing',
  });
  await play.end();
  await untilRestored(sandbox, play.dependents);
  await expect(webhooks(sandbox), 'it is never created again').rejects.toThrow('404');
});

test('holds written by a follower reach the leader, and a new leader finds them with no announcement', async () => {
  await reinstall();
  // The webhook's URL is the first replica's, which is made the follower.
  const second = await release.addGuard(['--lease-duration=6s']);
  await second.start();
  await release.guard.stop();
  await waitFor('the second replica to lead', () => second.metric('gcguard_leader'));
  await release.guard.start();
  const play = await heldPlay();
  await expect.poll(() => second.metric('gcguard_holds')).toBe(3);
  expect(await release.guard.metric('gcguard_writes_total', { action: 'hold', result: 'ok' })).toBe(3);
  expect(await release.guard.metric('gcguard_leader')).toBe(0);

  await second.kill();
  await sandbox.api.delete('/api/v1/namespaces/gc-guard/configmaps/gc-guard');
  await play.end();
  await untilRestored(sandbox, play.dependents);
});

test('losing the Lease stops the writes, not the process', async () => {
  const path = '/apis/coordination.k8s.io/v1/namespaces/gc-guard/leases/gc-guard';
  await sandbox.api.patch(path, { spec: { holderIdentity: 'someone-else', leaseDurationSeconds: 3600 } });
  await expect.poll(() => release.guard.metric('gcguard_leader')).toBe(0);
  const writes = release.proxy.record(
    ({ method, path }) => method !== 'GET' && !path.includes('gc-guard-canary'),
  );
  await sandbox.objects.patch(DEFAULT_POLICY, { spec: { settle: '1100ms' } });

  const namespace = await sandbox.objects.namespace();
  const lease = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', name: 'missing', uid: 'missing' };
  await sandbox.objects.gone(await sandbox.objects.create(configMap(namespace, 'reviewed', [lease])));
  expect(writes.seen.filter(({ path }) => !path.endsWith('/events'))).toEqual([]);
  await sandbox.api.patch(path, { spec: { holderIdentity: null } });
  await release.condition('Ready');
});

test('off refuses while an Unknown hold remains, drains once it can, and on undoes it', async () => {
  const play = await heldPlay('apiservice-recreated');
  const refused = await sandbox.cli(['off']);
  expect(refused.code).toBe(2);
  expect(refused.stderr).toMatch(/stays on, because \d holds cannot end.*dependent-\d.* is Unknown/);
  await release.condition('Ready');
  expect(await webhooks(sandbox)).not.toEqual([]);

  await setPolicy(sandbox, { pin: 'Always' });
  await play.end();
  expect(await sandbox.cli(['off'])).toMatchObject({ code: 0 });
  expect((await current(sandbox, play.dependents)).map(marksOf)).toEqual(play.dependents.map(marksOf));
  expect([await webhooks(sandbox), await tools(sandbox)]).toEqual([[], []]);
  expect(await sandbox.objects.condition(DEFAULT_POLICY, 'Ready', 'False')).toMatchObject({
    reason: 'SwitchedOff',
  });

  const writes = release.proxy.record(
    ({ method, path }) => method !== 'GET' && path.includes('webhookconfigurations'),
  );
  expect(await sandbox.cli(['off']), 'a second off has nothing to do').toMatchObject({ code: 0 });
  expect(writes.seen).toEqual([]);

  expect(await sandbox.cli(['on'])).toMatchObject({ code: 0 });
  await release.condition('Ready');
  await untilAll(sandbox, play.dependents, isPinned);

  await release.guard.kill();
  expect(await sandbox.cli(['off']), 'off drains by itself when no replica is left').toMatchObject({
    code: 0,
  });
  expect(await webhooks(sandbox)).toEqual([]);
  await release.uninstall();
  await expectCollectorRepaired(sandbox, play);
});

test('a controller that keeps overwriting the references is retried with backoff and reported', async () => {
  const { objects } = sandbox;
  release = await sandbox.protect({ policy: { settle: '1s', pin: 'Always' } });
  const namespace = await objects.namespace();
  const lease = await objects.create(
    manifest({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' }, namespace, 'owner'),
  );
  const dependent = await objects.create(configMap(namespace, 'contested', [referenceTo(lease)]));
  const pinnedAt = [];
  for (let round = 0; round < 4; round++) {
    await untilAll(sandbox, [dependent], isPinned);
    pinnedAt.push(Date.now());
    await objects.patch(dependent, { metadata: { ownerReferences: dependent.metadata.ownerReferences } });
  }
  expect(pinnedAt[3] - pinnedAt[2]).toBeGreaterThanOrEqual(2000);
  await expect
    .poll(async () => (await objects.condition(DEFAULT_POLICY, 'Ready')).message)
    .toContain('configmaps/contested');
  expect(await release.guard.metric('gcguard_pins_overwritten_total')).toBe(4);
  const events = await objects.list({ apiVersion: 'v1', kind: 'Event' }, namespace);
  expect(events.map(({ reason }) => reason)).toEqual(['PinOverwritten']);
});

test("a controller that keeps copying a hold's label does not start a write loop", async () => {
  const { objects } = sandbox;
  const copy = await objects.create(configMap(await objects.namespace(), 'copy'));
  const removedAt = [];
  for (let round = 0; round < 4; round++) {
    await objects.patch(copy, { metadata: { labels: { 'gcguard.io/held': 'true' } } });
    await untilAll(sandbox, [copy], (object) => !isHeld(object));
    removedAt.push(Date.now());
  }
  expect(removedAt[3] - removedAt[0]).toBeGreaterThan(2000);
});
