import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import type { Connection } from './connection.js';
import { ApiError, hasCode } from './errors.js';
import {
  apiVersionOf,
  groupPath,
  isPathSegment,
  versionPath,
  type Endpoint,
  type GroupVersion,
} from './paths.js';

const DEADLINE_MS = 4000;
/** A refresh may reuse an answer this young, so that a storm of misses costs a few requests a second. */
const FRESH_MS = 250;
const CACHE_MS = 600_000;
/** What the GC asks `/apis` for. A server before 1.30 answers with the plain list. */
const AGGREGATED = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json';

/** One resource in one version. */
export interface Resource extends Endpoint {
  kind: string;
  namespaced: boolean;
  verbs: string[];
  singular: string;
  shortNames: string[];
}

export interface Failure {
  apiVersion: string;
  error: unknown;
}

export interface Served {
  /** The preferred version comes first. */
  resources: Resource[];
  failures: Failure[];
}

interface GroupDocument {
  name: string;
  versions: ({ version: string } | string)[];
  preferredVersion?: { version: string };
}

interface AggregatedDocument {
  items?: { metadata: { name: string }; versions?: { version: string }[] }[];
}

interface VersionDocument {
  resources?:
    | {
        name: string;
        kind: string;
        namespaced: boolean;
        verbs?: string[];
        singularName?: string;
        shortNames?: string[];
      }[]
    | null;
}

/** The GC's own mapper accepts a kind as it is spelled, or all in lower case. */
export function isKind(resource: { kind: string }, kind: string): boolean {
  return resource.kind === kind || resource.kind.toLowerCase() === kind;
}

/** Each resource once, in its most preferred version. */
function preferred(resources: readonly Resource[]): Resource[] {
  const first = new Map<string, Resource>();
  for (const resource of resources) {
    const key = `${resource.group}/${resource.resource}`;
    if (!first.has(key)) first.set(key, resource);
  }
  return [...first.values()];
}

/** What the cluster serves. Groups are read one at a time and on demand, so a failing one affects no other. */
export class Discovery {
  private readonly groups = new LRUCache<string, { readAt: number; served: Promise<Served> }>({
    max: 5000,
    ttl: CACHE_MS,
  });

  constructor(private readonly connection: Connection) {}

  /** Never rejects. A group that does not exist has neither resources nor failures. */
  group(name: string, fresh: boolean = false): Promise<Served> {
    const cached = this.groups.get(name);
    if (cached && (!fresh || Date.now() - cached.readAt < FRESH_MS)) return cached.served;
    return this.remember(name, this.readGroup(name));
  }

  /** The versions that serve a kind. A miss reads the group again, which is how new kinds are learned. */
  kind(group: string, kind: string, fresh: boolean = false): Promise<Served> {
    return this.find(group, (resource) => isKind(resource, kind), fresh);
  }

  /** The preferred version of a resource, by its plural. Rejects when it is not served. */
  async resource(group: string, plural: string, fresh: boolean = false): Promise<Resource> {
    const { resources, failures } = await this.find(group, ({ resource }) => resource === plural, fresh);
    if (resources[0]) return resources[0];
    if (failures[0]) throw failures[0].error;
    throw new ApiError(404, undefined, `the discovery of ${plural} in group "${group}"`);
  }

  /** Reads every group anew. Rejects only when the list of groups cannot be read. */
  async all(): Promise<Served> {
    const [{ groups }, { items = [] }] = await Promise.all([
      this.connection.get<{ groups: GroupDocument[] }>('/apis'),
      this.connection.get<AggregatedDocument>('/apis', { accept: AGGREGATED }),
    ]);
    // An older apiserver that starts beside a newer one drops the groups it lacks from the first list, not the second.
    const unlisted = items
      .map(({ metadata: { name }, versions = [] }) => ({ name, versions }))
      .filter(({ name }) => !groups.some((group) => group.name === name));
    const served = await pMap(
      [{ name: '', versions: ['v1'] }, ...groups, ...unlisted],
      (group) => this.remember(group.name, this.readVersions(group)),
      { concurrency: 16 },
    );
    return {
      resources: served.flatMap(({ resources }) => resources),
      failures: served.flatMap(({ failures }) => failures),
    };
  }

  forget(group: string): void {
    this.groups.delete(group);
  }

  private async find(
    group: string,
    wanted: (resource: Resource) => boolean,
    fresh: boolean,
  ): Promise<Served> {
    const { resources, failures } = await this.group(group, fresh);
    const found = resources.filter(wanted);
    return found.length > 0 || fresh ? { resources: found, failures } : this.find(group, wanted, true);
  }

  private remember(name: string, reading: Promise<Served>): Promise<Served> {
    // A read in flight counts as fresh, so that callers share it.
    const entry = { readAt: Infinity, served: reading.finally(() => (entry.readAt = Date.now())) };
    this.groups.set(name, entry);
    return entry.served;
  }

  private async readGroup(name: string): Promise<Served> {
    if (name && !isPathSegment(name)) return { resources: [], failures: [] };
    try {
      const group = await this.connection.get<GroupDocument>(groupPath(name), { deadlineMs: DEADLINE_MS });
      return await this.readVersions({ ...group, name });
    } catch (error) {
      return { resources: [], failures: hasCode(error, 404) ? [] : [{ apiVersion: name || 'v1', error }] };
    }
  }

  private async readVersions({ name: group, versions, preferredVersion }: GroupDocument): Promise<Served> {
    const names = [preferredVersion, ...versions].map((entry) =>
      typeof entry === 'string' ? entry : entry?.version,
    );
    const failures: Failure[] = [];
    const lists = await Promise.all(
      [...new Set(names.filter((version) => version !== undefined))].map((version) =>
        this.readVersion({ group, version }).catch((error: unknown) => {
          failures.push({ apiVersion: apiVersionOf({ group, version }), error });
          return [];
        }),
      ),
    );
    return { resources: lists.flat(), failures };
  }

  private async readVersion(where: GroupVersion): Promise<Resource[]> {
    const { resources } = await this.connection.get<VersionDocument>(versionPath(where), {
      deadlineMs: DEADLINE_MS,
    });
    return (resources ?? [])
      .filter(({ name }) => !name.includes('/'))
      .map(({ name, kind, namespaced, verbs = [], singularName, shortNames = [] }) => ({
        ...where,
        resource: name,
        kind,
        namespaced,
        verbs,
        singular: singularName || kind.toLowerCase(),
        shortNames,
      }));
  }
}

/** The resources that the GC follows: those it can list, watch and delete, Events excepted. */
export function collectable(resources: readonly Resource[]): Resource[] {
  return preferred(resources).filter(
    ({ group, resource, verbs }) =>
      ['list', 'watch', 'delete'].every((verb) => verbs.includes(verb)) &&
      !(resource === 'events' && (group === '' || group === 'events.k8s.io')),
  );
}

/** The minor version of the apiserver that answers: 34 for 1.34.3. */
export async function serverMinor(connection: Connection): Promise<number> {
  const { gitVersion } = await connection.get<{ gitVersion?: string }>('/version', {
    deadlineMs: DEADLINE_MS,
  });
  const minor = /^v1\.(\d+)/.exec(gitVersion ?? '')?.[1];
  if (!minor) throw new Error(`cannot read the server's version from ${JSON.stringify(gitVersion)}`);
  return Number(minor);
}
