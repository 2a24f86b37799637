import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { ApiextensionsV1Api, KubeConfig } from '@kubernetes/client-node';
import { load } from 'js-yaml';
import pMap from 'p-map';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { confirmAbsent, waitUntilServed, waitUntilStable, watch } from '../../src/client/index.js';
import {
  CONFIG_MAP,
  configMap,
  DEFAULT_POLICY,
  EVERYTHING,
  manifest,
  referenceTo,
  startSandbox,
  uniqueName,
  waitFor,
} from './support/index.js';

const RBAC = 'rbac.authorization.k8s.io';
const CRD = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };
const DOCUMENTED_RULES = load(
  /```yaml\n(rules:.*?)```/s.exec(readFileSync('docs/client.md', 'utf8'))[1],
).rules;

let sandbox, objects, widget, extension;

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  objects = sandbox.objects;
  widget = await sandbox.defineKind();
  extension = await sandbox.addExtension();
});

/** A KubeConfig with its own proxy and namespace: an administrator's, or a ServiceAccount's with these rules. */
async function client(rules?) {
  const proxy = await sandbox.proxy(uniqueName('client'));
  const namespace = await objects.namespace();
  let token;
  if (rules) {
    const rbac = (kind) => manifest({ apiVersion: `${RBAC}/v1`, kind }, undefined, namespace);
    await objects.createAll([
      manifest({ apiVersion: 'v1', kind: 'ServiceAccount' }, namespace, 'client'),
      { ...rbac('ClusterRole'), rules },
      {
        ...rbac('ClusterRoleBinding'),
        roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: namespace },
        subjects: [{ kind: 'ServiceAccount', namespace, name: 'client' }],
      },
    ]);
    token = await sandbox.token(namespace, 'client');
  }
  const config = new KubeConfig();
  config.loadFromFile(sandbox.kubeconfigFor(proxy.url, token));
  const ask = async (object, extra?) => {
    const { verdict, reason } = await confirmAbsent(config, { ...referenceTo(object), namespace, ...extra });
    return `${verdict} ${reason}`;
  };
  const create = (kind, ...names) => objects.createAll(names.map((name) => manifest(kind, namespace, name)));

  /** Resolves after the first list, with the later events as text. */
  const follow = async ({ apiVersion, kind }, options?) => {
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    const events = [];
    let synced = false;
    void (async () => {
      const all = { ...options, signal: stop.signal };
      for await (const { type, object } of watch(config, { apiVersion, kind, namespace }, all)) {
        if (object && synced) events.push(`${type} ${object.metadata.name}`);
        synced ||= type === 'synced';
      }
    })();
    await waitFor('the first list', () => synced);
    return events;
  };

  /** Runs `work` while the watch is down and cannot resume. */
  const outage = async (work) => {
    const failed = proxy.record();
    const lift = proxy.inject(EVERYTHING, { status: 503 });
    proxy.cut();
    await waitFor('a refused attempt', () => failed.seen.some(({ code }) => code === 503));
    await work();
    lift();
  };
  return { config, proxy, namespace, ask, create, follow, outage };
}

const reading = ({ group }) => ({ apiGroups: [group], resources: ['*'], verbs: ['get', 'list', 'watch'] });

