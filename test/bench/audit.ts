import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import pMap from 'p-map';
import { collectable, Discovery } from '../../src/kube/discovery.js';
import { resourceName } from '../../src/kube/paths.js';
import { binary } from '../../src/sandbox/binaries.js';
import { BUNDLE } from '../../src/sandbox/guard.js';
import { manifest, referenceTo, type Stored } from '../../src/sandbox/objects.js';
import { Sandbox } from '../../src/sandbox/sandbox.js';
import { waitFor } from '../../src/sandbox/wait.js';

export interface AuditFigures {
  objects: number;
  auditSeconds: number;
  auditCpuSeconds: number;
  auditPeakMiB: number;
  kubectlSeconds: number;
  kubectlCpuSeconds: number;
  statusSeconds: number;
  whySeconds: number;
}

const NAMESPACES = 20;
/** etcd takes at most 128 operations in a transaction. */
const APPS_PER_TRANSACTION = 12;

const appName = (index: number) => `app-${String(index).padStart(7, '0')}`;
const namespaceOf = (index: number) => `team-${String(index % NAMESPACES).padStart(2, '0')}`;

/** Ten objects: a Widget that owns two ConfigMaps, a Secret and a Deployment, with its ReplicaSet and four Pods. */
async function createApp(sandbox: Sandbox): Promise<Stored[]> {
  const { objects } = sandbox;
  const [namespace, name] = [namespaceOf(0), appName(0)];
  const labels = { app: name };
  const spec = {
    containers: [{ name: 'main', image: 'example.com/app:1.0', ports: [{ containerPort: 8080 }] }],
  };
  const workload = {
    replicas: 4,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec },
  };
  const child = (apiVersion: string, kind: string, suffix: string, owner: Stored, body: object) =>
    objects.create({
      ...manifest({ apiVersion, kind }, namespace, name + suffix, [referenceTo(owner)]),
      ...body,
    });

  const widget = await objects.create({
    ...manifest(await sandbox.defineKind(), namespace, name),
    spec: { size: 4 },
  });
  const deployment = await child('apps/v1', 'Deployment', '', widget, { spec: workload });
  const replicaSet = await child('apps/v1', 'ReplicaSet', '', deployment, { spec: workload });
  const rest = await Promise.all([
    ...['-a', '-b', '-c', '-d'].map((suffix) => child('v1', 'Pod', suffix, replicaSet, { spec })),
    ...['-a', '-b'].map((suffix) =>
      child('v1', 'ConfigMap', suffix, widget, { data: { settings: 'x'.repeat(500) } }),
    ),
    child('v1', 'Secret', '', widget, { stringData: { password: 'x'.repeat(40) } }),
  ]);
  return [widget, deployment, replicaSet, ...rest];
}

/**
 * Returns a function that adds copies of the app straight to etcd, many times faster than the API would. Names and
 * UIDs keep their length, so the stored protobuf stays valid.
 */
async function cloner(sandbox: Sandbox, app: Stored[]) {
  const etcd = async (method: string, body: object) => {
    const reply = await fetch(`${sandbox.etcd.url}/v3/kv/${method}`, {
      method: 'POST',
      body: JSON.stringify(body),
    });
    if (!reply.ok) throw new Error(`etcd's ${method} answered ${reply.status}: ${await reply.text()}`);
    return reply.json();
  };
  const { kvs } = await etcd('range', { key: btoa('/registry/'), range_end: btoa('/registry0') });
  const stored = kvs
    .map(({ key, value }) => [atob(key), atob(value)])
    .filter(([key]) => key.includes(appName(0)));
  const variable = new RegExp(
    [appName(0), namespaceOf(0), ...app.map(({ metadata }) => metadata.uid)].join('|'),
    'g',
  );

  const copy = (index: number) => {
    const values = { [appName(0)]: appName(index), [namespaceOf(0)]: namespaceOf(index) };
    const fill = (text: string) => btoa(text.replace(variable, (match) => (values[match] ??= randomUUID())));
    return stored.map(([key, value]) => ({ request_put: { key: fill(key), value: fill(value) } }));
  };
  return async (from: number, to: number) => {
    const batches: number[][] = [];
    for (let index = from; index < to; index++)
      (batches[Math.floor((index - from) / APPS_PER_TRANSACTION)] ??= []).push(index);
    await pMap(batches, async (batch) => void (await etcd('txn', { success: batch.flatMap(copy) })), {
      concurrency: 4,
    });
  };
}

