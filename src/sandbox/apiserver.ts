import { Connection } from '../kube/connection.js';
import { loadKubeconfig } from '../kube/kubeconfig.js';
import { binary, minorOf, type KubernetesVersion } from './binaries.js';
import { Daemon } from './daemon.js';
import { writeKubeconfig, type Keys } from './keys.js';
import { LOOPBACK } from './ports.js';
import type { Workspace } from './workspace.js';

export interface ApiserverOptions {
  version?: KubernetesVersion;
  flags?: string[];
}

export class Apiserver extends Daemon {
  readonly url: string;
  /** An administrator's access, with no proxy in between. */
  readonly kubeconfig: string;
  readonly api: Connection;

  constructor(
    workspace: Workspace,
    private readonly keys: Keys,
    private readonly etcdUrl: string,
    readonly port: number,
    public options: ApiserverOptions,
  ) {
    super(workspace, `apiserver-${port}`);
    this.url = `https://${LOOPBACK}:${port}`;
    this.kubeconfig = writeKubeconfig(workspace, keys, this.url, keys.tokens.admin);
    this.api = new Connection(loadKubeconfig({ kubeconfig: this.kubeconfig }), 'sandbox');
  }

  /** Resolves when it is ready. `changes` replace the version or the flags from now on. */
  async start(changes?: ApiserverOptions): Promise<void> {
    const { version, flags = [] } = (this.options = { ...this.options, ...changes });
    const file = await binary('kube-apiserver', version);
    const { files } = this.keys;
    this.launch(file, [
      `--etcd-servers=${this.etcdUrl}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--secure-port=${this.port}`,
      '--endpoint-reconciler-type=none',
      // The apiserver dials ClusterIPs, so they stay on loopback, in a range that no other sandbox has.
      `--service-cluster-ip-range=127.77.${this.workspace.ports.block}.0/24`,
      `--cert-dir=${this.workspace.dir}`,
      `--tls-cert-file=${files.cert}`,
      `--tls-private-key-file=${files.key}`,
      '--authorization-mode=RBAC',
      `--token-auth-file=${files.tokens}`,
      `--service-account-key-file=${files.signingKey}`,
      `--service-account-signing-key-file=${files.signingKey}`,
      '--service-account-issuer=https://localhost',
      '--api-audiences=https://localhost',
      // Lets Pods be made while the controller manager, which makes default ServiceAccounts, is stopped.
      '--disable-admission-plugins=ServiceAccount',
      ...((await minorOf(file)) < 20 ? ['--insecure-port=0'] : []),
      ...flags,
    ]);
    await this.ready();
  }

  async minor(): Promise<number> {
    return minorOf(await binary('kube-apiserver', this.options.version));
  }

  ready(): Promise<void> {
    return this.until(`${this.name} to be ready`, async () => {
      const { code } = await this.api.send({ path: '/readyz', deadlineMs: 5000 });
      return code === 200 && this.api.get('/api/v1/namespaces/default');
    });
  }

  async restart(changes?: ApiserverOptions): Promise<void> {
    await this.kill();
    await this.start(changes);
  }
}
