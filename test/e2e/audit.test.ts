import { randomUUID } from 'node:crypto';
import { load } from 'js-yaml';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { missingOwner, PIN } from '../../src/api/marks.js';
import { CONFIG_MAP, configMap, manifest, referenceTo, startSandbox, uniqueName } from './support/index.js';

const RBAC = 'rbac.authorization.k8s.io';
const CLUSTER_ROLE = { apiVersion: `${RBAC}/v1`, kind: 'ClusterRole' };
/** Lets a test answer the prompt through a pipe. */
const TERMINAL = { NODE_OPTIONS: '--import=data:text/javascript,process.stdin.isTTY=true' };

let sandbox, objects;

async function start(version?) {
  sandbox = await startSandbox({ version, kcm: false });
  ({ objects } = sandbox);
}

async function audit(args = [], options?) {
  const outcome = await sandbox.cli(['audit', '--grace=100ms', '-o', 'json', ...args], options);
  expect(outcome.stdout, outcome.stderr).not.toBe('');
  const report = JSON.parse(outcome.stdout);
  const named = Object.fromEntries(report.findings.map((finding) => [finding.dependent.name, finding]));
  const types = Object.fromEntries(report.findings.map(({ dependent, type }) => [dependent.name, type]));
  return { ...outcome, ...report, named, types };
}

/** A dependent whose reference is to an owner of its own, but for `change`. */
async function plant(kind, namespace, name, change = {}, extra = []) {
  const owner = await objects.create(manifest(kind, namespace, name));
  const dependent = await objects.create(configMap(namespace, name, [referenceTo(owner, change), ...extra]));
  return { owner, dependent };
}

describe.each([
  ['1.18.8', 'Delete'],
  ['1.34.3', 'Leak'],
])('on %s', (version, namespacedOwner) => {
  beforeAll(() => start(version));
  afterAll(() => sandbox.close());

  test('each broken reference is found, and the garbage collector then does as predicted', async () => {
    const widget = await sandbox.defineKind();
    const [namespace, elsewhere] = [await objects.namespace(), await objects.namespace()];
    const make = (name) => objects.create(manifest(widget, namespace, name));
    const planted = {};
    const changes = {
      sound: {},
      lowercase: { kind: 'widget' },
      'wrong-name': { name: 'other' },
      'wrong-kind': { apiVersion: 'v1', kind: 'Secret' },
      'unknown-kind': { kind: 'Nothing', uid: randomUUID() },
      'unknown-group': { apiVersion: 'nowhere.example.com/v1', uid: randomUUID() },
      'bad-name': { name: 'a/b', uid: randomUUID() },
      unserved: { apiVersion: `${widget.group}/v1beta1` },
      missing: { name: 'nobody', uid: randomUUID() },
      recreated: { uid: randomUUID() },
    };
    for (const [name, change] of Object.entries(changes))
      planted[name] = await plant(widget, namespace, name, change);
    const nobody = { apiVersion: 'v1', kind: 'Secret', name: 'nobody', uid: randomUUID() };
    await plant(widget, namespace, 'two-owners', {}, [nobody]);
    await objects.create(configMap(namespace, 'pinned', [referenceTo(await make('pinned')), PIN]));
    await objects.create(configMap(elsewhere, 'wrong-namespace', [referenceTo(await make('far'))]));
    await objects.create(
      manifest(CLUSTER_ROLE, undefined, 'cluster-scoped', [referenceTo(await make('small'))]),
    );
    await widget.serve('v1beta1', false);

    const proxy = await sandbox.proxy('cli');
    const { seen } = proxy.record();
    const { code, findings, unchecked, named } = await audit([
      '--kubeconfig',
      sandbox.kubeconfigFor(proxy.url),
    ]);
    expect({ code, unchecked }).toEqual({ code: 1, unchecked: [] });
    expect(new Set(seen.map(({ method }) => method))).toEqual(new Set(['GET']));
    expect(
      Object.fromEntries(
        findings.map(({ dependent, type, collector }) => [dependent.name, `${type} ${collector.action}`]),
      ),
    ).toEqual({
      'wrong-name': 'WrongName Delete',
      'wrong-kind': 'WrongKind Delete',
      'wrong-namespace': 'WrongNamespace Delete',
      'cluster-scoped': `NamespacedOwner ${namespacedOwner}`,
      'unknown-kind': 'KindNotServed Leak',
      'unknown-group': 'KindNotServed Leak',
      'bad-name': 'InvalidReference Delete',
      unserved: 'VersionUnserved DeleteOrLeak',
      missing: 'OwnerMissing Delete',
      recreated: 'OwnerRecreated Delete',
      'two-owners': 'OwnerMissing Strip',
      pinned: 'PinLeftBehind Leak',
    });

    // Before 1.20 the GC looks an owner up only when it meets the dependent first.
    sandbox.kcm.proxy.inject(({ path, watch }) => path.endsWith('/widgets') && !watch, { delay: 2000 });
    await sandbox.kcm.start();
    const current = ({ dependent }) => objects.get(manifest(dependent, dependent.namespace, dependent.name));
    const predicted = (pattern) => findings.filter(({ collector }) => pattern.test(collector.action));
    for (const finding of predicted(/^Delete$/)) await expect.poll(() => current(finding)).toBeUndefined();
    await expect
      .poll(async () => (await current(named['two-owners'])).metadata.ownerReferences)
      .toHaveLength(1);

    // Before 1.20 one wrong reference condemns the owner's UID, so a correct reference to it dangles too.
    const references = [referenceTo(planted['wrong-name'].owner), missingOwner('look', true)];
    const sibling = await objects.create(configMap(namespace, 'sibling', references));
    const warned = named['wrong-name'].collector.message.includes('other dependents');
    await expect
      .poll(async () => (await objects.get(sibling))?.metadata.ownerReferences.length)
      .toBe(warned ? undefined : 1);

    expect(await current(named.unserved)).toBeDefined();
    for (const owner of await objects.list(widget, namespace)) await objects.delete(owner);
    for (const name of ['sound', 'lowercase']) await objects.gone(planted[name].dependent);
    await sandbox.kcm.collecting();
    for (const finding of predicted(/Leak$/)) {
      const collected = finding === named.unserved && finding.collector.message.includes('unless it sees');
      await expect
        .poll(async () => !(await current(finding)), { message: finding.dependent.name })
        .toBe(collected);
    }
  });
});

