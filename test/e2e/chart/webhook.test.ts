import { once } from 'node:events';
import { connect } from 'node:tls';
import { Agent, request } from 'undici';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { HELD_LABEL } from '../../../src/api/marks.js';
import { GC_USER } from '../../../src/api/names.js';
import { issueAuthority, issueLeaf } from '../../../src/controller/issue.js';
import { pause } from '../../../src/kube/time.js';
import {
  CHART,
  configMap,
  DEFAULT_POLICY,
  manifest,
  referenceTo,
  startSandbox,
  waitFor,
} from '../support/index.js';

const CONFIGURATION = manifest(
  { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingWebhookConfiguration' },
  undefined,
  'gc-guard',
);
const KEPT = 'gc-guard keeps this object';
const DAY_MS = 86_400_000;

let sandbox, objects, release, widget, namespace, owner, dependent, collector;

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  ({ objects } = sandbox);
  widget = await sandbox.defineKind();
  await sandbox.kcm.start();
  namespace = await objects.namespace();
  owner = await objects.create(manifest(widget, namespace, 'owner'));
  dependent = await objects.create(configMap(namespace, 'dependent', [referenceTo(owner)]));
  const token = await sandbox.token('kube-system', 'generic-garbage-collector');
  collector = sandbox.connect(sandbox.kubeconfigFor(sandbox.apiserver.url, token));
});

/** What the apiserver says to a dry run of the GC deleting the dependent. */
async function review() {
  const path = await objects.path(dependent, namespace, 'dependent');
  return collector.delete(path, { dryRun: ['All'] }).then(() => 'deleted', String);
}

async function registered() {
  const { url, caBundle } = (await objects.get(CONFIGURATION)).webhooks[0].clientConfig;
  return { url: new URL(url), ca: Buffer.from(caBundle, 'base64').toString() };
}

/** The certificate of a new connection. Rejects unless the bundle verifies it. */
async function handshake({ replica }, ca) {
  const socket = connect({ host: '127.0.0.1', port: replica.webhookPort, ca });
  await once(socket, 'secureConnect');
  const certificate = socket.getPeerX509Certificate();
  socket.destroy();
  return certificate;
}

describe('with its own certificates', () => {
  beforeAll(async () => {
    release = await sandbox.protect({ replicas: 2, args: ['--cert-lifetime=15s'] });
    await waitFor('reviews', async () => (await review()).includes(KEPT));
  });
  afterAll(() => release.uninstall());

  test('the leaf and the authority are both renewed, and no review fails', async () => {
    const seen = release.guards.map(() => ({ leaves: new Set(), issuers: new Set() }));
    const deadline = Date.now() + 120_000;
    while (seen.some(({ issuers }) => issuers.size < 2)) {
      expect(Date.now(), 'the authority was never renewed').toBeLessThan(deadline);
      expect(await review()).toContain(KEPT);
      // The apiserver keeps its connection, so new ones show that the bundle is published before it is needed.
      const { ca } = await registered();
      for (const [index, guard] of release.guards.entries()) {
        const { fingerprint256, issuer } = await handshake(guard, ca);
        seen[index].leaves.add(fingerprint256);
        seen[index].issuers.add(issuer);
      }
      await pause(50);
    }
    expect(await review()).toContain(KEPT);
    expect(seen[0].leaves.size).toBeGreaterThan(2);
    expect(seen[1].issuers).toEqual(seen[0].issuers);
  });

  test('a review without the token marks nothing and tells nothing', async () => {
    const { url, ca } = await registered();
    const dispatcher = new Agent({ connect: { ca } });
    const send = async (path, reference) => {
      const oldObject = { ...dependent, metadata: { ...dependent.metadata, ownerReferences: [reference] } };
      const forged = {
        uid: '1',
        operation: 'DELETE',
        kind: { group: '', version: 'v1', kind: 'ConfigMap' },
        resource: { group: '', version: 'v1', resource: 'configmaps' },
        userInfo: { username: GC_USER },
        oldObject,
      };
      const body = JSON.stringify({
        apiVersion: 'admission.k8s.io/v1',
        kind: 'AdmissionReview',
        request: forged,
      });
      const reply = await request(url.origin + path, { method: 'POST', body, dispatcher });
      return [reply.statusCode, await reply.body.text()];
    };
    const token = url.pathname.split('/').at(-1);
    const nearMiss = token.slice(0, -1) + (token.endsWith('0') ? '1' : '0');
    const lookups = release.proxy.record(new RegExp(`/namespaces/${namespace}/`));
    for (const path of [
      '/',
      ...['', nearMiss, token.slice(0, -1), `${token}0`].map((each) => `/collector/default/${each}`),
    ]) {
      const living = await send(path, referenceTo(owner));
      expect(living[0]).toBe(404);
      expect(await send(path, referenceTo(owner, { name: 'absent' }))).toEqual(living);
    }
    expect(lookups.seen).toEqual([]);
    expect((await objects.get(dependent)).metadata).toEqual(dependent.metadata);

    // Control: with the token, the same review is answered and leads to a hold.
    expect(await send(url.pathname, referenceTo(owner))).toEqual([200, expect.stringContaining(KEPT)]);
    await expect.poll(() => lookups.seen.some(({ method }) => method === 'PATCH')).toBe(true);
    await expect
      .poll(async () => (await objects.get(dependent)).metadata.labels?.[HELD_LABEL])
      .toBeUndefined();
    lookups.stop();
    for (const guard of release.guards) expect(guard.log()).not.toContain(token);
    await dispatcher.close();
  });
});