describe('confirmAbsent', () => {
  test('tells alive, replaced and deleted apart, by UID or by name, with the documented permissions', async () => {
    const { ask, create } = await client([reading(widget), ...DOCUMENTED_RULES]);
    const [first] = await create(widget, 'a');
    await expect.poll(() => ask(first)).toBe('Alive Found');
    expect(await ask(first, { uid: undefined })).toBe('Alive Found');
    expect(await ask(first, { apiVersion: `${widget.group}/v0` })).toBe('Alive VersionUnserved');
    expect(await ask(first, { namespace: undefined })).toBe('Unknown InvalidScope');

    await objects.delete(first);
    expect(await ask(first, { uid: undefined })).toBe('Gone NotFound');
    await create(widget, 'a');
    expect(await ask(first, { uid: undefined })).toBe('Alive Found');
    expect(await ask(first)).toBe('Gone Replaced');
  });

  test('answers Unknown to a false 404, a 401 and an unreachable server', async () => {
    const { ask, create, proxy } = await client();
    const [owner] = await create(widget, 'a');
    for (const [fault, verdict] of [
      [{ status: 404, body: '404 page not found' }, 'Unknown UnprovenNotFound'],
      [{ status: 404 }, 'Unknown UnprovenNotFound'],
      [{ status: 401 }, 'Unknown Unauthorized'],
      ['cut', 'Unknown Unreachable'],
    ]) {
      const lift = proxy.inject(/widgets/, fault);
      expect(await ask(owner)).toBe(verdict);
      lift();
    }
    expect(await ask(owner)).toBe('Alive Found');
  });

  test('costs one request on one connection once it is warm', async () => {
    const { ask, create, proxy } = await client();
    const [owner] = await create(widget, 'a');
    await ask(owner);
    const { seen } = proxy.record();
    for (let call = 0; call < 20; call++) await ask(owner);
    expect(seen).toHaveLength(20);
    expect(Math.max(...seen.map(({ connection }) => connection))).toBeLessThanOrEqual(2);
  });

  test("a switch of context moves new calls, and gives a running watch no other cluster's token", async () => {
    const [first, second] = [await client(), await client([])];
    const [owner] = await first.create(widget, 'a');
    const events = await first.follow(widget);
    first.config.loadFromString(second.config.exportConfig());
    expect(await first.ask(owner)).toBe('Unknown Forbidden');

    // A 401 makes the watch read its credentials again.
    const { seen } = first.proxy.record();
    const lift = first.proxy.inject(EVERYTHING, { status: 401 });
    first.proxy.cut();
    await waitFor('a second try', () => seen.length >= 2);
    lift();
    await first.create(widget, 'b');
    await expect.poll(() => events).toEqual(['added b']);
  });

  test.each([
    [() => confirmAbsent({}, { ...CONFIG_MAP, name: 'a' }), /must be a KubeConfig/],
    [(config) => confirmAbsent(config, CONFIG_MAP), /needs a name/],
    [(config) => confirmAbsent(config, { ...CONFIG_MAP, name: 'a', uid: 1 }), /uid must be a string/],
    [(config) => waitUntilServed(config, { apiVersion: 'a/b/c', kind: 'A' }), /not an apiVersion/],
    [(config) => waitUntilServed(config, { apiVersion: 'v1' }), /give a kind/],
    [(config) => waitUntilStable(config, { settleMs: '30s' }), /settleMs must be a number/],
    [(config) => watch(config, CONFIG_MAP, { labelSelector: 'a b c' }).next(), /400.*unable to parse/],
  ])('bad input %# names its cause', async (call, message) => {
    await expect(call((await client()).config)).rejects.toThrow(message);
  });
});

describe('watch', () => {
  test('delivers what happened in an outage, a replaced object before its successor', async () => {
    const { create, follow, outage } = await client();
    const [changed, deleted, replaced] = await create(CONFIG_MAP, 'changed', 'deleted', 'replaced', 'same');
    const events = await follow(CONFIG_MAP);
    await outage(async () => {
      await objects.patch(changed, { data: { a: 'b' } });
      await Promise.all([objects.delete(deleted), objects.delete(replaced)]);
      await create(CONFIG_MAP, 'replaced');
    });
    await expect
      .poll(() => events)
      .toEqual(['modified changed', 'deleted replaced', 'added replaced', 'deleted deleted']);
  });

  test('does not call an object deleted that only left the selector', async () => {
    const { namespace, follow } = await client();
    const [relabelled, deleted] = await objects.createAll(
      ['relabelled', 'deleted'].map((name) => ({
        ...CONFIG_MAP,
        metadata: { namespace, name, labels: { a: 'b' } },
      })),
    );
    const events = await follow(CONFIG_MAP, { labelSelector: 'a=b' });
    await objects.patch(relabelled, { metadata: { labels: null } });
    await objects.delete(deleted);
    await expect.poll(() => events.toSorted()).toEqual(['deleted deleted', 'unmatched relabelled']);
  });

  test("proves an aggregated object's deletion, which a lookup alone cannot", async () => {
    const [watching, blind] = [await client(), await client()];
    const [gadget] = await watching.create(extension.gadget, 'last');
    const events = await watching.follow(extension.gadget);
    await objects.delete(gadget);
    await expect.poll(() => events).toEqual(['deleted last']);
    expect(await watching.ask(gadget)).toBe('Gone DeletionSeen');
    expect(await blind.ask(gadget, { namespace: watching.namespace })).toBe('Unknown AggregatedNotFound');
  });

  test('takes an empty aggregated store for no deletion, however long it lasts', async () => {
    const { create, follow, ask, proxy } = await client();
    const [gadget] = await create(extension.gadget, 'a');
    const events = await follow(extension.gadget, { settleMs: 0 });
    extension.stop();
    await extension.start({ cold: true });
    await extension.available(true);
    const lookups = proxy.record(/gadgets\/a$/).seen;
    await waitFor('several lookups', () => lookups.filter(({ code }) => code === 404).length >= 3);
    expect(await ask(gadget)).toBe('Unknown AggregatedNotFound');
    extension.warm();
    await expect.poll(() => [...new Set(events)]).toEqual(['unconfirmed a', 'modified a']);
  });

  test('starts the settle time anew when a store that was empty for long begins to fill', async () => {
    const { create, follow, ask } = await client();
    const events = await follow(extension.gadget, { settleMs: 500 });
    const loading = { ...extension.gadget, metadata: { name: 'loading', uid: randomUUID() } };
    const emptyFrom = performance.now();
    while (performance.now() - emptyFrom < 1000) expect(await ask(loading)).toMatch(/^Unknown/);
    await create(extension.gadget, 'first');
    await expect.poll(() => events).toEqual(['added first']);
    expect(await ask(loading)).toBe('Unknown AggregatedNotFound');
    await expect.poll(() => ask(loading)).toBe('Gone AbsenceSettled');
  });

  test.each([
    ['an aggregated API', () => [extension.gadget, undefined]],
    ['a CRD, without the right to read APIServices', () => [widget, [reading(widget)]]],
  ])('confirms a missed deletion after the settle time, for %s', async (_, setting) => {
    const [kind, rules] = setting();
    const { create, follow, outage } = await client(rules);
    const [deleted] = await create(kind, 'deleted', 'other');
    const events = await follow(kind, { settleMs: 500 });
    await outage(() => objects.delete(deleted));
    await expect.poll(() => events).toEqual(['unconfirmed deleted', 'deleted deleted']);
  });

  test('delivers the objects of a CRD that was deleted in an outage', async () => {
    const kind = await sandbox.defineKind();
    const [watching, blind] = [await client([reading(kind), ...DOCUMENTED_RULES]), await client()];
    const [object] = await watching.create(kind, 'a');
    const events = await watching.follow(kind);
    await watching.outage(async () => {
      await objects.delete(kind.crd);
      await objects.gone(kind.crd);
    });
    await expect.poll(() => events).toEqual(['deleted a']);
    expect(await watching.ask(object)).toBe('Gone CRDDeleted');
    expect(await blind.ask(object)).toMatch(/^Unknown/);
  });

  test('takes a deleted APIService for no deletion', async () => {
    const { create, follow, ask, proxy } = await client();
    const [gadget] = await create(extension.gadget, 'a');
    const events = await follow(extension.gadget, { settleMs: 0 });
    await extension.unregister();
    const { seen } = proxy.record();
    proxy.cut();
    await waitFor('several attempts', () => seen.filter(({ code }) => code === 404).length >= 3);
    expect(await ask(gadget)).toMatch(/^Unknown/);
    await extension.register();
    await create(extension.gadget, 'b');
    await expect.poll(() => events).toEqual(['added b']);
  });
});

