import { LRUCache } from 'lru-cache';
import { METADATA, type Connection } from '../kube/connection.js';
import type { Discovery, Resource } from '../kube/discovery.js';
import { ApiError, hasCode, messageOf, saysAbsent, TransportError } from '../kube/errors.js';
import type { KubeObject, OwnerReference } from '../kube/objects.js';
import {
  API_SERVICES,
  apiVersionOf,
  isPathSegment,
  parseApiVersion,
  pathOf,
  versionPath,
  type GroupVersion,
} from '../kube/paths.js';
import { pause } from '../kube/time.js';
import type { Doubt, Evidence, Failed, Read } from './verdict.js';

const READ_MS = 4000;
const ORIGIN_MS = 5000;
const UNREGISTERED_MS = 500;
const DOUBT_BY_CODE: Record<number, Doubt> = {
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'UnprovenNotFound',
  410: 'Expired',
  429: 'Throttled',
};

type Origin = NonNullable<Evidence['origin']>;

function failure(error: unknown): Failed {
  let doubt: Doubt = error instanceof TransportError && error.timedOut ? 'Timeout' : 'Unreachable';
  if (error instanceof ApiError) doubt = DOUBT_BY_CODE[error.code] ?? 'ServerError';
  return { outcome: 'failed', doubt, detail: messageOf(error) };
}

/** Gathers what the cluster says about owners. It judges nothing and never rejects. */
export class Witness {
  private readonly origins = new LRUCache<string, Promise<Origin>>({ max: 1000, ttl: ORIGIN_MS });

  constructor(
    private readonly connection: Connection,
    private readonly discovery: Discovery,
  ) {}

  /** `namespace` is the dependent's, and missing for a cluster-scoped one. */
  async gather(reference: OwnerReference, namespace: string | undefined): Promise<Evidence> {
    const evidence: Evidence = { reference, reads: [] };
    const giveUp = (doubt: Doubt, detail: string): Evidence => {
      evidence.reads.push({ apiVersion: reference.apiVersion, outcome: 'failed', doubt, detail });
      return evidence;
    };
    const wanted = parseApiVersion(reference.apiVersion);
    if (!wanted || !isPathSegment(reference.name) || (namespace && !isPathSegment(namespace))) {
      return giveUp('InvalidReference', 'the apiVersion or name cannot address any object');
    }

    const tried = new Set<string>();
    // Cached discovery first. Unless that settles it, once more with the versions that are served now.
    for (const fresh of [false, true]) {
      const { resources, failures } = await this.discovery.kind(wanted.group, reference.kind, fresh);
      if (resources.length === 0 && tried.size === 0) {
        const { doubt, detail } = failures[0]
          ? failure(failures[0].error)
          : {
              doubt: 'KindNotServed' as const,
              detail: `${reference.kind} is not served in group "${wanted.group}"`,
            };
        return giveUp(doubt, detail);
      }
      // The reference's own version goes first, listed or not: it is the one that the GC asks.
      const own =
        resources[0] && isPathSegment(wanted.version) ? [{ ...resources[0], version: wanted.version }] : [];
      for (const resource of [...own, ...resources]) {
        if (tried.has(resource.version)) continue;
        tried.add(resource.version);
        if (resource.namespaced && !namespace) {
          return giveUp(
            'InvalidScope',
            `${reference.kind} is namespaced and cannot own a cluster-scoped object`,
          );
        }
        const read = await this.read(resource, namespace, reference.name);
        evidence.reads.push(read);
        if (read.outcome === 'failed') continue;
        if (read.outcome === 'found' && read.uid === reference.uid) return evidence;
        // Each version of an aggregated API can have its own server, so one "absent" does not speak for the rest.
        if (evidence.origin !== 'aggregated') evidence.origin = await this.origin(resource);
        if (evidence.origin !== 'aggregated') return evidence;
      }
    }
    return evidence;
  }

  private async read(resource: Resource, namespace: string | undefined, name: string): Promise<Read> {
    const apiVersion = apiVersionOf(resource);
    try {
      const { metadata } = await this.connection.get<KubeObject>(
        pathOf(resource, resource.namespaced ? namespace : undefined, name),
        { accept: METADATA, deadlineMs: READ_MS },
      );
      if (!metadata.uid)
        return { apiVersion, outcome: 'failed', doubt: 'ServerError', detail: 'the reply has no UID' };
      const { uid, deletionTimestamp, finalizers = [] } = metadata;
      return { apiVersion, outcome: 'found', uid, terminating: !!deletionTimestamp, finalizers };
    } catch (error) {
      const absent = hasCode(error, 404) && saysAbsent(error.status, resource, name);
      return absent ? { apiVersion, outcome: 'absent' } : { apiVersion, ...failure(error) };
    }
  }

  private origin({ group, version }: Resource): Origin | Promise<Origin> {
    // Groups without a dot are reserved for Kubernetes, which spares most users the right to read APIServices.
    if (!group.includes('.')) return 'local';
    const name = `${version}.${group}`;
    let origin = this.origins.get(name);
    if (!origin) {
      origin = this.readOrigin({ group, version }, name).catch((error: unknown) => {
        if (!hasCode(error, 403)) this.origins.delete(name);
        return failure(error);
      });
      this.origins.set(name, origin);
    }
    return origin;
  }

  private async readOrigin(where: GroupVersion, name: string): Promise<Origin> {
    const options = { deadlineMs: READ_MS };
    const registered = async (): Promise<Origin | undefined> => {
      try {
        const path = pathOf(API_SERVICES, undefined, name);
        const { spec } = await this.connection.get<{ spec: { service?: object | null } }>(path, options);
        return spec.service ? 'aggregated' : 'local';
      } catch (error) {
        const absent = hasCode(error, 404) && saysAbsent(error.status, API_SERVICES, name);
        if (absent && where.group.endsWith('.k8s.io')) return undefined;
        throw error;
      }
    };
    const origin = await registered();
    if (origin) return origin;
    // An older apiserver that starts beside a newer one deletes the APIServices of the built-in versions that it
    // lacks, and the newer one goes on serving them. Nothing else is still served a while after its APIService went.
    await pause(UNREGISTERED_MS);
    await this.connection.get(versionPath(where), options);
    return (await registered()) ?? 'local';
  }
}
