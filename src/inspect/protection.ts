/** Decides whether protection is in force. No I/O. */
import { ADMISSION_MINOR } from '../api/names.js';
import { enforces, pinMode, readPolicy, type GuardPolicy, type PinMode } from '../api/policy.js';
import type { Installation } from '../audit/installation.js';
import type { Condition } from '../kube/objects.js';

export interface PolicyState {
  name: string;
  mode: 'Enforce' | 'Audit' | 'Invalid';
  pin?: PinMode;
  conditions: Condition[];
}

export interface Protection {
  inForce: boolean;
  message: string;
  policies: PolicyState[];
}

function stateOf(object: GuardPolicy, running: boolean, minor: number): PolicyState {
  const policy = readPolicy(object);
  // A condition stays as it was written when its writer dies, and lags behind a change of the spec.
  const conditions = (object.status?.conditions ?? []).map((condition): Condition => {
    if (running && condition.observedGeneration === object.metadata.generation) return condition;
    const message = running ? 'the guard has not yet seen the latest change' : undefined;
    return { type: condition.type, status: 'Unknown', reason: 'Stale', message };
  });
  if ('invalid' in policy) return { name: policy.name, mode: 'Invalid', conditions };
  const mode = enforces(policy) ? 'Enforce' : 'Audit';
  return { name: policy.name, mode, pin: pinMode(policy, minor), conditions };
}

export function conditionOf(
  { conditions }: Pick<PolicyState, 'conditions'>,
  type: string,
): Condition | undefined {
  return conditions.find((condition) => condition.type === type);
}

/** Whether the apiserver sends the GC's deletions to the guard, and refuses them when it gets no answer. */
export function isRegistered({ webhooks }: Installation): boolean {
  return webhooks?.some((name) => name.startsWith('collector.')) ?? false;
}

function obstacle(installation: Installation, policies: PolicyState[], minor: number): string | undefined {
  const { namespace, leader, off, webhooks } = installation;
  if (off) return 'the guard is switched off; run gc-guard on';
  if (!leader) {
    const meanwhile = isRegistered(installation) ? '; guarded cleanup waits until one is back' : '';
    return `no replica is renewing the Lease in namespace ${namespace}${meanwhile}`;
  }
  if (policies.length === 0) return 'there is no GuardPolicy';
  const enforcing = policies.filter(({ mode }) => mode !== 'Audit');
  if (enforcing.length === 0) return 'every policy is in Audit mode';
  if (minor >= ADMISSION_MINOR) {
    if (!webhooks) return 'the webhook configuration was deleted; helm upgrade restores it';
    if (!isRegistered(installation))
      return 'the webhook configuration has no webhook for the garbage collector';
  }
  for (const policy of enforcing) {
    const ready = conditionOf(policy, 'Ready');
    if (ready?.status !== 'True') {
      return `policy ${policy.name} is not ready: ${ready?.message ?? 'the guard has not yet seen it'}`;
    }
  }
  return undefined;
}

export function protectionOf(installation: Installation, minor: number): Protection {
  const policies = installation.policies.map((policy) => stateOf(policy, !!installation.leader, minor));
  const message = obstacle(installation, policies, minor);
  if (message) return { inForce: false, message, policies };
  const pinning = (['Always', 'DuringWindows'] as const).find((mode) =>
    policies.some(({ pin }) => pin === mode),
  );
  const means = [
    isRegistered(installation) && 'admission',
    pinning && (pinning === 'Always' ? 'standing pins' : 'pins during windows'),
  ].filter(Boolean);
  return means.length > 0
    ? { inForce: true, message: `by ${means.join(' and ')}`, policies }
    : { inForce: false, message: 'this server has no matchConditions, and no policy pins', policies };
}
