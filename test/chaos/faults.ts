import { pause } from '../../src/kube/time.js';
import { failure } from '../../src/sandbox/listener.js';
import { EVERYTHING, type Exchange, type Proxy } from '../../src/sandbox/proxy.js';
import type { ScenarioName } from '../../src/sandbox/scenarios.js';
import { Trigger } from '../../src/sandbox/trigger.js';
import type { FaultStep, KindName } from './plan.js';
import type { World } from './world.js';

export interface Stage extends World, FaultStep {
  namespace: string;
  placeBait(): Promise<void>;
}

interface Fault {
  /** How many of it are in a deck. The slow ones are rare. */
  weight: number;
  /** Faults that need the same thing take turns; all others overlap. */
  needs: string[];
  bait?: KindName;
  /** Resolves when the fault is over. */
  run(stage: Stage): Promise<unknown>;
}

/** A scenario's trigger cannot work while the GC is cut off. */
const GC_FAULTS = ['404', 'status', '401', 'stall', 'cut', 'refuse'].map((name) => `gc-${name}`);

async function lying({ log }: World, lie: () => Promise<unknown>) {
  log.lies++;
  await lie().finally(() => log.lies--);
}

async function lasting(ms: number, undo: () => unknown) {
  await pause(ms);
  await undo();
}

function scenario(name: ScenarioName, bait: KindName): Fault {
  const run = (stage: Stage) =>
    lying(stage, async () => {
      const { sandbox, settings, namespace, ms } = stage;
      await sandbox.kcm.kill();
      await stage.placeBait();
      await settings[name].begin(await Trigger.of(sandbox, settings[name].kind, namespace));
      await lasting(ms, settings[name].end);
    });
  return { weight: 1, needs: ['kcm', 'apiserver', 'etcd', ...GC_FAULTS], bait, run };
}

/** One object in a named group. The default policy leaves core owners unguarded, as no apiserver denies those. */
function isLookup({ method, path }: Exchange) {
  return method === 'GET' && path.startsWith('/apis/') && /-\d+-(\d+|anchor)$/.test(path);
}

function proxyFaults(client: 'gc' | 'guard') {
  const on = (
    name: string,
    weight: number,
    run: (proxy: Proxy, stage: Stage) => Promise<unknown>,
  ): Fault => ({
    weight,
    needs: [`${client}-${name}`],
    run: async (stage) => {
      const proxy = client === 'gc' ? stage.sandbox.kcm.proxy : stage.release?.proxy;
      if (proxy) await run(proxy, stage);
    },
  });
  const status = (code: number) =>
    on('status', 2, (proxy, { ms, roll }) => {
      const lift = proxy.inject(code === 410 ? ({ watch }) => watch : EVERYTHING, { status: code });
      // Only a new watch can be answered.
      if (code === 410 || roll % 4 === 0) proxy.cut();
      return lasting(ms, lift);
    });
  const faults = {
    '404': on('404', 10, (proxy, stage) => {
      // Neither names the object, so the guard must not believe them. The GC believes any 404.
      const body =
        stage.roll % 2 ? '404 page not found\n' : failure(404, 'the server could not find the resource');
      const match = client === 'guard' && stage.roll % 3 === 0 ? EVERYTHING : isLookup;
      return lying(stage, () => lasting(2 * stage.ms, proxy.inject(match, { status: 404, body })));
    }),
    '401': on('401', 4, (proxy, { ms, roll }) =>
      lasting(ms, roll % 2 ? proxy.retire() : proxy.inject(EVERYTHING, { status: 401 })),
    ),
    '410': status(410),
    '429': status(429),
    '500': status(500),
    '503': status(503),
    '504': status(504),
    stall: on('stall', 6, (proxy, { ms }) => lasting(2 * ms, proxy.freeze())),
    cut: on('cut', 3, async (proxy) => proxy.cut()),
    refuse: on('refuse', 2, (proxy, { ms }) => {
      proxy.refuse();
      return lasting(ms, () => proxy.accept());
    }),
  };
  return Object.fromEntries(Object.entries(faults).map(([name, fault]) => [`${client}-${name}`, fault]));
}

function killGuards(...replicas: number[]): Fault {
  const run = ({ release, ms, roll }: Stage) =>
    Promise.all(
      replicas.map(async (replica) => {
        const guard = release?.guards[replica];
        await guard?.kill(roll % 4 === 0 ? 'SIGTERM' : 'SIGKILL');
        await lasting(ms, () => guard?.start());
      }),
    );
  return { weight: 2, needs: replicas.map((replica) => `guard-${replica}`), run };
}

export const FAULTS: Record<string, Fault> = {
  'version-unserved': scenario('version-unserved', 'widget'),
  'apiservice-recreated': scenario('apiservice-recreated', 'recreated-gadget'),
  'mixed-versions': scenario('mixed-versions', 'claim'),
  'apiserver-restart': scenario('apiserver-restart', 'restarted-gadget'),
  'aggregated-cold-start': scenario('aggregated-cold-start', 'cold-gadget'),
  ...proxyFaults('gc'),
  ...proxyFaults('guard'),
  'kill-guard-0': killGuards(0),
  'kill-guard-1': killGuards(1),
  'kill-both-guards': killGuards(0, 1),
  'kill-controller-manager': {
    weight: 3,
    needs: ['kcm'],
    run: async ({ sandbox: { kcm }, ms }) => {
      await kcm.kill();
      await lasting(ms, () => kcm.spawn());
    },
  },
  'kill-apiserver': {
    weight: 1,
    needs: ['apiserver', 'etcd'],
    run: ({ sandbox }) => sandbox.apiserver.restart(),
  },
  'kill-etcd': {
    weight: 2,
    needs: ['etcd'],
    run: async ({ sandbox: { etcd }, ms }) => {
      await etcd.kill();
      await lasting(ms, () => etcd.start());
    },
  },
  'compact-history': {
    weight: 2,
    needs: ['etcd'],
    run: async ({ sandbox, settings }) => {
      for (const { extension } of Object.values(settings)) extension?.compact();
      await sandbox.etcd.compact();
    },
  },
};
