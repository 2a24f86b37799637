import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import {
  current,
  eventsIn,
  isHeld,
  isPinned,
  marksOf,
  setPolicy,
  untilAll,
  untilRestored,
  webhooks,
} from './guard/marks.js';
import { FAST } from './guard/scenarios.js';
import {
  configMap,
  DEFAULT_POLICY,
  manifest,
  referenceTo,
  startSandbox,
  uniqueName,
} from './support/index.js';

let sandbox, release, widget, other;
const GC = 'system:serviceaccount:kube-system:generic-garbage-collector';
const policy = (name, spec) => ({
  ...manifest(DEFAULT_POLICY, undefined, name),
  spec: { settle: '1s', ...spec },
});

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  [widget, other] = [await sandbox.defineKind(), await sandbox.defineKind()];
  await sandbox.kcm.start();
  release = await sandbox.protect(FAST);
});

afterEach(async () => {
  for (const stored of await sandbox.objects.list(DEFAULT_POLICY)) await sandbox.objects.delete(stored);
  await sandbox.objects.create(policy('default', {}));
  await release.condition('Ready');
});

async function family({ kind = widget, labels, namespace, resource = 'ConfigMap' } = {}) {
  const { objects } = sandbox;
  namespace ??= await objects.namespace();
  const owner = await objects.create(manifest(kind, namespace, uniqueName('owner')));
  const dependent = manifest({ apiVersion: 'v1', kind: resource }, namespace, uniqueName('dependent'), [
    referenceTo(owner),
  ]);
  return objects.create({ ...dependent, metadata: { ...dependent.metadata, labels } });
}

/** Whether the real apiserver stops the collector's identity from deleting a dependent of a living owner. */
async function isGuarded({ kind, metadata: { name, namespace } }, dryRun = true) {
  const args = ['delete', kind, name, '-n', namespace, `--as=${GC}`, ...(dryRun ? ['--dry-run=server'] : [])];
  const { code, stderr } = await sandbox.kubectl(args, { check: false });
  if (code !== 0) expect(stderr).toContain('gc-guard keeps this object');
  return code !== 0;
}

test('one helm install gives a default policy with all three conditions', async () => {
  for (const type of ['Ready', 'CollectorVerified', 'ControlPlaneStable']) {
    expect(await sandbox.objects.condition(DEFAULT_POLICY, type)).toMatchObject({
      observedGeneration: 2,
      message: expect.stringMatching(/\w/),
    });
  }
  expect((await sandbox.kubectl(['get', 'guardpolicies'])).stdout).toMatch(
    /default +Enforce +True +True +True/,
  );
});

test("a change is in the webhook's rules within 2 s", async () => {
  await sandbox.objects.patch(DEFAULT_POLICY, {
    spec: { dependents: [{ group: '', resources: ['secrets'] }] },
  });
  await expect
    .poll(async () => (await webhooks(sandbox))[0].rules[0].resources, { timeout: 2000, interval: 20 })
    .toEqual(['secrets']);
});

test('owners, dependents and both selectors choose the same objects for the webhook and for pins', async () => {
  const namespace = await sandbox.objects.namespace('chosen', { team: 'a' });
  const labels = { keep: 'yes' };
  const dependents = [
    await family({ namespace, labels }),
    await family({ namespace, labels, kind: other }),
    await family({ namespace, labels, resource: 'Secret' }),
    await family({ namespace }),
    await family({ labels }),
    await family({ namespace: 'gc-guard', labels }),
  ];
  expect(await Promise.all(dependents.map((each) => isGuarded(each)))).toEqual([
    true,
    true,
    true,
    true,
    true,
    false,
  ]);
  expect((await current(sandbox, dependents)).some(isPinned), 'a dry run makes no hold').toBe(false);

  await sandbox.kubectl(['label', 'namespace', 'gc-guard', 'team=a']);
  await setPolicy(sandbox, {
    owners: [{ group: widget.group, kinds: ['Widget'] }],
    dependents: [{ group: '', resources: ['configmaps'] }],
    namespaceSelector: { matchLabels: { team: 'a' } },
    objectSelector: { matchExpressions: [{ key: 'keep', operator: 'Exists' }] },
    pin: 'Always',
  });
  const chosen = [true, false, false, false, false, false];
  expect(await Promise.all(dependents.map((each) => isGuarded(each)))).toEqual(chosen);
  expect((await current(sandbox, dependents)).map(isPinned)).toEqual(chosen);

  await sandbox.kubectl(['label', 'namespace', dependents[4].metadata.namespace, 'team=a']);
  await untilAll(sandbox, [dependents[4]], isPinned);
});

test.each([
  [{ mode: 'Off' }, 'spec.mode'],
  [{ settle: 'soon' }, 'spec.settle'],
  [{ pin: 'Sometimes' }, 'spec.pin'],
  [{ owners: [{ kinds: ['Widget'] }] }, 'spec.owners[0].group'],
  [{ owners: [{ group: '") || true || ("' }] }, 'spec.owners[0].group'],
  [{ dependents: [{ group: '', resources: ['ConfigMap'] }] }, 'spec.dependents[0].resources[0]'],
  [
    { objectSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } },
    'spec.objectSelector.matchExpressions[0]',
  ],
  [
    { controllers: [{ user: 'a', maxDeletes: { count: 0, per: '1m' } }] },
    'spec.controllers[0].maxDeletes.count',
  ],
  [
    { controllers: [{ user: 'a', maxDeletes: { count: 1, per: '0s' } }] },
    'spec.controllers[0].maxDeletes.per',
  ],
])('the apiserver rejects %j and names the field', async (spec, field) => {
  await expect(sandbox.objects.create(policy('bad', spec))).rejects.toThrow(field);
});

