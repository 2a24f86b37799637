import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { CHART } from '../support/index.js';
import { ALL_PARTS, HELMS, render, renderText, ROOT } from './support/render.js';

const podSpecs = (all) =>
  all.flatMap(({ kind, spec }) => (kind === 'Pod' ? [spec] : spec?.template ? [spec.template.spec] : []));

test('renders the same every time, under Helm 3 and 4', async () => {
  expect(await renderText(ALL_PARTS)).toBe(await renderText(ALL_PARTS));
  const [three, four] = await Promise.all(HELMS.map((helm) => render(ALL_PARTS, { helm })));
  expect(three.all).toHaveLength(four.all.length);
  expect(three.all).toEqual(expect.arrayContaining(four.all));
});

test('gives GitOps tools each object once', async () => {
  const names = (await render(ALL_PARTS)).all.map(({ kind, metadata }) => `${kind}/${metadata.name}`);
  expect(names).toContain('CustomResourceDefinition/guardpolicies.gcguard.io');
  expect(names).toEqual([...new Set(names)]);
});

test('reads values with a byte order mark, CRLF and comments', async () => {
  const { find } = await render('\uFEFF# Ours\r\npolicy:\r\n  settle: 2s # short\r\n');
  expect(find('GuardPolicy', 'default').spec).toEqual({ mode: 'Enforce', settle: '2s' });
});

describe.each(HELMS)('Helm %s rejects', (helm) => {
  const digest = `sha256:${'0'.repeat(64)}`;
  test.each([
    ['an unknown value', { replicaCount: 3 }, /replicaCount/],
    ['an unknown nested value', { webhook: { prot: 1 } }, /prot/],
    ['an unknown field of the policy', { policy: { setle: '1s' } }, /setle/],
    ['an unknown mode', { policy: { mode: 'enforce' } }, /policy.mode/],
    ['a duration without a unit', { policy: { settle: '30' } }, /policy.settle/],
    ['a privileged port', { webhook: { port: 443 } }, /webhook.port/],
    ['a budget that blocks every drain', { podDisruptionBudget: { maxUnavailable: 0 } }, /maxUnavailable/],
    ['a rule without resources', { rbac: { owners: [{ apiGroups: ['a'] }] } }, /resources/],
    ['one port for two servers', { webhook: { port: 8080 } }, /webhook.port and metrics.port must differ/],
    ['one Service port for both', { webhook: { servicePort: 8080 } }, /servicePort and metrics.port/],
    ['a tag with a digest', { image: { tag: 'a', digest } }, /image.tag/],
    [
      'a NetworkPolicy on the host network',
      { hostNetwork: true, networkPolicy: { enabled: true } },
      /hostNetwork/,
    ],
    [
      'an issuer without cert-manager',
      { certificates: { certManager: { issuerRef: { name: 'a' } } } },
      /certManager.enabled/,
    ],
  ])('%s', async (_, values, message) => {
    await expect(render(values, { helm })).rejects.toThrow(message);
  });
});

test('rejects a FlowSchema where Kubernetes has none', async () => {
  const rendering = render({ flowSchema: { enabled: true } }, { kubernetes: '1.18.8' });
  await expect(rendering).rejects.toThrow('needs Kubernetes 1.20');
});

test('gives the hooks the image and placement of the replicas, but keeps them out of the Service', async () => {
  const digest = `sha256:${'a'.repeat(64)}`;
  const shared = {
    imagePullSecrets: [{ name: 'pull' }],
    nodeSelector: { pool: 'system' },
    tolerations: [{ operator: 'Exists' }],
  };
  const podLabels = { 'app.kubernetes.io/component': 'guard', team: 'a: b' };
  const { all, find } = await render({
    ...shared,
    podLabels,
    image: { repository: 'example.com/g', digest },
  });
  expect(podSpecs(all)).toHaveLength(3);
  for (const spec of podSpecs(all)) {
    const container = { image: `example.com/g@${digest}`, securityContext: { readOnlyRootFilesystem: true } };
    expect(spec).toMatchObject({ ...shared, containers: [container] });
  }
  const { selector } = find('Service').spec;
  expect(find('Deployment').spec.template.metadata.labels).toMatchObject({ ...selector, team: 'a: b' });
  expect(find('Pod', 'gc-guard-canary').metadata.labels).not.toMatchObject(selector);
  expect(find('Job', 'gc-guard-off').spec.template.metadata.labels).not.toMatchObject(selector);
});

test('puts the common labels on every object of the release', async () => {
  const { all } = await render({ ...ALL_PARTS, commonLabels: { team: 'platform' } });
  const unlabelled = all.filter(({ metadata }) => metadata.labels.team !== 'platform');
  expect(unlabelled.map(({ kind }) => kind)).toEqual(Array(2).fill('CustomResourceDefinition'));
});

test('on the host network, frees a port before it rolls', async () => {
  const { spec } = (await render({ hostNetwork: true, webhook: { port: 10260 } })).find('Deployment');
  expect(spec.strategy.rollingUpdate).toEqual({ maxSurge: 0, maxUnavailable: 1 });
  expect(spec.template.spec.hostNetwork).toBe(true);
  expect(spec.template.spec.containers[0].args).toContain('--webhook-port=10260');
});

test("asks the user's issuer for the Secret that the guard is told to read", async () => {
  const issuerRef = { name: 'company', kind: 'ClusterIssuer' };
  const { all, find } = await render({ certificates: { certManager: { enabled: true, issuerRef } } });
  const { spec } = find('Certificate');
  expect(spec).toMatchObject({ issuerRef, dnsNames: ['gc-guard.gc-guard.svc'] });
  expect(all.filter(({ kind }) => kind === 'Issuer')).toEqual([]);
  expect(find('Deployment').spec.template.spec.containers[0].args).toContain(
    `--tls-secret=${spec.secretName}`,
  );
});

test('docs/install.md describes every value', () => {
  const page = readFileSync(`${ROOT}/docs/install.md`, 'utf8');
  const { properties } = JSON.parse(readFileSync(`${CHART}/values.schema.json`, 'utf8'));
  const undocumented = (values, schemas, prefix = '') =>
    Object.keys(values).flatMap((key) => {
      if (page.includes(`\`${prefix}${key}\``)) return [];
      const nested = schemas[key].properties;
      return nested ? undocumented(values[key], nested, `${prefix}${key}.`) : [prefix + key];
    });
  expect(undocumented(load(readFileSync(`${CHART}/values.yaml`, 'utf8')), properties)).toEqual([]);
});
