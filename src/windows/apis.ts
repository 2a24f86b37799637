import { EventEmitter } from 'node:events';
import type { Connection } from '../kube/connection.js';
import { isTrue, type Condition, type KubeObject } from '../kube/objects.js';
import { API_SERVICES, CRDS, pathOf } from '../kube/paths.js';
import { watch, type Change, type Watch } from '../kube/watch.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Signals } from './detected.js';

interface CrdObject extends KubeObject {
  spec: { group: string; names: { kind: string }; versions: { name: string; served: boolean }[] };
  status?: { conditions?: Condition[] };
}

export interface ApiServiceObject extends KubeObject {
  spec: { group?: string; service?: object | null };
  status?: { conditions?: Condition[] };
}

export interface Crd {
  name: string;
  group: string;
  kind: string;
  served: string[];
  established: boolean;
}

export interface ApiService {
  name: string;
  group: string;
  aggregated: boolean;
  available: boolean;
}

/** Watches CRDs and APIServices, and signals the changes that make a group answer false 404s. */
export class ApiMonitor extends EventEmitter<{ changed: [group: string] }> {
  private crdWatch?: Watch<Crd>;
  private serviceWatch?: Watch<ApiService>;

  constructor(
    private readonly signals: Signals,
    private readonly metrics: Metrics,
  ) {
    super();
  }

  crds(): Crd[] {
    return [...(this.crdWatch?.items.values() ?? [])];
  }

  apiServices(): ApiService[] {
    return [...(this.serviceWatch?.items.values() ?? [])];
  }

  /** Resolves once both are loaded. */
  async start(
    connection: Connection,
    signal: AbortSignal,
    observe: (change: Change<unknown>) => void,
  ): Promise<void> {
    this.crdWatch = watch<CrdObject, Crd>(connection, {
      path: pathOf(CRDS),
      // One CRD's schema can take a megabyte.
      pageSize: 20,
      signal,
      keep: ({ metadata, spec, status }) => ({
        name: metadata.name,
        group: spec.group,
        kind: spec.names.kind,
        served: spec.versions.filter(({ served }) => served).map(({ name }) => name),
        established: isTrue(status?.conditions, 'Established'),
      }),
      on: (change) => ('value' in change ? this.crdChanged(change) : observe(change)),
    });
    this.serviceWatch = watch<ApiServiceObject, ApiService>(connection, {
      path: pathOf(API_SERVICES),
      signal,
      keep: ({ metadata, spec, status }) => ({
        name: metadata.name,
        group: spec.group ?? '',
        aggregated: !!spec.service,
        available: isTrue(status?.conditions, 'Available'),
      }),
      on: (change) => ('value' in change ? this.serviceChanged(change) : observe(change)),
    });
    await Promise.all([this.crdWatch.synced, this.serviceWatch.synced]);
  }

  private crdChanged(change: Extract<Change<Crd>, { uid: string }>): void {
    const { name, group, served, established } = change.value;
    const waiting = { cause: 'CRDNotEstablished', group, source: change.uid } as const;
    if (change.type === 'applied' && !established)
      this.signals.raise({ ...waiting, detail: `CRD ${name} is not Established` });
    else this.signals.clear(waiting);

    if (change.type !== 'applied') {
      this.signals.pulse({ cause: 'GroupRemoved', group, source: name, detail: `CRD ${name} was deleted` });
    } else {
      if (JSON.stringify(change.previous) === JSON.stringify(change.value)) return;
      const dropped = change.previous?.served.find((version) => !served.includes(version));
      if (dropped)
        this.signals.pulse({
          cause: 'VersionUnserved',
          group,
          source: name,
          detail: `CRD ${name} no longer serves ${dropped}`,
        });
    }
    this.emit('changed', group);
  }

  private serviceChanged(change: Extract<Change<ApiService>, { uid: string }>): void {
    const { name, group, aggregated, available } = change.value;
    const present = change.type === 'applied';
    if (present && JSON.stringify(change.previous) === JSON.stringify(change.value)) return;

    const down = { cause: 'APIServiceUnavailable', group, source: change.uid } as const;
    if (present && aggregated && !available)
      this.signals.raise({ ...down, detail: `APIService ${name} is unavailable` });
    else this.signals.clear(down);
    if (present && aggregated) this.metrics.apiServiceAvailable.set({ apiservice: name }, Number(available));
    else this.metrics.apiServiceAvailable.remove({ apiservice: name });

    if (!present) {
      // kube-apiserver keeps an APIService for each version that it serves itself, so these mirror discovery.
      const others = this.apiServices().some((service) => service.group === group);
      const cause = aggregated ? 'APIServiceDeleted' : others ? 'VersionUnserved' : 'GroupRemoved';
      this.signals.pulse({ cause, group, source: name, detail: `APIService ${name} was deleted` });
    }
    this.emit('changed', group);
  }
}
