import { Connection } from '../kube/connection.js';
import { loadKubeconfig } from '../kube/kubeconfig.js';
import { pathOf } from '../kube/paths.js';
import { Apiserver, type ApiserverOptions } from './apiserver.js';
import { binary, type HelmVersion, type KubernetesVersion } from './binaries.js';
import { ControllerManager, type ControllerManagerOptions } from './controller-manager.js';
import { defineKind, type CustomKind, type CustomKindOptions } from './custom-kind.js';
import { Etcd } from './etcd.js';
import { Extension } from './extension.js';
import { BUNDLE, type Guard } from './guard.js';
import { createKeys, writeKubeconfig, type Keys } from './keys.js';
import { Objects, uniqueName } from './objects.js';
import { Ports } from './ports.js';
import { Proxy } from './proxy.js';
import { Release, type ReleaseOptions } from './release.js';
import { Workspace, type Outcome, type RunOptions } from './workspace.js';

export interface SandboxOptions {
  /** Of the apiserver and the controller manager. Default: the newest. */
  version?: KubernetesVersion;
  apiserverFlags?: string[];
  /** `false` leaves the controller manager stopped. */
  kcm?: ControllerManagerOptions | false;
}

/** A real control plane on loopback. */
export class Sandbox {
  /** An administrator's access to the first apiserver, with no proxy in between. */
  readonly kubeconfig: string;
  readonly api: Connection;
  readonly objects: Objects;
  readonly kcm: ControllerManager;
  /** By the name of their client. `kcm` always exists, and `guard` once the chart is installed. */
  readonly proxies = new Map<string, Proxy>();
  readonly apiservers: Apiserver[];
  /** Every replica that was ever added. */
  readonly guards: Guard[] = [];
  private readonly owned: { close(): void }[] = [];

  private constructor(
    readonly workspace: Workspace,
    readonly keys: Keys,
    readonly etcd: Etcd,
    readonly apiserver: Apiserver,
    proxyPort: number,
    { version, kcm }: SandboxOptions,
  ) {
    this.apiservers = [apiserver];
    this.kubeconfig = apiserver.kubeconfig;
    this.api = this.own(apiserver.api);
    this.objects = new Objects(this.api);
    const proxy = this.addProxy('kcm', proxyPort);
    this.kcm = new ControllerManager(workspace, keys, this.objects, proxy, { version, ...kcm });
  }

  static async start(options: SandboxOptions = {}): Promise<Sandbox> {
    const ports = await Ports.reserve();
    const workspace = new Workspace(ports);
    let sandbox: Sandbox | undefined;
    try {
      const keys = await createKeys(workspace);
      const etcd = new Etcd(workspace, await ports.next(), await ports.next());
      const first = { version: options.version, flags: options.apiserverFlags };
      const apiserver = new Apiserver(workspace, keys, etcd.url, await ports.next(), first);
      sandbox = new Sandbox(workspace, keys, etcd, apiserver, await ports.next(), options);
      await sandbox.kcm.proxy.accept();
      await etcd.start();
      await apiserver.start();
      if (options.kcm !== false) await sandbox.kcm.start();
      return sandbox;
    } catch (error) {
      await (sandbox ?? workspace).close();
      throw error;
    }
  }

  /** Starts another apiserver on the same etcd. No proxy uses it until it is routed there. */
  async addApiserver(options?: ApiserverOptions): Promise<Apiserver> {
    const { workspace, keys, etcd } = this;
    const port = await workspace.ports.next();
    const apiserver = new Apiserver(workspace, keys, etcd.url, port, {
      ...this.apiserver.options,
      ...options,
    });
    this.own(apiserver.api);
    this.apiservers.push(apiserver);
    await apiserver.start();
    return apiserver;
  }

  /** The proxy for the clients of this name. A new one leads to the first apiserver. */
  async proxy(client: string): Promise<Proxy> {
    const existing = this.proxies.get(client);
    if (existing) return existing;
    const proxy = this.addProxy(client, await this.workspace.ports.next());
    await proxy.accept();
    return proxy;
  }

  /** Starts and registers an aggregated API. */
  async addExtension(group: string = `${uniqueName('aggregated')}.example.com`): Promise<Extension> {
    const extension = new Extension(this.objects, this.keys.tls, await this.workspace.ports.next(), group);
    this.own({ close: () => extension.stop() });
    await extension.start();
    await extension.register();
    return extension;
  }

  defineKind(options?: CustomKindOptions): Promise<CustomKind> {
    return defineKind(this.objects, options);
  }

  /** Installs the chart and starts no replica. */
  install(options: ReleaseOptions = {}): Promise<Release> {
    return Release.install(this, options);
  }

  /** Installs the chart, starts its replicas, and resolves when protection is in force. */
  async protect(options?: ReleaseOptions): Promise<Release> {
    const release = await this.install(options);
    await release.start();
    return release;
  }

  /** A token of an existing ServiceAccount. */
  async token(namespace: string, name: string): Promise<string> {
    const account = pathOf({ group: '', version: 'v1', resource: 'serviceaccounts' }, namespace, name);
    const request = {
      apiVersion: 'authentication.k8s.io/v1',
      kind: 'TokenRequest',
      spec: { expirationSeconds: 86_400 },
    };
    return (await this.api.create<{ status: { token: string } }>(`${account}/token`, request)).status.token;
  }

  /** Writes a kubeconfig, by default an administrator's, and returns its path. */
  kubeconfigFor(server: string, token: string = this.keys.tokens.admin): string {
    return writeKubeconfig(this.workspace, this.keys, server, token);
  }

  connect(kubeconfig: string): Connection {
    return this.own(new Connection(loadKubeconfig({ kubeconfig }), 'sandbox'));
  }

  /** Runs a program to its end, with `KUBECONFIG` set to the administrator's. */
  run(file: string, args: string[], options: RunOptions = {}): Promise<Outcome> {
    return this.workspace.run(file, args, {
      ...options,
      env: { KUBECONFIG: this.kubeconfig, ...options.env },
    });
  }

  async kubectl(args: string[], options?: RunOptions): Promise<Outcome> {
    return this.run(await binary('kubectl'), args, options);
  }

  async helm(args: string[], options: RunOptions & { version?: HelmVersion } = {}): Promise<Outcome> {
    return this.run(await binary('helm', options.version), args, options);
  }

  /** Runs the built `gc-guard`, and resolves on any exit code. */
  cli(args: string[], options?: RunOptions): Promise<Outcome> {
    return this.run(process.execPath, [BUNDLE, ...args], { check: false, ...options });
  }

  /** Closes something along with the sandbox. */
  own<T extends { close(): void }>(resource: T): T {
    this.owned.push(resource);
    return resource;
  }

  async close(): Promise<void> {
    await this.workspace.close();
    for (const resource of this.owned.splice(0)) resource.close();
  }

  private addProxy(client: string, port: number): Proxy {
    const proxy = this.own(new Proxy(this.keys.tls, port, [this.apiserver]));
    this.proxies.set(client, proxy);
    return proxy;
  }
}
