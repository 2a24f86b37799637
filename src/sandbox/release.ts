import { API_VERSION, GUARD } from '../api/names.js';
import { Balancer } from './balancer.js';
import type { HelmVersion } from './binaries.js';
import { CHART, Guard } from './guard.js';
import { manifest, type Manifest } from './objects.js';
import { LOOPBACK } from './ports.js';
import type { Proxy } from './proxy.js';
import type { Sandbox } from './sandbox.js';
import { waitFor } from './wait.js';

export const DEFAULT_POLICY: Manifest = manifest(
  { apiVersion: API_VERSION, kind: 'GuardPolicy' },
  undefined,
  'default',
);

export interface ReleaseOptions {
  /** The chart's values. */
  values?: object;
  /** Merged into the spec of `guardpolicy/default`. */
  policy?: object;
  helm?: HelmVersion;
  /** Default 1. With more, the webhook is reached through a balancer, as through a Service. */
  replicas?: number;
  /** More flags for `gc-guard run`. */
  args?: string[];
  /** Skips the proxy, for measurements. */
  server?: string;
}

/** The chart, installed by Helm, and its replicas, which run as child processes because there is no kubelet. */
export class Release {
  readonly namespace = GUARD;
  readonly guards: Guard[] = [];
  private balancer?: Balancer;

  private constructor(
    private readonly sandbox: Sandbox,
    private readonly options: ReleaseOptions,
    readonly proxy: Proxy,
    /** A token of the chart's ServiceAccount, and a kubeconfig with it. */
    readonly token: string,
    readonly kubeconfig: string,
  ) {}

  static async install(sandbox: Sandbox, options: ReleaseOptions): Promise<Release> {
    const values = sandbox.workspace.write('values.json', options.values ?? {});
    const install = ['install', GUARD, CHART, '--namespace', GUARD, '--create-namespace', '--no-hooks'];
    await sandbox.helm([...install, '--values', values], { version: options.helm });
    if (options.policy) await sandbox.objects.patch(DEFAULT_POLICY, { spec: options.policy });
    const proxy = await sandbox.proxy('guard');
    const token = await sandbox.token(GUARD, GUARD);
    return new Release(
      sandbox,
      options,
      proxy,
      token,
      sandbox.kubeconfigFor(options.server ?? proxy.url, token),
    );
  }

  /** The first replica. */
  get guard(): Guard {
    if (!this.guards[0]) throw new Error('no replica has been added');
    return this.guards[0];
  }

  /** Adds a replica, which is not started. All replicas register one URL: the first's, or the balancer's. */
  async addGuard(args: string[] = []): Promise<Guard> {
    const { workspace } = this.sandbox;
    if ((this.options.replicas ?? 1) > 1 && !this.balancer) {
      const targets = (): number[] => this.guards.map(({ replica }) => replica.webhookPort);
      this.balancer = this.sandbox.own(new Balancer(await workspace.ports.next(), targets));
      await this.balancer.open();
    }
    const [webhookPort, metricsPort] = [await workspace.ports.next(), await workspace.ports.next()];
    const port = this.balancer?.port ?? this.guards[0]?.replica.webhookPort ?? webhookPort;
    const guard = new Guard(workspace, `guard-${webhookPort}`, {
      kubeconfig: this.kubeconfig,
      namespace: this.namespace,
      webhookPort,
      metricsPort,
      args: [
        `--webhook-url=https://${LOOPBACK}:${port}`,
        ...(this.balancer ? ['--lease-duration=6s'] : []),
        ...(this.options.args ?? []),
        ...args,
      ],
    });
    this.guards.push(guard);
    this.sandbox.guards.push(guard);
    return guard;
  }

  /** Starts every replica that is not running, and resolves when protection is in force. */
  async start(): Promise<void> {
    while (this.guards.length < (this.options.replicas ?? 1)) await this.addGuard();
    await Promise.all(this.guards.filter(({ pid }) => !pid).map((guard) => guard.start()));
    await this.condition('Ready');
  }

  /** Waits for a condition of `guardpolicy/default`. */
  async condition(type: string, status: 'True' | 'False' = 'True'): Promise<void> {
    await this.sandbox.objects.condition(DEFAULT_POLICY, type, status);
  }

  leader(): Promise<Guard> {
    return waitFor('a leader', async () => {
      for (const guard of this.guards) if (guard.pid && (await guard.metric('gcguard_leader'))) return guard;
      return undefined;
    });
  }

  /** Kills the replicas and removes the release, without draining. The CRDs stay if the chart keeps them. */
  async uninstall(): Promise<void> {
    await Promise.all(this.guards.map((guard) => guard.kill()));
    const uninstall = ['uninstall', GUARD, '--namespace', this.namespace, '--no-hooks'];
    await this.sandbox.helm(uninstall, { version: this.options.helm });
  }
}