describe('with cert-manager and narrowed RBAC', () => {
  const secret = manifest({ apiVersion: 'v1', kind: 'Secret' }, 'gc-guard', 'gc-guard-tls');
  const configMaps = [{ apiGroups: [''], resources: ['configmaps'] }];
  let values, authority;

  /** What cert-manager would write. */
  async function issue() {
    const { cert, key } = await issueLeaf(authority, '127.0.0.1', DAY_MS);
    return { 'tls.crt': cert, 'tls.key': key, 'ca.crt': authority.cert };
  }
  const served = async () => String(await handshake(release.guard, (await registered()).ca));

  beforeAll(async () => {
    for (const kind of ['Certificate', 'Issuer']) {
      await sandbox.defineKind({ group: 'cert-manager.io', kind, versions: ['v1'] });
    }
    values = {
      certificates: { certManager: { enabled: true } },
      policy: {
        owners: [{ group: widget.group, kinds: ['Widget'] }],
        dependents: [{ group: '', resources: ['configmaps'] }],
      },
      rbac: { owners: [], dependents: configMaps },
    };
    release = await sandbox.install({ values, args: ['--tls-secret=gc-guard-tls'] });
    authority = await issueAuthority(DAY_MS);
  });

  test('the guard is not ready until the Secret exists', async () => {
    const guard = await release.addGuard();
    guard.spawn();
    const readiness = async () => (await fetch(`${guard.metricsUrl}/readyz`)).text();
    await expect.poll(readiness).toContain('the certificate is not loaded');
    const stringData = await issue();
    await objects.create({ ...secret, type: 'kubernetes.io/tls', stringData });
    await expect.poll(served).toBe(stringData['tls.crt']);
  });

  test('a missing permission keeps dependents and shows the rule to add, until it is added', async () => {
    const ready = async () =>
      (await objects.get(DEFAULT_POLICY)).status.conditions.find(({ type }) => type === 'Ready');
    await expect.poll(ready).toMatchObject({
      status: 'False',
      reason: 'MissingPermission',
      message: expect.stringContaining(
        `{apiGroups: ["${widget.group}"], resources: ["widgets"], verbs: ["get", "list", "watch"]}`,
      ),
    });
    await expect.poll(review).toMatch(/keeps this object.*Unknown/);

    values.rbac.owners = [{ apiGroups: [widget.group], resources: ['widgets'] }];
    await sandbox.helm(['upgrade', 'gc-guard', CHART, '-n', 'gc-guard', '--values=-'], {
      input: JSON.stringify(values),
    });
    await release.condition('Ready');
    expect(await review()).toMatch(/keeps this object.*Alive/);
  });

  test('neither the role nor the webhooks have a wildcard group or resource', async () => {
    const role = manifest(
      { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole' },
      undefined,
      'gc-guard',
    );
    const { webhooks } = await objects.get(CONFIGURATION);
    const rules = [await objects.get(role), ...webhooks].flatMap((each) => each.rules);
    expect(rules.flatMap(({ apiGroups = [], resources = [] }) => [...apiGroups, ...resources])).not.toContain(
      '*',
    );
  });

  test('a renewed certificate, and one from a new authority, are served without a restart', async () => {
    for (const next of [authority, await issueAuthority(DAY_MS)]) {
      authority = next;
      const stringData = await issue();
      await objects.patch(secret, { stringData });
      await expect.poll(served).toBe(stringData['tls.crt']);
      await expect.poll(review).toContain(KEPT);
    }
  });

  test('real cleanup works, and the guard can drain', async () => {
    await release.condition('CollectorVerified');
    await objects.delete(owner);
    await objects.gone(dependent);
    const off = await sandbox.cli(['off', '--kubeconfig', release.kubeconfig, '--timeout=1m']);
    expect(off, off.stderr).toMatchObject({ code: 0 });
  });
});
