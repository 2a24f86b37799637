import { beforeAll, describe, expect, test } from 'vitest';
import { marksPatch, missingOwner, PIN, TOOL_LABEL } from '../../../src/api/marks.js';
import { CHART, configMap, manifest, Objects, startSandbox, uniqueName, waitFor } from '../support/index.js';

const DENIED = "ValidatingAdmissionPolicy 'gc-guard'";
const NOTE = {
  owner: 'example.com/v1/Widget/a',
  verdict: 'Alive',
  reason: 'Found',
  since: '2030-01-01T00:00:00Z',
};
const podSpec = (image) => ({ containers: [{ name: 'app', image }] });
const many = (count) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`k${index}`, '']));

let sandbox, widget, namespace, api;
/** Access with the guard's token. */
let guard;

const CONTENT = {
  Deployment: () => ({
    apiVersion: 'apps/v1',
    spec: {
      selector: { matchLabels: { a: 'b' } },
      template: { metadata: { labels: { a: 'b' } }, spec: podSpec('a') },
    },
  }),
  Job: () => ({
    apiVersion: 'batch/v1',
    spec: { template: { spec: { ...podSpec('a'), restartPolicy: 'Never' } } },
  }),
  Pod: () => ({ spec: podSpec('a') }),
  Service: () => ({ spec: { ports: [{ port: 80 }] } }),
  Secret: () => ({ stringData: { password: 'a' } }),
  ConfigMap: () => ({ data: { a: 'a' } }),
  Widget: () => ({ apiVersion: widget.apiVersion, spec: { size: 1.5, parts: [{ a: null }] }, anything: [1] }),
};

function create(kind, metadata = {}, content = {}) {
  const given = { labels: { a: 'a' }, annotations: { a: 'a' }, finalizers: ['example.com/a'], ...metadata };
  const head = { apiVersion: 'v1', kind, metadata: { namespace, name: uniqueName('a'), ...given } };
  return sandbox.objects.create({ ...head, ...CONTENT[kind](), ...content });
}

async function holdAndLift(object) {
  const endpoint = object.kind === 'Deployment' ? { group: 'apps', resource: 'deployments' } : {};
  const mark = (current, change) => guard.patch(object, marksPatch(endpoint, current.metadata, change));
  const held = await mark(object, { references: [PIN, missingOwner('a', true)], hold: NOTE });
  expect(held.metadata.labels['gcguard.io/held']).toBe('true');
  const { labels, annotations, ownerReferences } = (await mark(held, { references: [], hold: null }))
    .metadata;
  expect([labels, annotations, ownerReferences]).toEqual([
    object.metadata.labels,
    object.metadata.annotations,
    undefined,
  ]);
}

const upgrade = (values) =>
  sandbox.helm(['upgrade', 'gc-guard', CHART, '-n', 'gc-guard', '--values=-'], {
    input: JSON.stringify(values),
  });

beforeAll(async () => {
  const apiserverFlags = ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'];
  sandbox = await startSandbox({ kcm: false, apiserverFlags });
  widget = await sandbox.defineKind();
  namespace = await sandbox.objects.namespace();
  const release = await sandbox.install({ values: { admissionPolicy: { enabled: false } } });
  guard = new Objects((api = sandbox.connect(release.kubeconfig)));
});

describe('control: with RBAC alone', () => {
  test("the guard's token can change a Deployment's image and a Secret's data", async () => {
    const changed = await guard.patch(await create('Deployment'), {
      spec: { template: { spec: podSpec('b') } },
    });
    expect(changed.spec.template.spec.containers[0].image).toBe('b');
    expect((await guard.patch(await create('Secret'), { data: { password: 'Yg==' } })).data.password).toBe(
      'Yg==',
    );
  });

  test("it cannot pin under OpenShift's admission plugin without rbac.deleteVerb", async () => {
    await expect(holdAndLift(await create('Secret'))).rejects.toThrow("a resource you can't delete");
  });
});