describe('on one cluster', () => {
  let widget;
  beforeAll(async () => {
    await start();
    widget = await sandbox.defineKind();
  });

  async function namespaceForTest() {
    const namespace = await objects.namespace();
    onTestFinished(() => sandbox.api.delete(`/api/v1/namespaces/${namespace}/configmaps`));
    return namespace;
  }

  test('--fix shows its changes, needs a yes, and rewrites only what the UID proves', async () => {
    const namespace = await namespaceForTest();
    const kind = await sandbox.defineKind({ versions: ['v1', 'v1beta1', 'v1alpha1'] });
    const controls = { controller: true, blockOwnerDeletion: true };
    const fixable = [
      await plant(kind, namespace, 'deprecated', { ...controls, apiVersion: `${kind.group}/v1beta1` }),
      await plant(kind, namespace, 'unserved', { ...controls, apiVersion: `${kind.group}/v1alpha1` }),
      await plant(kind, namespace, 'wrong-name', { ...controls, name: 'other' }),
      await plant(kind, namespace, 'wrong-kind', { ...controls, apiVersion: 'v1', kind: 'Secret' }),
    ];
    const recreated = await plant(kind, namespace, 'recreated', { uid: randomUUID() });
    const [stored, beta, alpha] = kind.crd.spec.versions;
    const versions = [
      stored,
      { ...beta, deprecated: true, deprecationWarning: 'say "v1"' },
      { ...alpha, served: false },
    ];
    await objects.patch(kind.crd, { spec: { versions } });
    await expect.poll(() => objects.serves({ ...kind, apiVersion: `${kind.group}/v1alpha1` })).toBe(false);
    const before = await objects.list(CONFIG_MAP, namespace);

    const piped = await sandbox.cli(['audit', '--grace=100ms', '--fix'], { input: 'y\n' });
    expect(piped.code).toBe(1);
    expect(piped.stdout).toMatch(
      /FROM +TO\n.*configmap\/deprecated +\S+v1beta1\/Widget\/deprecated +\S+v1\/Widget\/deprecated/,
    );
    expect(piped.stdout).toContain('WrongName (Delete)\n  The garbage collector deletes the object');
    expect(piped.stdout).not.toContain('\x1b');
    expect(piped.stderr).toContain('Nothing was changed: stdin is not a terminal');
    const dry = await audit(['--fix', '--yes', '--dry-run']);
    expect(dry.named.deprecated).toMatchObject({
      type: 'VersionDeprecated',
      detail: 'say "v1"',
      fixed: false,
    });
    expect((await audit(['--fix'], { env: TERMINAL, input: '\n' })).stderr).toContain(
      'Rewrite 4 references? [y/N]',
    );
    expect(await objects.list(CONFIG_MAP, namespace)).toEqual(before);

    expect((await audit(['--fix'], { env: TERMINAL, input: 'y\n' })).code).toBe(1);
    for (const { owner, dependent } of fixable) {
      expect((await objects.get(dependent)).metadata.ownerReferences).toEqual([referenceTo(owner, controls)]);
    }
    expect(await objects.get(recreated.dependent)).toEqual(recreated.dependent);
    await objects.delete(recreated.dependent);
    expect(await audit()).toMatchObject({ code: 0, findings: [], unchecked: [] });
  });

  test('--fix keeps a change that someone makes under it', async () => {
    const namespace = await namespaceForTest();
    const { owner, dependent } = await plant(widget, namespace, 'raced', { name: 'other' });
    const second = referenceTo(await objects.create(configMap(namespace, 'second')));
    const proxy = await sandbox.proxy('racing');
    const lift = proxy.inject(({ method }) => method === 'PATCH', {
      delay: async () => {
        lift();
        await objects.patch(dependent, {
          metadata: { ownerReferences: [...dependent.metadata.ownerReferences, second] },
        });
      },
    });
    expect((await audit(['--fix', '--yes', '--kubeconfig', sandbox.kubeconfigFor(proxy.url)])).code).toBe(0);
    expect((await objects.get(dependent)).metadata.ownerReferences).toEqual([referenceTo(owner), second]);
  });

  test('an unavailable API is unchecked, and its dependents are findings', async () => {
    const namespace = await namespaceForTest();
    const extension = await sandbox.addExtension();
    onTestFinished(() => extension.unregister());
    const { dependent } = await plant(extension.gadget, namespace, 'waiting');
    expect((await audit()).code).toBe(0);
    extension.stop();
    await extension.available(false);

    const down = await audit();
    expect(down).toMatchObject({ code: 1, types: { waiting: 'OwnerUnavailable' } });
    expect(down.unchecked).toMatchObject([{ what: extension.gadget.apiVersion }]);
    await objects.delete(dependent);
    expect(await audit()).toMatchObject({ code: 2, findings: [] });
  });

  test('a user who may read one namespace gets its findings, and the rest as unchecked', async () => {
    const [namespace, other] = [await namespaceForTest(), await namespaceForTest()];
    await objects.createAll([
      manifest({ apiVersion: 'v1', kind: 'ServiceAccount' }, namespace, 'reader'),
      {
        ...manifest({ ...CLUSTER_ROLE, kind: 'Role' }, namespace, 'reader'),
        rules: [
          { apiGroups: ['', widget.group], resources: ['configmaps', 'widgets'], verbs: ['get', 'list'] },
        ],
      },
      {
        ...manifest({ ...CLUSTER_ROLE, kind: 'RoleBinding' }, namespace, 'reader'),
        roleRef: { apiGroup: RBAC, kind: 'Role', name: 'reader' },
        subjects: [{ kind: 'ServiceAccount', namespace, name: 'reader' }],
      },
    ]);
    await plant({ apiVersion: 'v1', kind: 'Secret' }, namespace, 'unreadable');
    await plant(widget, namespace, 'sound');
    await plant(widget, namespace, 'wrong-name', { name: 'other' });
    await plant(widget, namespace, 'missing', { name: 'nobody', uid: randomUUID() });
    await plant(widget, other, 'out-of-sight', { name: 'other' });
    const kubeconfig = sandbox.kubeconfigFor(sandbox.apiserver.url, await sandbox.token(namespace, 'reader'));
    const asReader = { env: { KUBECONFIG: kubeconfig } };
    await sandbox.kubectl(['config', 'set-context', '--current', '--namespace', namespace], asReader);

    const whole = await audit([], asReader);
    expect(whole.code).toBe(1);
    expect(whole.types).toEqual({ 'wrong-name': 'WrongName', missing: 'OwnerMissing' });
    expect(whole.unchecked).toEqual(
      expect.arrayContaining([
        { what: 'configmaps', reason: `forbidden outside namespace ${namespace}` },
        { what: 'secrets', reason: 'forbidden' },
        { what: 'references to v1 Secret', reason: 'forbidden' },
      ]),
    );
    const narrowed = await audit(['cm', '-n', namespace], asReader);
    expect(narrowed.types).toEqual(whole.types);
    expect(narrowed.unchecked).toEqual([{ what: 'references to v1 Secret', reason: 'forbidden' }]);
    expect((await audit(['-n', other], asReader)).code).toBe(2);
  });

  test('many findings are read again by list, through expiry and throttling', async () => {
    const namespace = await namespaceForTest();
    const nobody = { apiVersion: 'v1', kind: 'Secret', name: 'nobody', uid: randomUUID() };
    await objects.createAll(
      Array.from({ length: 150 }, (_, index) => configMap(namespace, `d${index}`, [nobody])),
    );
    const proxy = await sandbox.proxy('faulty');
    const { seen } = proxy.record(/configmaps\//);
    const lifts = {
      410: proxy.inject(/configmaps$/, { status: 410 }),
      429: proxy.inject(/secrets$/, { status: 429 }),
    };
    proxy.observe('response', ({ code }) => lifts[code]?.());
    const { findings, unchecked } = await audit(['--kubeconfig', sandbox.kubeconfigFor(proxy.url)]);
    expect([findings.length, unchecked, seen]).toEqual([150, [], []]);
  });

  test('text from the cluster cannot drive the terminal', async () => {
    const namespace = await namespaceForTest();
    const name = 'x\x1b[2J\x9b\u202e\nforged';
    await plant(widget, namespace, 'odd', { name });
    const outputs = [];
    for (const format of ['wide', 'json', 'yaml']) {
      outputs.push((await sandbox.cli(['audit', '-n', namespace, '--grace=1ms', `-o=${format}`])).stdout);
    }
    outputs.push((await sandbox.cli(['why', 'cm/odd', '-n', namespace])).stdout);
    for (const output of outputs) expect(output).toMatch(/^[\n -~└─]*\Sforged[\n -~└─]*$/u);
    for (const data of [JSON.parse(outputs[1]), load(outputs[2])])
      expect(data.findings[0].reference.name).toBe(name);
  });

  test('a healthy cluster under constant churn has no findings', async () => {
    await sandbox.kcm.start({ qps: 'default' });
    const namespace = await objects.namespace();
    let [churning, cycles] = [true, 0];
    const churn = async (propagation) => {
      for (; churning; cycles++) {
        const { owner, dependent } = await plant(widget, namespace, uniqueName('churn'), {
          blockOwnerDeletion: true,
        });
        await objects.delete(owner, propagation);
        await objects.gone(propagation === 'Orphan' ? owner : dependent, { everyMs: 20 });
      }
    };
    const churners = ['Background', 'Background', 'Background', 'Foreground', 'Orphan'].map(churn);
    // Owners are listed late, so that most dependents seem to have none.
    const proxy = await sandbox.proxy('slow');
    proxy.inject(/widgets$/, { delay: 300 });
    const lookups = proxy.record(/widgets\/churn/).seen;
    try {
      // A backlog, which the GC needs several seconds for at its default rate.
      const owner = await objects.create(manifest(widget, namespace, 'large'));
      await objects.createAll(
        Array.from({ length: 150 }, (_, index) => configMap(namespace, `d${index}`, [referenceTo(owner)])),
      );
      await objects.delete(owner);
      for (let run = 0; run < 3 || cycles < 20; run++) {
        const result = await audit(['--grace=3s', '--kubeconfig', sandbox.kubeconfigFor(proxy.url)]);
        expect(result).toMatchObject({ code: 0, findings: [], unchecked: [] });
      }
    } finally {
      churning = false;
      await Promise.all(churners);
    }
    expect(lookups.length).toBeGreaterThan(0);
  });
});
