import { coversResource, guardsOwner } from '../api/coverage.js';
import { pinMode, type PinMode, type Policy } from '../api/policy.js';
import type { Resource } from '../kube/discovery.js';
import type { OwnerReference } from '../kube/objects.js';
import { groupOf } from '../kube/paths.js';
import { concerns, type Window } from '../windows/window.js';
import type { Cluster } from './context.js';
import { guardedBy, type Dependent } from './dependent.js';

/** Which dependents the policies want a standing pin on. */
export class Pins {
  private pinning: { policy: Policy; mode: PinMode }[] = [];

  constructor(private readonly cluster: Cluster) {}

  /** `minor` decides the default. Returns whether anything changed. */
  configure(minor: number, draining: boolean): boolean {
    const before = JSON.stringify(this.pinning);
    const policies = draining ? [] : this.cluster.policies();
    this.pinning = policies
      .map((policy) => ({ policy, mode: pinMode(policy, minor) }))
      .filter(({ mode }) => mode !== 'Never');
    return JSON.stringify(this.pinning) !== before;
  }

  get followsWindows(): boolean {
    return this.pinning.some(({ mode }) => mode === 'DuringWindows');
  }

  get followsNamespaces(): boolean {
    return this.pinning.some(({ policy }) => policy.spec.namespaceSelector);
  }

  /** Changes whenever `mayPin` may give another answer. */
  selection(): string {
    return JSON.stringify(this.pinning.map(({ policy }) => policy.spec.owners ?? []));
  }

  mayPinResource(resource: Resource): boolean {
    return (
      resource.verbs.includes('patch') &&
      this.pinning.some(({ policy }) => coversResource(policy.spec, resource))
    );
  }

  mayPin({ references }: Dependent): boolean {
    return this.pinning.some(({ policy }) =>
      references.some((reference) => guardsOwner(policy.spec, reference)),
    );
  }

  wants(dependent: Dependent): boolean {
    return this.pinning.some(({ policy, mode }) =>
      mode === 'Always'
        ? guardedBy(this.cluster, policy, dependent).length > 0
        : this.cluster.windows.pinning.some((window) => this.calledFor(policy, window, dependent)),
    );
  }

  /** Whether some policy wants the dependent pinned for the length of this window. */
  wantsDuring(window: Window, dependent: Dependent): boolean {
    return this.pinning.some(({ policy }) => this.calledFor(policy, window, dependent));
  }

  private calledFor(policy: Policy, window: Window, dependent: Dependent): boolean {
    const concerned = ({ apiVersion }: OwnerReference): boolean => concerns(window, [groupOf(apiVersion)]);
    return dependent.references.some(concerned) && guardedBy(this.cluster, policy, dependent).some(concerned);
  }
}
