import { readReferences, TOOL_LABEL } from '../api/marks.js';
import { isKind, type Resource } from '../kube/discovery.js';
import type { ObjectMeta, OwnerReference } from '../kube/objects.js';
import { apiVersionOf } from '../kube/paths.js';
import { ownerKey } from '../owners/lookups.js';
import { locate, type Located } from './objects.js';

/** One owner as the dependents of one namespace refer to it. They are all right or all wrong about it. */
export interface Claim {
  reference: OwnerReference;
  namespace?: string;
  dependents: Located[];
}

/** All that the audit needs of a dependent. */
export type Marks = Pick<ObjectMeta, 'labels' | 'ownerReferences'>;

export function marksOf({ labels, ownerReferences }: ObjectMeta): Marks {
  return { labels, ownerReferences };
}

/** The GC has no more to do with a terminating object, and the guard's own tools dangle on purpose. */
export function isAuditable({ deletionTimestamp, labels }: ObjectMeta): boolean {
  return !deletionTimestamp && labels?.[TOOL_LABEL] === undefined;
}

/** What a scan keeps of the cluster: a few strings for each object, whatever its size. */
export class Inventory {
  readonly objects = new Map<string, Located>();
  readonly claims = new Map<string, Claim>();
  readonly pinned: [Located, Marks][] = [];
  references = 0;
  private readonly versions = new Map<string, Resource[]>();

  constructor(served: readonly Resource[]) {
    for (const resource of served) {
      const apiVersion = apiVersionOf(resource);
      this.versions.set(apiVersion, [...(this.versions.get(apiVersion) ?? []), resource]);
    }
  }

  /** `asDependent` is false for an object that matters only as a possible owner. */
  add(resource: Resource, metadata: ObjectMeta, asDependent: boolean): void {
    // A list may start over, and two groups may serve one object, as they did Ingresses.
    if (this.objects.has(metadata.uid)) return;
    const object = locate(resource, metadata);
    if (object.uid) this.objects.set(object.uid, object);
    if (!asDependent || !metadata.ownerReferences || !isAuditable(metadata)) return;

    const { real, pinned } = readReferences(metadata.ownerReferences);
    if (pinned) this.pinned.push([object, marksOf(metadata)]);
    for (const reference of real) {
      this.references++;
      const key = ownerKey(reference, object.namespace);
      const claim = this.claims.get(key);
      if (!claim) this.claims.set(key, { reference, namespace: object.namespace, dependents: [object] });
      else if (claim.dependents.at(-1) !== object) claim.dependents.push(object);
    }
  }

  /** The resource that the GC would ask. */
  mapping({ apiVersion, kind }: OwnerReference): Resource | undefined {
    return this.versions.get(apiVersion)?.find((resource) => isKind(resource, kind));
  }

  /** Whether the scan saw the owner exactly where the reference says. Anything else takes a lookup. */
  bearsOut({ reference, namespace }: Claim): boolean {
    const owner = this.objects.get(reference.uid);
    const asked = this.mapping(reference);
    return (
      owner?.name === reference.name &&
      owner.resource.group === asked?.group &&
      owner.resource.resource === asked.resource &&
      (!owner.namespace || owner.namespace === namespace)
    );
  }
}
