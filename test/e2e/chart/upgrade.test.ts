import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { dump, load, loadAll } from 'js-yaml';
import { beforeAll, describe, expect, test } from 'vitest';
import { CHART, DEFAULT_POLICY, manifest, startSandbox, waitFor } from '../support/index.js';
import { HELMS } from './support/render.js';

const CRD = manifest(
  { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' },
  undefined,
  'guardpolicies.gcguard.io',
);
const MINE = { ...manifest(DEFAULT_POLICY, undefined, 'mine'), spec: { mode: 'Audit' } };
const fieldsOf = (crd) => crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties;

let sandbox;
/** The chart as it would be if `spec.pin` had not been added yet. */
let older;

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  cpSync(CHART, (older = sandbox.workspace.path('older')), { recursive: true });
  const file = `${older}/crds/${CRD.metadata.name}.yaml`;
  const crd = load(readFileSync(file, 'utf8'));
  delete fieldsOf(crd).pin;
  writeFileSync(file, dump(crd));
});

const hasPin = async () => 'pin' in fieldsOf(await sandbox.objects.get(CRD));

describe.each(HELMS)('Helm %s', (version) => {
  async function installOlder(name, namespace) {
    await sandbox.kubectl(['delete', 'crd', '--all']);
    const helm = (verb, ...args) => sandbox.helm([verb, name, ...args, '-n', namespace], { version });
    await helm('install', older, '--create-namespace', '--no-hooks', '--set=policy.settle=2s');
    expect((await sandbox.objects.get(DEFAULT_POLICY)).spec).toEqual({ mode: 'Enforce', settle: '2s' });
    expect(await hasPin()).toBe(false);
    const { uid } = (await sandbox.objects.create(MINE)).metadata;
    const expectMineKept = async () => {
      expect((await sandbox.objects.get(CRD)).metadata.deletionTimestamp).toBeUndefined();
      expect((await sandbox.objects.get(MINE)).metadata.uid).toBe(uid);
    };
    return { helm, expectMineKept };
  }

  test('upgrades the CRDs without a Pod, and never deletes them', async () => {
    const { helm, expectMineKept } = await installOlder('gc-guard', 'gc-guard');
    await helm('upgrade', CHART, '--no-hooks');
    expect(await hasPin()).toBe(true);
    await helm('rollback', '1');
    expect(await hasPin()).toBe(false);
    await expectMineKept();

    await helm('upgrade', CHART, '--set=crds.upgrade=false');
    expect(await hasPin()).toBe(false);
    await expectMineKept();
    await helm('uninstall', '--no-hooks');
    await expectMineKept();

    await helm('install', CHART, '--no-hooks');
    expect(await hasPin()).toBe(true);
    await helm('uninstall', '--no-hooks');
    await expectMineKept();
  });

  test('leaves alone what the guard wrote into the empty objects', async () => {
    const { helm } = await installOlder('gc-guard', 'gc-guard');
    const webhook = {
      name: 'a.gcguard.io',
      clientConfig: { url: 'https://127.0.0.1/' },
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    };
    const filled = [
      ['admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', { webhooks: [webhook] }],
      ['v1', 'Secret', { data: { token: 'YQ==' } }],
      ['v1', 'ConfigMap', { data: { switch: 'off' } }],
      ['coordination.k8s.io/v1', 'Lease', { spec: { holderIdentity: 'a' } }],
    ].map(([apiVersion, kind, content]) => {
      return [manifest({ apiVersion, kind }, content.webhooks ? undefined : 'gc-guard', 'gc-guard'), content];
    });
    for (const [object, content] of filled) await sandbox.objects.patch(object, content);
    await helm('upgrade', CHART, '--set=commonLabels.team=a');
    for (const [object, content] of filled) {
      expect(await sandbox.objects.get(object)).toMatchObject({
        ...content,
        metadata: { labels: { team: 'a' } },
      });
    }
    await helm('uninstall', '--no-hooks');
  });

  test('hands the CRDs to a release of another name and namespace, by one hook', async () => {
    const namespace = await sandbox.objects.namespace();
    const { helm, expectMineKept } = await installOlder('other', namespace);
    const upgrading = helm('upgrade', CHART);
    const hook = manifest({ apiVersion: 'batch/v1', kind: 'Job' }, namespace, 'gc-guard-crds');
    const { spec } = (await waitFor('the hook', () => sandbox.objects.get(hook))).spec.template;
    const token = await sandbox.token(namespace, spec.serviceAccountName);
    const env = { KUBECONFIG: sandbox.kubeconfigFor(sandbox.apiserver.url, token) };
    await sandbox.cli(spec.containers[0].args, { env, check: true });
    const now = new Date().toISOString();
    const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' }));
    await sandbox.api.patch(`${await sandbox.objects.path(hook, namespace, hook.metadata.name)}/status`, {
      status: { startTime: now, completionTime: now, succeeded: 1, conditions },
    });
    await upgrading;
    expect(await hasPin()).toBe(true);
    expect((await sandbox.kubectl(['get', 'clusterrole,clusterrolebinding', '-oname'])).stdout).not.toContain(
      'gc-guard-crds',
    );

    await helm('upgrade', older);
    expect(await hasPin()).toBe(false);
    const hooks = loadAll(
      (await sandbox.helm(['get', 'hooks', 'other', '-n', namespace], { version })).stdout,
    );
    expect(hooks.filter(Boolean).map(({ metadata }) => metadata.name)).not.toContain('gc-guard-crds');
    // The first revision holds no CRD.
    await helm('rollback', '1');
    await expectMineKept();
    await helm('uninstall', '--no-hooks');
    await expectMineKept();
  });
});
