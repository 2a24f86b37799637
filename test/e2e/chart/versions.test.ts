import { expect, test } from 'vitest';
import { DEFAULT_POLICY, manifest, sandboxForTest } from '../support/index.js';
import { ROOT } from './support/render.js';

const EXAMPLES = ['apply', '--filename', `${ROOT}/manifests/examples`];

const INVALID = [
  [{ mode: 'enforce' }, 'spec.mode'],
  [{ settle: '30' }, 'spec.settle'],
  [{ owners: [{ kinds: ['Widget'] }] }, /spec.owners.*group/],
  [{ objectSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } }, 'matchExpressions'],
  [
    { objectSelector: { matchExpressions: [{ key: 'a', operator: 'Exists', values: ['b'] }] } },
    'matchExpressions',
  ],
  [{ controllers: [{ user: 'a', maxDeletes: { count: 1, per: '0s' } }] }, 'maxDeletes.per'],
];

test.each([
  ['1.18.8', '3.19.0'],
  ['1.22.4', '4.2.0'],
  ['1.29.4', '3.19.0'],
] as const)('installs on Kubernetes %s with Helm %s, and its CRDs validate', async (version, helm) => {
  const sandbox = await sandboxForTest({ version, kcm: false });
  const values = {
    dashboard: { enabled: true },
    networkPolicy: { enabled: true },
    flowSchema: { enabled: version !== '1.18.8' },
  };
  await sandbox.install({ helm, values });
  expect((await sandbox.kubectl(EXAMPLES)).stdout.match(/ created$/gm)).toHaveLength(4);
  const create = (spec) =>
    sandbox.objects.create({ ...manifest(DEFAULT_POLICY, undefined, 'invalid'), spec });
  for (const [spec, field] of INVALID) await expect(create(spec)).rejects.toThrow(field);
});

test('manifests/ installs with kubectl alone, and its removal keeps the policies of others', async () => {
  const sandbox = await sandboxForTest({ kcm: false });
  await sandbox.kubectl(['apply', '--kustomize', `${ROOT}/manifests/crds`]);
  await sandbox.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
  // Pod Security warns of a Deployment that breaks the restricted profile.
  await sandbox.kubectl(['apply', '--kustomize', `${ROOT}/manifests`, '--warnings-as-errors']);
  expect((await sandbox.objects.get(DEFAULT_POLICY)).spec).toEqual({ mode: 'Enforce' });
  await sandbox.kubectl(EXAMPLES);
  await sandbox.kubectl(['delete', '--kustomize', `${ROOT}/manifests`, '--wait=false']);
  expect(await sandbox.objects.list(DEFAULT_POLICY)).toHaveLength(3);
});
