import { guardsOwner } from '../api/coverage.js';
import { enforces } from '../api/policy.js';
import { listen, within } from '../kube/lifetime.js';
import type { ObjectMeta } from '../kube/objects.js';
import { groupOf, kindKey, resourceName } from '../kube/paths.js';
import type { Following, Going } from '../owners/sightings.js';
import { judgeMetadata } from '../owners/verdict.js';
import type { Cluster } from './context.js';
import { enforcedOwners, subjectOf, type Dependent } from './dependent.js';
import type { Survey } from './survey.js';

export interface OwnerKind {
  group: string;
  /** The resources in which it is known to have had a dependent, with their groups. */
  dependents: Map<string, string>;
  watch?: { resource: string; following: Following; lifetime: AbortController };
}

/** Learns from scans which kinds own guarded dependents, watches those kinds, and reports each owner that goes. */
export class Lineage {
  private readonly kinds = new Map<string, OwnerKind>();

  constructor(
    private readonly cluster: Cluster,
    private readonly survey: Survey,
    private readonly signal: AbortSignal,
    private readonly report: (going: Going, kind: OwnerKind) => void,
  ) {
    listen(cluster.sightings, 'going', signal, (going: Going) => {
      const kind = [...this.kinds.values()].find(({ watch }) => watch?.resource === going.resource);
      if (kind) report(going, kind);
    });
  }

  learn(object: Dependent, metadata: ObjectMeta): void {
    const { type } = object;
    for (const owner of enforcedOwners(this.cluster, object))
      this.kindOf(owner).dependents.set(resourceName(type), type.group);
    // An owner that hangs in its deletion may have no dependent left.
    if (judgeMetadata(metadata).verdict !== 'Leaving') return;
    const self = subjectOf(object);
    if (this.cluster.policies().some((policy) => enforces(policy) && guardsOwner(policy.spec, self)))
      this.kindOf(self);
  }

  /** After a scan. It reports the owners that are leaving once more, since a window may have made the GC drop them. */
  follow(): void {
    const served = new Map(this.survey.resources().map((each) => [kindKey(each.group, each.kind), each]));
    for (const [key, kind] of this.kinds) {
      const resource = served.get(key);
      if (!resource) {
        kind.watch?.lifetime.abort();
        this.kinds.delete(key);
        continue;
      }
      if (!kind.watch) {
        const lifetime = within(this.signal);
        const following = this.cluster.sightings.follow(resource, lifetime.signal, () => undefined);
        kind.watch = { resource: resourceName(resource), following, lifetime };
      }
      for (const going of kind.watch.following.leaving()) this.report(going, kind);
    }
  }

  private kindOf({ apiVersion, kind }: { apiVersion: string; kind: string }): OwnerKind {
    const group = groupOf(apiVersion);
    const known: OwnerKind = this.kinds.get(kindKey(group, kind)) ?? { group, dependents: new Map() };
    this.kinds.set(kindKey(group, kind), known);
    return known;
  }
}