/** Runs a program several times with its output discarded, and returns the run of median length. */
async function timed(sandbox: Sandbox, command: string[], runs = 3) {
  const results = [];
  for (let run = 0; run < runs; run++) {
    const started = performance.now();
    const { stdout, stderr } = await sandbox.run('/bin/sh', [
      '-c',
      '"$@" >/dev/null && times',
      'sh',
      ...command,
    ]);
    const seconds = (performance.now() - started) / 1000;
    // The last two figures of `times` are the children's user and system time.
    const cpu = [...stdout.matchAll(/(\d+)m([\d.]+)s/g)]
      .slice(-2)
      .reduce((sum, [, m, s]) => sum + 60 * +m + +s, 0);
    results.push({ seconds, cpu, stderr });
  }
  return results.sort((a, b) => a.seconds - b.seconds)[Math.floor(runs / 2)];
}

/** Times `audit` against `kubectl get -A -o json` over the same resources, and `status` and `why` beside a running guard. */
export async function benchAudit(sizes: number[] = [10_000, 100_000]): Promise<AuditFigures[]> {
  const sandbox = await Sandbox.start({ kcm: false });
  try {
    const { objects, workspace } = sandbox;
    await objects.createAll(
      Array.from({ length: NAMESPACES }, (_, index) =>
        manifest({ apiVersion: 'v1', kind: 'Namespace' }, undefined, namespaceOf(index)),
      ),
    );
    const app = await createApp(sandbox);
    const clone = await cloner(sandbox, app);
    await sandbox.protect({ server: sandbox.apiserver.url });

    const resources = collectable((await new Discovery(sandbox.api).all()).resources).map(resourceName);
    const kubectl = [await binary('kubectl'), 'get', '-A', '-o', 'json'];
    // This fills kubectl's discovery cache, which its users have.
    await sandbox.kubectl(['api-resources']);
    const peakFile = workspace.path('peak');
    const reportPeak = workspace.write(
      'peak.cjs',
      `process.on('exit', () => require('fs').appendFileSync(${JSON.stringify(peakFile)}, process.resourceUsage().maxRSS + ' '));`,
    );
    const cli = [process.execPath, BUNDLE];

    const figures: AuditFigures[] = [];
    let apps = 1;
    for (const size of sizes.toSorted((a, b) => a - b)) {
      const wanted = Math.ceil(size / app.length);
      await clone(apps, wanted);
      apps = wanted;
      // Measure only once the apiserver's caches have taken it all in.
      for (const object of app) {
        const path = await objects.path(
          object,
          namespaceOf(apps - 1),
          object.metadata.name.replace(appName(0), appName(apps - 1)),
        );
        await waitFor(path, () => sandbox.api.get(path, { query: { resourceVersion: '0' } }), {
          timeoutMs: 300_000,
        });
      }

      workspace.write('peak', '');
      const audit = await timed(sandbox, [process.execPath, '--require', reportPeak, BUNDLE, 'audit']);
      const audited = Number(/on (\d+) objects: no findings\./.exec(audit.stderr)?.[1]);
      if (!(audited >= size)) throw new Error(`the audit did not cover ${size} objects: ${audit.stderr}`);
      const status = await timed(sandbox, [...cli, 'status']);
      const why = await timed(sandbox, [...cli, 'why', `pod/${appName(0)}-a`, '-n', namespaceOf(0)]);
      const baseline = await timed(sandbox, [...kubectl, resources.join()], size > 20_000 ? 1 : 3);
      figures.push({
        objects: size,
        auditSeconds: audit.seconds,
        auditCpuSeconds: audit.cpu,
        auditPeakMiB: Math.max(...readFileSync(peakFile, 'utf8').split(' ').map(Number)) / 1024,
        kubectlSeconds: baseline.seconds,
        kubectlCpuSeconds: baseline.cpu,
        statusSeconds: status.seconds,
        whySeconds: why.seconds,
      });
    }
    return figures;
  } finally {
    await sandbox.close();
  }
}