describe('waitUntilServed', () => {
  test("listing a kind at once after its CRD's ADDED event never fails in 100 tries", async () => {
    const { config } = await client();
    const definitions = config.makeApiClient(ApiextensionsV1Api);
    const group = `${uniqueName('many')}.example.com`;
    const list = async (resource) => (await sandbox.api.send({ path: `/apis/${group}/v1/${resource}` })).code;
    const tries = [];
    let creating;
    for await (const { type, object } of watch(config, CRD)) {
      if (type === 'synced') {
        const versions = [
          { name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } },
        ];
        const define = (index) => {
          const names = { kind: `Kind${index}`, plural: `kind${index}s` };
          const spec = { group, scope: 'Cluster', names, versions };
          return definitions.createCustomResourceDefinition({
            body: { metadata: { name: `${names.plural}.${group}` }, spec },
          });
        };
        creating ??= pMap(Array(100).keys(), define, { concurrency: 4 });
      }
      if (type !== 'added' || object.spec.group !== group) continue;
      const { kind, plural } = object.spec.names;
      const waited = waitUntilServed(config, { apiVersion: `${group}/v1`, kind });
      if (tries.push(waited.then(() => list(plural))) === 100) break;
    }
    await creating;
    expect(await Promise.all(tries)).toEqual(Array(100).fill(200));
  });

  test('waits while a name conflict keeps a CRD from being Established, when a plain list gets 404', async () => {
    const { config } = await client();
    const { group, apiVersion, crd } = await sandbox.defineKind();
    const spec = { ...crd.spec, names: { kind: 'Widget', plural: 'rivals' } };
    await objects.create({ ...manifest(CRD, undefined, `rivals.${group}`), spec });
    const list = async () => (await sandbox.api.send({ path: `/apis/${apiVersion}/rivals` })).code;
    const causes = [];
    const served = waitUntilServed(
      config,
      { apiVersion, resource: 'rivals' },
      { onWait: (why) => causes.push(why) },
    );
    await expect.poll(() => causes.at(-1)).toMatch(/rivals is not served/);
    expect(await list()).toBe(404);

    await objects.delete(crd);
    expect(await served).toEqual({ apiVersion, kind: 'Widget', resource: 'rivals', namespaced: true });
    expect(await list()).toBe(200);
  });

  test('says what was missing when it is aborted', async () => {
    const { config } = await client();
    const stop = new AbortController();
    const options = { signal: stop.signal, onWait: () => stop.abort() };
    await expect(
      waitUntilServed(config, { apiVersion: 'v1', kind: 'Nothing' }, options),
    ).rejects.toMatchObject({
      name: 'AbortError',
      message: expect.stringMatching(/Nothing is not served/),
    });
  });
});

