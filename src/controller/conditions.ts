import { namesGroup } from '../api/coverage.js';
import { ADMISSION_MINOR } from '../api/names.js';
import { enforces, pinMode, type Policy, type PolicySpec } from '../api/policy.js';
import type { Condition } from '../kube/objects.js';
import type { Census } from '../recovery/census.js';
import { CANARY_MESSAGES, type CanaryResult } from '../recovery/tools.js';
import { describeScope, type Window } from '../windows/window.js';
import type { Prerequisites } from './permissions.js';
import type { Registered } from './registration.js';

/** The conditions of a policy. No I/O. `undefined` leaves the stored condition as it is. */

export interface Protection {
  off: boolean;
  /** Below `ADMISSION_MINOR` when the server cannot take the webhook, whatever its version. */
  minor: number;
  /** For the current policies. */
  registered: Registered;
  prerequisites?: Prerequisites;
  /** What the list of pins is still waiting for. */
  pinsPending?: string;
  census: Pick<Census, 'contested' | 'contestedExample'>;
}

const some = (items: readonly string[]): string =>
  items.slice(0, 5).join(', ') + (items.length > 5 ? ` and ${items.length - 5} more` : '');

export function ready(policy: Policy | { invalid: string }, protection: Protection): Condition | undefined {
  const not = (reason: string, message: string): Condition => ({
    type: 'Ready',
    status: 'False',
    reason,
    message,
  });
  if ('invalid' in policy)
    return not('InvalidSpec', `This policy is ignored until it is corrected: ${policy.invalid}`);
  const { off, minor, registered, prerequisites, pinsPending, census } = protection;
  if (off) return not('SwitchedOff', 'The guard is switched off. Run "gc-guard on".');

  const admission = minor >= ADMISSION_MINOR;
  const pin = pinMode(policy, minor);
  if (admission && registered.state === 'missing') {
    return not(
      'WebhookConfigurationMissing',
      'The ValidatingWebhookConfiguration gc-guard is gone, so only pins protect. Run "helm upgrade" to bring it back.',
    );
  }
  if (registered.state === 'failed')
    return not('RegistrationFailed', `The webhook cannot be registered: ${registered.message}`);
  if (registered.state === 'pending' || !prerequisites) return undefined;
  if (!admission && pin === 'Never') {
    return not(
      'AdmissionUnsupported',
      'This cluster has no webhook match conditions (Kubernetes 1.28), so only pins can work. Set mode: Enforce, and pin: Always or DuringWindows.',
    );
  }
  if (prerequisites.missing.length > 0) {
    return not(
      'MissingPermission',
      `The guard lacks permission, so cleanup of these objects waits. Narrow the policy, or add to the guard's ClusterRole: ${some(prerequisites.missing)}`,
    );
  }
  if (prerequisites.unknown.length > 0) {
    return not(
      'UnknownKind',
      `The cluster does not serve ${some(prerequisites.unknown)}. Correct the name or install the API. The rest of the policy is in force.`,
    );
  }
  if (pin === 'Always' && pinsPending) return not('Pinning', `Waiting for ${pinsPending}.`);
  if (!enforces(policy))
    return {
      type: 'Ready',
      status: 'True',
      reason: 'Auditing',
      message: 'Reporting what would be held, and refusing nothing.',
    };

  const ways = [
    admission && 'the webhook',
    pin === 'Always' && 'pins',
    pin === 'DuringWindows' && 'pins during windows',
  ];
  const notes = [
    `Protection is in force through ${ways.filter(Boolean).join(' and ')}.`,
    !admission &&
      policy.spec.controllers?.length &&
      'spec.controllers has no effect: it needs Kubernetes 1.28.',
    pin !== 'Never' &&
      census.contested > 0 &&
      `${census.contested} dependents do not keep their pin, such as ${census.contestedExample}.`,
  ];
  return { type: 'Ready', status: 'True', reason: 'Protecting', message: notes.filter(Boolean).join(' ') };
}

export function collectorVerified(result: CanaryResult | 'NoWebhook' | undefined): Condition | undefined {
  const type = 'CollectorVerified';
  if (result === 'NoWebhook')
    return {
      type,
      status: 'Unknown',
      reason: result,
      message: 'No webhook is registered, so there is nothing to verify. See the Ready condition.',
    };
  return (
    result && {
      type,
      status: result === 'Reviewed' ? 'True' : 'False',
      reason: result,
      message: CANARY_MESSAGES[result],
    }
  );
}

/** A window for some groups counts only for a policy that names one: an API that is down for good must not freeze the rest. */
export function controlPlaneStable(spec: PolicySpec, active: readonly Window[]): Condition {
  const type = 'ControlPlaneStable';
  const windows = active.filter(({ user }) => !user);
  const concerning = windows.filter(
    ({ groups }) => groups.length === 0 || groups.some((group) => namesGroup(spec, group)),
  );
  if (concerning.length > 0) {
    const names = concerning.map((window) => `${window.name} (${window.cause}, ${describeScope(window)})`);
    const reason = concerning.some(({ phase }) => phase === 'Open') ? 'WindowOpen' : 'WindowSettling';
    return {
      type,
      status: 'False',
      reason,
      message: `Do not trust "not found" until these windows close: ${some(names)}. See "kubectl get restartwindows".`,
    };
  }
  const others =
    windows.length > 0 ? ` Windows are open for these groups only: ${some(windows.map(describeScope))}.` : '';
  return { type, status: 'True', reason: 'NoWindow', message: `No window concerns this policy.${others}` };
}
