import { GUARD, GUARD_POLICIES } from '../api/names.js';
import { settleMs, validPolicies, type GuardPolicy } from '../api/policy.js';
import { ApiError, parseStatus, saysAbsent } from '../kube/errors.js';
import { LEASES, pathOf, resourceName, type Endpoint } from '../kube/paths.js';
import type { Session } from './session.js';

const READ_MS = 4000;
/** The Date header has whole seconds. */
const DATE_MS = 1000;

/** A missing permission, which no wait mends. */
export class AccessError extends Error {
  override readonly name = 'AccessError';
}

export interface GuardView {
  /** `silent`: no guard is there to say. */
  state: 'stable' | 'unstable' | 'silent';
  message: string;
  settleMs?: number;
  renewal?: string;
}

export interface GuardQuery {
  policy: string;
  guardNamespace: string;
  /** The Lease's renewal as the previous read saw it. */
  lastRenewal: string | undefined;
  signal: AbortSignal | undefined;
}

interface Lease {
  spec?: { holderIdentity?: string; renewTime?: string; leaseDurationSeconds?: number };
}

/** Reads what the guard says and whether it is alive to say it. Rejects when the apiserver does not tell. */
export async function readGuard(
  { connection, discovery }: Session,
  { policy: name, guardNamespace, lastRenewal, signal }: GuardQuery,
): Promise<GuardView> {
  async function read<T>(endpoint: Endpoint, object: string, namespace?: string): Promise<[T?, number?]> {
    const path = pathOf(endpoint, namespace, object);
    const { code, text, date } = await connection.send({ path, deadlineMs: READ_MS, signal });
    if (code === 200) return [JSON.parse(text) as T, date ? Date.parse(date) : Date.now()];
    if (saysAbsent(parseStatus(text), endpoint, object)) return [];
    if (code !== 403) throw new ApiError(code, parseStatus(text), `GET ${path}`);
    const where = namespace ? ` in the namespace ${namespace}` : '';
    throw new AccessError(`waitUntilStable needs "get" on ${resourceName(endpoint)} "${object}"${where}`);
  }

  // Discovery goes first: authorization would answer 403 even for a kind that is not installed.
  const { resources, failures } = await discovery.group(GUARD_POLICIES.group, true);
  if (failures[0]) throw failures[0].error;
  if (!resources.some(({ resource }) => resource === GUARD_POLICIES.resource)) {
    return { state: 'silent', message: 'gc-guard is not installed' };
  }
  const [policy] = await read<GuardPolicy>(GUARD_POLICIES, name);
  if (!policy) return { state: 'silent', message: `there is no GuardPolicy "${name}"` };

  const [lease, serverNow = 0] = await read<Lease>(LEASES, GUARD, guardNamespace);
  const { holderIdentity, renewTime = '', leaseDurationSeconds = 0 } = lease?.spec ?? {};
  const recent = serverNow + DATE_MS - Date.parse(renewTime) <= leaseDurationSeconds * 1000;
  // A guard whose clock is behind the apiserver's still shows by renewing.
  const renewed = lastRenewal !== undefined && lastRenewal !== renewTime;
  const alive = !!holderIdentity && (recent || renewed);
  const dead = `no guard is renewing the Lease ${guardNamespace}/${GUARD}`;

  const view = (state: GuardView['state'], message: string): GuardView => ({
    state,
    message,
    settleMs: settleMs(validPolicies([policy])),
    renewal: renewTime,
  });
  const condition = policy.status?.conditions?.find(({ type }) => type === 'ControlPlaneStable');
  // A dead guard's False stands: the upgrade that it announced may be what took the guard down.
  if (condition?.status === 'False') {
    return view('unstable', `${condition.message || 'a window is open'}${alive ? '' : `; ${dead}`}`);
  }
  if (!alive) return view('silent', dead);
  return condition?.status === 'True' && condition.observedGeneration === policy.metadata.generation
    ? view('stable', condition.message || 'no window is open')
    : view('unstable', `the guard has not yet judged the GuardPolicy "${name}"`);
}