test('a policy with an unknown kind, a bad label key or an odd user says so where it must, and harms no other', async () => {
  const { objects } = sandbox;
  const group = `${uniqueName('later')}.example.com`;
  const unknown = await objects.create(policy('unknown', { owners: [{ group, kinds: ['Widget'] }] }));
  const invalid = await objects.create(
    policy('invalid', { objectSelector: { matchLabels: { 'not a key': 'x' } } }),
  );
  const odd = await objects.create(
    policy('odd', { controllers: [{ user: '"] || true || ["\\ \n\u2028é😀' }] }),
  );
  expect(await objects.condition(unknown, 'Ready', 'False')).toMatchObject({
    reason: 'UnknownKind',
    message: expect.stringContaining(`kind Widget in group "${group}"`),
  });
  expect(await objects.condition(invalid, 'Ready', 'False')).toMatchObject({
    reason: 'InvalidSpec',
    message: expect.stringContaining('spec.objectSelector.matchLabels'),
  });
  await objects.condition(odd, 'Ready');
  await release.condition('Ready');
  expect(await isGuarded(await family())).toBe(true);

  await sandbox.defineKind({ group });
  await objects.condition(unknown, 'Ready');
});

test('a dependent with 1,000 references stays within the cost limit of the match conditions', async () => {
  const { objects } = sandbox;
  await setPolicy(sandbox, {
    owners: [{ group: other.group, kinds: ['Widget'] }, { group: 'coordination.k8s.io' }],
  });
  const namespace = await objects.namespace();
  const owner = await objects.create(manifest(other, namespace, 'owner'));
  const missing = Array.from({ length: 1000 }, (_, i) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    name: `m${i}`,
    uid: `m${i}`,
  }));
  const dependent = await objects.create(configMap(namespace, 'many', [...missing, referenceTo(owner)]));
  await expect.poll(async () => (await objects.get(dependent)).metadata.ownerReferences.length).toBe(1);
});

test('Audit mode reports what it would hold, and refuses and changes nothing', async () => {
  await setPolicy(sandbox, { mode: 'Audit', pin: 'Always' });
  const dependent = await family();
  expect(await isGuarded(dependent, false)).toBe(false);
  expect(await sandbox.objects.get(dependent)).toBeUndefined();
  await expect
    .poll(async () =>
      (await eventsIn(sandbox, dependent.metadata.namespace, 'WouldHold')).map(({ message }) => message),
    )
    .toEqual([expect.stringContaining('is Alive')]);
  expect(
    await release.guard.metric('gcguard_reviews_total', { decision: 'would_refuse', verdict: 'Alive' }),
  ).toBe(1);
});

test('where policies overlap, Enforce wins over Audit', async () => {
  await sandbox.objects.condition(await sandbox.objects.create(policy('audit', { mode: 'Audit' })), 'Ready');
  const dependent = await family();
  expect(await isGuarded(dependent, false)).toBe(true);
  await expect
    .poll(async () => (await eventsIn(sandbox, dependent.metadata.namespace, 'HoldLifted')).length)
    .toBe(1);
  expect(await eventsIn(sandbox, dependent.metadata.namespace, 'WouldHold')).toEqual([]);
  expect(isHeld(await sandbox.objects.get(dependent))).toBe(false);
});

describe('pins are drained when their policy is', () => {
  test.each([
    ['deleted', () => sandbox.objects.delete(DEFAULT_POLICY)],
    ['narrowed', () => setPolicy(sandbox, { owners: [{ group: other.group }] })],
    ['switched to Audit', () => setPolicy(sandbox, { mode: 'Audit' })],
  ])('%s', async (_name, change) => {
    const dependent = await family();
    await setPolicy(sandbox, { pin: 'Always' });
    expect(isPinned(await sandbox.objects.get(dependent)), 'Ready waits for the pins').toBe(true);
    await change();
    await untilRestored(sandbox, [dependent]);
  });
});

test('DuringWindows: a declared window has its pins before it starts, shows how many, and takes them away', async () => {
  const { objects } = sandbox;
  const kind = await sandbox.defineKind();
  await sandbox.kcm.restart();
  const [inside, outside] = [[await family({ kind }), await family({ kind })], await family()];
  await setPolicy(sandbox, { pin: 'DuringWindows' });
  const spec = { groups: [kind.group], start: new Date(Date.now() + 600_000).toISOString() };
  const window = await objects.create({
    ...manifest({ ...DEFAULT_POLICY, kind: 'RestartWindow' }, undefined, 'upgrade'),
    spec,
  });
  await objects.condition(window, 'Pinned');
  expect((await objects.get(window)).status).toMatchObject({ phase: 'Pending', pins: 2 });
  expect((await current(sandbox, inside)).map(isPinned)).toEqual([true, true]);
  await expect.poll(async () => marksOf(await objects.get(outside))).toEqual(marksOf(outside));
  await objects.delete(window);
  await untilRestored(sandbox, inside);
});

test('the canary shows a webhook that the apiserver cannot reach', async () => {
  await release.guard.kill();
  const canary = await sandbox.cli(['canary', '--timeout=1s']);
  expect(canary).toMatchObject({ code: 1, stdout: expect.stringContaining("without the guard's review") });
  const astray = await release.addGuard([
    `--webhook-url=https://127.0.0.1:${await sandbox.workspace.ports.next()}`,
  ]);
  await astray.start();
  expect(await sandbox.objects.condition(DEFAULT_POLICY, 'CollectorVerified', 'False')).toMatchObject({
    reason: 'NotReviewed',
  });
  await astray.stop();
  await release.guard.start();
  await release.condition('CollectorVerified');
  expect(await sandbox.cli(['canary'])).toMatchObject({ code: 0 });
});