describe('waitUntilStable', () => {
  function waiting(config, options?) {
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    const causes = [];
    const result = waitUntilStable(config, {
      ...options,
      signal: stop.signal,
      onWait: (why) => causes.push(why),
    });
    result.catch(() => undefined);
    return { result, because: (cause) => expect.poll(() => causes.at(-1)).toMatch(cause) };
  }

  test('without the guard, waits out an absent apiserver and then the settle time, with no permission', async () => {
    const { config, proxy } = await client([]);
    proxy.refuse();
    const { result, because } = waiting(config, { settleMs: 1000 });
    await because(/cannot reach the apiserver/);
    await proxy.accept();
    const back = performance.now();
    expect(await result).toEqual({ source: 'readyz', message: expect.stringMatching(/not installed/) });
    expect(performance.now() - back).toBeGreaterThanOrEqual(1000);
  });

  describe('with the guard', () => {
    let release;
    beforeAll(async () => {
      release = await sandbox.protect({ policy: { settle: '1s' } });
    });
    const declare = async () => {
      const kind = { apiVersion: DEFAULT_POLICY.apiVersion, kind: 'RestartWindow' };
      const window = await objects.create({ ...manifest(kind, undefined, uniqueName('upgrade')), spec: {} });
      await release.condition('ControlPlaneStable', 'False');
      return window;
    };

    test('follows a declared window, with the documented permissions', async () => {
      const { config } = await client(DOCUMENTED_RULES);
      await release.condition('ControlPlaneStable');
      const window = await declare();
      const { result, because } = waiting(config, { requireGuard: true });
      await because(window.metadata.name);
      await objects.delete(window);
      expect((await result).source).toBe('guard');
    });

    test('names a missing permission', async () => {
      await expect(waitUntilStable((await client([])).config)).rejects.toThrow(/"get" on guardpolicies/);
    });

    test('does not take a True from before an outage for news', async () => {
      const { config, proxy } = await client();
      await release.condition('ControlPlaneStable');
      const lift = proxy.inject(/readyz/, { status: 500 });
      const { because } = waiting(config, { settleMs: 600_000 });
      await because(/readyz answers 500/);
      lift();
      await because(/just come back/);
    });

    test("does not believe a dead guard's True, and still obeys its False", async () => {
      const { config } = await client();
      await release.condition('ControlPlaneStable');
      await release.guard.kill();
      await expect.poll(async () => (await waitUntilStable(config)).message).toMatch(/no guard is renewing/);
      const strict = waiting(config, { requireGuard: true });
      await strict.because(/no guard is renewing/);
      await release.start();
      expect((await strict.result).source).toBe('guard');

      await declare();
      await release.guard.kill();
      await waiting(config, { settleMs: 0 }).because(/; no guard is renewing [^;]*$/);
    });
  });
});

test('a process ends by itself when its calls are done or aborted, even against a silent server', async () => {
  const [healthy, silent] = [await client(), await client()];
  silent.proxy.freeze();
  await objects.create(configMap(healthy.namespace, 'a'));
  const script = `
    import { KubeConfig } from '@kubernetes/client-node';
    import * as client from 'gc-guard/client';
    const [healthy, silent] = JSON.parse(process.argv[2]).map((text) => {
      const config = new KubeConfig();
      config.loadFromString(text);
      return config;
    });
    const kind = { apiVersion: 'v1', kind: 'ConfigMap', namespace: '${healthy.namespace}' };
    const reference = { ...kind, name: 'b', uid: '${randomUUID()}' };
    for await (const event of client.watch(healthy, kind)) break;
    const { verdict } = await client.confirmAbsent(healthy, reference);
    const signal = AbortSignal.timeout(500);
    const aborted = await Promise.allSettled([
      client.confirmAbsent(silent, reference, { signal }),
      client.waitUntilServed(silent, kind, { signal }),
      client.waitUntilStable(silent, { signal }),
      client.watch(silent, kind, { signal }).next(),
    ]);
    // An unreferenced timer fires only if something else keeps the process alive.
    setTimeout(() => console.log('kept alive by', process.getActiveResourcesInfo()), 2500).unref();
    console.log(verdict, ...aborted.map(({ reason, value }) => reason?.name ?? value.done));`;
  const configs = JSON.stringify([healthy, silent].map(({ config }) => config.exportConfig()));
  const { stdout } = await sandbox.run(process.execPath, ['--input-type=module', '-', configs], {
    input: script,
  });
  expect(stdout).toBe('Gone TimeoutError TimeoutError TimeoutError true\n');
});
