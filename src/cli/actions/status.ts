import { conditionOf, type PolicyState } from '../../inspect/protection.js';
import { readStatus, type GuardStatus, type Hold } from '../../inspect/status.js';
import type { Format, InspectFlags } from '../inspect-flags.js';
import { columns, noteUnchecked, paint, show } from '../terminal.js';
import { age, nameOf, printable } from '../text.js';
import { inCluster } from './session.js';
import { windowLines } from './window.js';

/** A fault can hold thousands, which would scroll the answer off the screen. */
const HOLDS_SHOWN = 20;
const CONDITIONS = ['Ready', 'CollectorVerified', 'ControlPlaneStable'];

function policyLines(format: Format, policies: PolicyState[]): string[] {
  const rows = policies.map((policy) => [
    policy.name,
    policy.mode,
    policy.pin,
    ...CONDITIONS.map((type) => conditionOf(policy, type)?.status),
  ]);
  const troubles = policies.flatMap(({ name, conditions }) =>
    conditions
      .filter(({ status, message }) => status !== 'True' && message)
      .map(({ type, message }) => printable(`  ${name}, ${type}: ${message}`)),
  );
  return [
    ...columns(format, 0, [['POLICY', 'MODE', 'PIN', 'READY', 'VERIFIED', 'STABLE'], ...rows]),
    ...troubles,
  ];
}

function holdLines(format: Format, holds: Hold[]): string[] {
  const shown = format === 'wide' ? holds : holds.slice(0, HOLDS_SHOWN);
  const lines = columns(format, 1, [
    ['NAMESPACE', 'HELD', 'OWNER', 'VERDICT', 'REASON', 'AGE', 'SINCE'],
    ...shown.map(({ dependent, owner, verdict, reason, since }) => [
      dependent.namespace,
      nameOf(dependent),
      owner,
      verdict,
      reason,
      age(since),
      since,
    ]),
  ]);
  const more = holds.length - shown.length;
  return more > 0 ? [...lines, `... and ${more} more (-o wide lists them)`] : lines;
}

function statusLines(format: Format, status: GuardStatus): string[] {
  const { inForce, message, namespace, leader, policies, windows, holds, unchecked } = status;
  return [
    `Protection: ${paint(inForce ? 'in force' : 'NOT in force')} (${printable(message)})`,
    printable(`Leader:     ${leader ?? 'none'} (namespace ${namespace})`),
    `Windows:    ${windows.length || 'none'}`,
    `Holds:      ${holds.length || 'none'}${unchecked.length > 0 ? ' in what could be listed' : ''}`,
    ...(policies.length > 0 ? ['', ...policyLines(format, policies)] : []),
    ...(windows.length > 0 ? ['', ...windowLines(format, windows)] : []),
    ...(holds.length > 0 ? ['', ...holdLines(format, holds)] : []),
  ];
}

export function runStatus(flags: InspectFlags): Promise<void> {
  return inCluster(flags, async ({ connection, discovery, scope }) => {
    const status = await readStatus(connection, discovery, scope);
    show(flags.output, status, () => statusLines(flags.output, status));
    noteUnchecked(flags.output, status.unchecked);
    return status.inForce ? 0 : 1;
  });
}
