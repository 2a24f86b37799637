import { randomUUID } from 'node:crypto';
import { hasCode } from '../kube/errors.js';
import { serveApi, type ServedKind } from './extension-api.js';
import { Store } from './extension-store.js';
import type { Keys } from './keys.js';
import { Listener } from './listener.js';
import { manifest, type Manifest, type Objects } from './objects.js';
import { waitFor } from './wait.js';

/** An aggregated API in this process, with one namespaced and one cluster-scoped kind. */
export class Extension {
  readonly gadget: ServedKind;
  readonly clusterGadget: ServedKind;
  readonly apiService: Manifest;
  private readonly service: Manifest;
  private readonly kinds: ServedKind[];
  private readonly listener: Listener;

  constructor(
    private readonly objects: Objects,
    tls: Keys['tls'],
    port: number,
    readonly group: string,
  ) {
    const apiVersion = `${group}/v1`;
    const served = (kind: string, resource: string, namespaced: boolean): ServedKind => {
      return { apiVersion, kind, resource, namespaced, store: new Store(group, resource) };
    };
    this.gadget = served('Gadget', 'gadgets', true);
    this.clusterGadget = served('ClusterGadget', 'clustergadgets', false);
    this.kinds = [this.gadget, this.clusterGadget];
    this.listener = new Listener(tls, port, (...exchange) => serveApi(apiVersion, this.kinds, ...exchange));

    const service = { namespace: 'default', name: `extension-${port}` };
    this.service = {
      ...manifest({ apiVersion: 'v1', kind: 'Service' }, service.namespace, service.name),
      spec: { type: 'ExternalName', externalName: 'localhost' },
    };
    this.apiService = {
      ...manifest({ apiVersion: 'apiregistration.k8s.io/v1', kind: 'APIService' }, undefined, `v1.${group}`),
      spec: {
        group,
        version: 'v1',
        service: { ...service, port },
        insecureSkipTLSVerify: true,
        groupPriorityMinimum: 1000,
        versionPriority: 10,
      },
    };
  }

  /** Listens, without waiting for the apiserver to notice. A cold server has an empty store until `warm`. */
  async start({ cold }: { cold?: boolean } = {}): Promise<void> {
    if (cold) for (const { store } of this.kinds) store.unload();
    await this.listener.open();
  }

  /** Breaks every connection and refuses new ones. The objects are kept. */
  stop(): void {
    this.listener.close();
  }

  warm(): void {
    for (const { store } of this.kinds) store.load();
  }

  /** From now on a watch from an earlier resourceVersion gets 410. */
  compact(): void {
    for (const { store } of this.kinds) store.compact();
  }

  /** Creates the APIService and resolves when the API is served. */
  async register(): Promise<void> {
    for (const object of [this.service, this.apiService]) {
      await waitFor(
        `the ${object.kind}`,
        async () => (await this.objects.get(object)) ?? this.objects.create(object),
      );
    }
    await this.available(true);
  }

  /** Deletes the APIService and resolves when the API answers 404. */
  async unregister(): Promise<void> {
    await waitFor(`${this.group} to go`, async () => {
      await this.objects.delete(this.apiService).catch((error: unknown) => {
        if (!hasCode(error, 404)) throw error;
      });
      return !(await this.objects.serves(this.gadget));
    });
  }

  /** Resolves when the apiserver finds the API available, or not. Left alone, it would check only every 30 s. */
  async available(expected: boolean): Promise<void> {
    const check = async (): Promise<boolean> => {
      const nudge = { metadata: { annotations: { 'example.com/check': randomUUID() } } };
      const { status } = await this.objects.patch(this.apiService, nudge);
      const condition = status?.conditions?.find(({ type }) => type === 'Available');
      if (condition?.status !== (expected ? 'True' : 'False')) throw new Error(condition?.message);
      return !expected || this.objects.serves(this.gadget);
    };
    await waitFor(`${this.group} to be ${expected ? 'available' : 'unavailable'}`, check, { everyMs: 200 });
  }
}