describe('under the admission policy, even with rbac.deleteVerb', () => {
  beforeAll(async () => {
    await upgrade({ rbac: { deleteVerb: true } });
    const secret = await create('Secret');
    const attempt = () => guard.patch(secret, { stringData: { password: uniqueName('a') } });
    await waitFor('the policy to apply', async () => `${await attempt().catch(String)}`.includes(DENIED));
  });

  test.each(Object.keys(CONTENT))('the guard can hold and release a %s', async (kind) => {
    await holdAndLift(await create(kind));
    await holdAndLift(await create(kind, { labels: undefined, annotations: undefined }));
  });

  test('it can hold a Role that grants more than it has, but not change its rules', async () => {
    const group = 'rbac.authorization.k8s.io';
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['create'] }];
    const role = await sandbox.objects.create({
      ...manifest({ apiVersion: `${group}/v1`, kind: 'Role' }, namespace, 'a'),
      rules,
    });
    const hold = marksPatch({ group, resource: 'roles' }, role.metadata, { references: [PIN], hold: NOTE });
    expect((await guard.patch(role, hold)).metadata.ownerReferences).toEqual([PIN]);
    await expect(guard.patch(role, { rules: [{ ...rules[0], verbs: ['get'] }] })).rejects.toThrow(DENIED);
  });

  test('it can hold and release very large objects', async () => {
    await holdAndLift(await create('Secret', {}, { stringData: { a: 'a'.repeat(1_000_000) } }));
    await holdAndLift(
      await create('Widget', {}, { spec: { list: Array(50_000).fill({ a: [1] }), map: many(20_000) } }),
    );
    await holdAndLift(await create('ConfigMap', { labels: many(5000), annotations: many(5000) }));
  });

  test.each([
    ["a Deployment's image", 'Deployment', { spec: { template: { spec: podSpec('b') } } }],
    ["a Pod's image", 'Pod', { spec: podSpec('b') }],
    ["a Secret's data", 'Secret', { data: { password: 'Yg==' } }],
    ["a ConfigMap's data", 'ConfigMap', { data: null }],
    ["a custom resource's spec", 'Widget', { spec: { parts: [{ a: 1 }] } }],
    ['a new top-level field', 'Widget', { other: 1 }],
    ['one top-level field for another', 'Widget', { anything: null, other: [1] }],
    ['a finalizer', 'Widget', { metadata: { finalizers: ['example.com/b'] } }],
    ['the last finalizer', 'Secret', { metadata: { finalizers: null } }],
    ['generateName', 'Secret', { metadata: { generateName: 'a' } }],
    ...['labels', 'annotations'].flatMap((field) => [
      [`one of the ${field}`, 'Widget', { metadata: { [field]: { a: 'b' } } }],
      [`the ${field}, by adding one`, 'Secret', { metadata: { [field]: { b: 'b' } } }],
      [`the ${field}, by removing all`, 'Secret', { metadata: { [field]: null } }],
    ]),
    ['a label for its own', 'Secret', { metadata: { labels: { a: null, 'gcguard.io/held': 'true' } } }],
    ["a user's ConfigMap into a tool", 'ConfigMap', { metadata: { labels: { [TOOL_LABEL]: 'probe' } } }],
  ])('it cannot change %s', async (_, kind, patch) => {
    await expect(guard.patch(await create(kind), patch)).rejects.toThrow(DENIED);
  });

  test.each(['Deployment', 'ConfigMap', 'Widget'])('it cannot delete a %s', async (kind) => {
    await expect(guard.delete(await create(kind))).rejects.toThrow(DENIED);
  });

  test('it cannot write a subresource or open a shell', async () => {
    const pathOf = (object) => guard.path(object, namespace, object.metadata.name);
    const scale = `${await pathOf(await create('Deployment'))}/scale`;
    await expect(api.patch(scale, { spec: { replicas: 0 } })).rejects.toThrow(DENIED);
    const status = `${await pathOf(await create('Widget'))}/status`;
    await expect(api.patch(status, { status: { a: 1 } })).rejects.toThrow(DENIED);
    const exec = `${await pathOf(await create('Pod'))}/exec`;
    await expect(api.get(exec, { query: { command: 'true', stdout: 'true' } })).rejects.toThrow(DENIED);
  });

  test('it can create and delete only its own ConfigMaps', async () => {
    await expect(guard.create(configMap(namespace, 'gc-guard'))).rejects.toThrow(DENIED);
    const flush = configMap(
      namespace,
      'flush',
      Array.from({ length: 512 }, (_, at) => missingOwner(`${at}`, true)),
    );
    flush.metadata.labels = { [TOOL_LABEL]: 'flush' };
    await guard.create(flush);
    await guard.patch(flush, { metadata: { annotations: { 'gcguard.io/seen': 'true' } } });
    await guard.delete(flush);
    expect(await sandbox.objects.get(flush)).toBeUndefined();
  });

  test('it can make its own objects again, and no others beside them', async () => {
    const secret = { apiVersion: 'v1', kind: 'Secret' };
    for (const own of [
      manifest(secret, 'gc-guard', 'gc-guard'),
      manifest({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' }, 'gc-guard', 'gc-guard'),
      configMap('gc-guard', 'gc-guard'),
      configMap('gc-guard', 'gc-guard-deletes'),
    ]) {
      const { labels, annotations } = (await sandbox.objects.get(own)).metadata;
      await sandbox.objects.delete(own);
      await guard.create(own);
      await guard.patch(own, { metadata: { labels, annotations } });
    }
    await expect(guard.create(manifest(secret, 'gc-guard', 'other'))).rejects.toThrow(DENIED);
  });

  test('it cannot change a policy', async () => {
    const policy = manifest({ apiVersion: 'gcguard.io/v1alpha1', kind: 'GuardPolicy' }, undefined, 'default');
    await expect(guard.patch(policy, { spec: { mode: 'Audit' } })).rejects.toThrow(DENIED);
  });
});

// Kubernetes runs no admission on admission policies, so only RBAC can protect this one. docs/security.md says so.
test('only narrowed RBAC keeps the token from reading Secrets and editing the admission policy', async () => {
  const kind = { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingAdmissionPolicyBinding' };
  const path = await guard.path(kind, undefined, 'gc-guard');
  const edit = () => api.patch(path, { spec: { validationActions: ['Warn'] } }, { query: { dryRun: 'All' } });
  const secret = await create('Secret');
  expect((await edit()).spec.validationActions).toEqual(['Warn']);
  expect(await guard.get(secret)).toBeDefined();

  const rules = [{ apiGroups: [widget.group], resources: ['*'] }];
  await upgrade({ rbac: { owners: rules, dependents: rules, deleteVerb: true } });
  await expect.poll(() => edit().catch(({ code }) => code)).toBe(403);
  await expect(guard.get(secret)).rejects.toThrow('cannot get resource "secrets"');
  await holdAndLift(await create('Widget'));
});
