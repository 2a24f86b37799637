import { covers, guardsOwner } from '../api/coverage.js';
import { GUARD, GUARD_POLICIES } from '../api/names.js';
import { validPolicies, type GuardPolicy, type Policy } from '../api/policy.js';
import { isEmptySelector, type Labels } from '../api/selector.js';
import { isOff, type StateData } from '../api/state.js';
import type { Lease } from '../controller/election.js';
import type { Connection } from '../kube/connection.js';
import { ApiError, hasCode, ignore, parseStatus } from '../kube/errors.js';
import { list } from '../kube/list.js';
import type { KubeObject, OwnerReference } from '../kube/objects.js';
import { CONFIG_MAPS, LEASES, NAMESPACES, pathOf, WEBHOOK_CONFIGURATIONS } from '../kube/paths.js';
import { patiently, type Located } from './objects.js';

export const NOT_INSTALLED =
  'gc-guard is not installed in this cluster: install its Helm chart, or check --context';

/** The guard as the cluster shows it. A webhook's path holds a secret, so none is kept here. */
export interface Installation {
  namespace: string;
  /** Their names. Missing when the webhook configuration itself is. */
  webhooks?: string[];
  /** Missing unless the Lease is being renewed. */
  leader?: string;
  off: boolean;
  policies: GuardPolicy[];
}

interface WebhookConfiguration extends KubeObject {
  webhooks?: { name: string; clientConfig: { service?: { namespace: string } } }[];
}

const missing = ignore(404);

async function readLeader(connection: Connection, namespace: string): Promise<string | undefined> {
  const path = pathOf(LEASES, namespace, GUARD);
  const { code, text, date } = await connection.send({ path });
  if (code !== 200) return missing(new ApiError(code, parseStatus(text), `GET ${path}`));
  const { holderIdentity, renewTime = '', leaseDurationSeconds = 0 } = (JSON.parse(text) as Lease).spec ?? {};
  // The cluster's clock, because a laptop's can be minutes off.
  const age = (date ? Date.parse(date) : Date.now()) - Date.parse(renewTime);
  return holderIdentity && age <= leaseDurationSeconds * 1000 ? holderIdentity : undefined;
}

/** `undefined` when the guard is not installed. Helm leaves the CRDs behind, so they alone do not count. */
export async function readInstallation(connection: Connection): Promise<Installation | undefined> {
  const [configuration, policies = []] = await Promise.all([
    connection.get<WebhookConfiguration>(pathOf(WEBHOOK_CONFIGURATIONS, undefined, GUARD)).catch(missing),
    patiently(() => list<GuardPolicy>(connection, pathOf(GUARD_POLICIES))).catch(missing),
  ]);
  if (!configuration && policies.length === 0) return undefined;

  const helm = (object?: KubeObject): string | undefined =>
    object?.metadata.annotations?.['meta.helm.sh/release-namespace'];
  const namespace =
    configuration?.webhooks?.[0]?.clientConfig.service?.namespace ??
    [configuration, ...policies].map(helm).find(Boolean) ??
    GUARD;
  const [leader, state] = await Promise.all([
    readLeader(connection, namespace),
    connection.get<{ data?: StateData }>(pathOf(CONFIG_MAPS, namespace, GUARD)).catch(missing),
  ]);
  const webhooks = configuration && (configuration.webhooks ?? []).map(({ name }) => name);
  return { namespace, webhooks, leader, off: isOff(state?.data), policies };
}

/** Rejects when the guard is not installed. `undefined` for a user who may not look, such as an upgrade script. */
export async function requireInstallation(connection: Connection): Promise<Installation | undefined> {
  try {
    const installation = await readInstallation(connection);
    if (installation) return installation;
  } catch (error) {
    if (hasCode(error, 403)) return undefined;
    throw error;
  }
  throw new Error(NOT_INSTALLED);
}

export type Coverage = (
  dependent: Located,
  labels: Labels | undefined,
  reference: OwnerReference,
) => Promise<Policy[]>;

/** Tells which policies guard a reference. It reads a namespace only if a policy selects by its labels. */
export function coverageOf(connection: Connection, installation: Installation): Coverage {
  const policies = validPolicies(installation.policies);
  const selective = policies.some(({ spec }) => !isEmptySelector(spec.namespaceSelector));
  const namespaces = new Map<string, Promise<KubeObject>>();
  return async ({ resource, namespace, name }, labels, reference) => {
    if (selective && namespace && !namespaces.has(namespace)) {
      namespaces.set(namespace, connection.get(pathOf(NAMESPACES, undefined, namespace)));
    }
    const namespaceLabels = (await namespaces.get(namespace ?? ''))?.metadata.labels;
    const candidate = {
      group: resource.group,
      resource: resource.resource,
      namespace,
      name,
      labels,
      namespaceLabels,
    };
    return policies.filter(
      (policy) => guardsOwner(policy.spec, reference) && covers(policy, candidate, installation.namespace),
    );
  };
}
