import type { Kind } from './objects.js';
import type { Backend, Proxy } from './proxy.js';
import type { Sandbox } from './sandbox.js';
import type { Trigger } from './trigger.js';
import type { KubernetesVersion } from './binaries.js';
import type { CustomKind } from './custom-kind.js';
import type { Extension } from './extension.js';
import { waitFor } from './wait.js';

/** An API for owners, and a fault that makes it deny them. No reply is forged. */
export interface Setting {
  kind: Kind;
  /** The apiVersion in the dependents' references, if not the kind's own. */
  referenceVersion?: string;
  spec?: object;
  custom?: CustomKind;
  extension?: Extension;
  /** Resolves when the fault is in force and the GC is free to run into it. */
  begin(trigger: Trigger): Promise<void>;
  /** Resolves when the owners are served again. */
  end(): Promise<void>;
}

export interface Scenario {
  story: string;
  /** The control plane on which it loses objects, if not the default one. */
  version?: KubernetesVersion;
  prepare(sandbox: Sandbox): Promise<Setting>;
}

const OLD_APISERVER: KubernetesVersion = '1.33.4';
const MAX_RESTARTS = 10;
/** Newer apiservers answer 503 until they know their APIServices, so another restart would not help. */
const LAST_MINOR_WITH_EARLY_404 = 22;

async function versionUnserved(sandbox: Sandbox): Promise<Setting> {
  const custom = await sandbox.defineKind();
  return {
    kind: custom,
    custom,
    referenceVersion: `${custom.group}/v1beta1`,
    begin: (trigger) => trigger.atLookup(() => custom.serve('v1beta1', false)),
    end: () => custom.serve('v1beta1', true),
  };
}

async function apiServiceRecreated(sandbox: Sandbox): Promise<Setting> {
  const extension = await sandbox.addExtension();
  return {
    kind: extension.gadget,
    extension,
    begin: (trigger) => trigger.atLookup(() => extension.unregister()),
    end: () => extension.register(),
  };
}

async function mixedVersions(sandbox: Sandbox): Promise<Setting> {
  const { apiservers, proxies, kcm, objects } = sandbox;
  const kind = { apiVersion: 'resource.k8s.io/v1', kind: 'ResourceClaim' };
  let old = apiservers.find(({ options }) => options.version === OLD_APISERVER);
  if (old && !old.pid) await old.start();
  old ??= await sandbox.addApiserver({ version: OLD_APISERVER });
  await waitFor('ResourceClaims to be served', () => objects.serves(kind));

  const before = new Map<Proxy, Backend[]>();
  const move = (proxy: Proxy, backends: Backend[]): void => {
    proxy.route(...backends);
    // Nobody but the GC, whose lookups are waiting, keeps a watch on the server that it has left.
    if (proxy !== kcm.proxy) proxy.cut();
  };
  return {
    kind,
    spec: { devices: { requests: [{ name: 'device', exactly: { deviceClassName: 'example.com' } }] } },
    begin: (trigger) =>
      trigger.atLookup(() => {
        for (const proxy of proxies.values()) {
          before.set(proxy, proxy.backends);
          move(proxy, [old]);
        }
      }),
    end: () => Promise.resolve(before.forEach((backends, proxy) => move(proxy, backends))),
  };
}

async function aggregatedColdStart(sandbox: Sandbox): Promise<Setting> {
  const extension = await sandbox.addExtension();
  return {
    kind: extension.gadget,
    extension,
    begin: (trigger) =>
      trigger.atRelist(async () => {
        extension.stop();
        await extension.start({ cold: true });
        await extension.available(true);
      }),
    end: () => Promise.resolve(extension.warm()),
  };
}

async function apiserverRestart(sandbox: Sandbox): Promise<Setting> {
  const { apiserver } = sandbox;
  const extension = await sandbox.addExtension();
  const restarts = (await apiserver.minor()) <= LAST_MINOR_WITH_EARLY_404 ? MAX_RESTARTS : 1;
  const collection = await sandbox.objects.path(extension.gadget);
  // Unlike an administrator, this client is refused until RBAC is loaded, just as the GC is.
  const client = sandbox.connect(sandbox.kubeconfigFor(apiserver.url, sandbox.keys.tokens.controllerManager));
  const admitted = async (): Promise<boolean> => (await client.send({ path: collection })).code !== 403;
  return {
    kind: extension.gadget,
    extension,
    async begin(trigger) {
      // The 404s last for a fraction of a second, which the GC can miss.
      for (let round = 0; round < restarts && trigger.falseAnswers === 0; round++) {
        let started: Promise<unknown> = Promise.resolve();
        await trigger.atLookup(async () => {
          await apiserver.kill();
          const listening = waitFor('the apiserver to listen', admitted, { everyMs: 2, timeoutMs: 120_000 });
          await Promise.race([(started = apiserver.start()), listening]);
        });
        await started;
        await extension.available(true);
      }
    },
    end: () => extension.available(true),
  };
}

export const SCENARIOS = {
  'version-unserved': {
    story: 'The references name v1beta1 of a CRD, and an upgrade stops serving that version.',
    prepare: versionUnserved,
  },
  'apiservice-recreated': {
    story: "The owners' APIService is deleted and made again, as a chart upgrade does.",
    prepare: apiServiceRecreated,
  },
  'mixed-versions': {
    story:
      "During an upgrade, the load balancer moves clients to an older apiserver that lacks the owners' API.",
    prepare: mixedVersions,
  },
  'aggregated-cold-start': {
    story: "The owners' extension server restarts, and answers before it has loaded its store.",
    prepare: aggregatedColdStart,
  },
  'apiserver-restart': {
    story:
      'kube-apiserver restarts, and answers 404 for an aggregated API until it has read its APIServices.',
    version: '1.22.4',
    prepare: apiserverRestart,
  },
} satisfies Record<string, Scenario>;

export type ScenarioName = keyof typeof SCENARIOS;
