import { randomUUID } from 'node:crypto';
import { binary, minorOf, type KubernetesVersion } from './binaries.js';
import { Daemon } from './daemon.js';
import { writeKubeconfig, type Keys } from './keys.js';
import { configMap, type Objects } from './objects.js';
import type { Proxy } from './proxy.js';
import { waitFor } from './wait.js';
import type { Workspace } from './workspace.js';

const CONTROLLERS = ['garbagecollector', 'namespace', 'serviceaccount', 'serviceaccount-token'];

export interface ControllerManagerOptions {
  version?: KubernetesVersion;
  /** Default 1,000. `default` is the controller manager's own limit. */
  qps?: number | 'default';
  /** Every controller acts as `system:kube-controller-manager`, not under a ServiceAccount of its own. */
  sharedIdentity?: boolean;
  /** Besides the garbage collector and the namespace and ServiceAccount controllers. */
  controllers?: string[];
  flags?: string[];
  /** Skips the proxy, for measurements. Scenarios cannot run then. */
  server?: string;
}

export class ControllerManager extends Daemon {
  constructor(
    workspace: Workspace,
    private readonly keys: Keys,
    private readonly objects: Objects,
    readonly proxy: Proxy,
    public options: ControllerManagerOptions,
  ) {
    super(workspace, 'controller-manager');
  }

  /** Resolves when the GC collects. `changes` apply from now on. */
  async start(changes?: ControllerManagerOptions): Promise<void> {
    await this.spawn(changes);
    await this.collecting();
  }

  /** The GC learns new kinds only every 30 s, but at once when it starts. */
  async restart(changes?: ControllerManagerOptions): Promise<void> {
    await this.kill();
    await this.start(changes);
  }

  /** Like `start`, without the wait. */
  async spawn(changes?: ControllerManagerOptions): Promise<void> {
    this.options = { ...this.options, ...changes };
    const { version, qps = 1000, sharedIdentity, controllers = [], flags = [], server } = this.options;
    const { tokens, files } = this.keys;
    const token = sharedIdentity ? tokens.sharedControllerManager : tokens.controllerManager;
    const file = await binary('kube-controller-manager', version);
    this.launch(file, [
      `--kubeconfig=${writeKubeconfig(this.workspace, this.keys, server ?? this.proxy.url, token)}`,
      '--leader-elect=false',
      '--secure-port=0',
      `--service-account-private-key-file=${files.signingKey}`,
      `--use-service-account-credentials=${!sharedIdentity}`,
      `--controllers=${[...CONTROLLERS, ...controllers].join(',')}`,
      ...(qps === 'default' ? [] : [`--kube-api-qps=${qps}`, `--kube-api-burst=${qps}`]),
      ...((await minorOf(file)) < 22 ? ['--port=0'] : []),
      ...flags,
    ]);
  }

  /** Resolves when the GC has collected a new piece of garbage, and so has started on all that it had queued. */
  async collecting(): Promise<void> {
    const litter = await waitFor('the apiserver to take a ConfigMap', () => {
      const uid = randomUUID();
      const owner = { apiVersion: 'v1', kind: 'ConfigMap', name: uid, uid };
      return this.objects.create(configMap('default', `litter-${uid}`, [owner]));
    });
    await this.until('the garbage collector to collect', async () => !(await this.objects.get(litter)));
  }
}
