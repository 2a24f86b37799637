import { durationMs } from '../api/duration.js';
import {
  ORIGIN_LABEL,
  WINDOW_CAUSES,
  type RestartWindow,
  type WindowCause,
  type WindowPhase,
} from '../api/window.js';

export interface Window {
  name: string;
  cause: WindowCause;
  reason: string;
  /** Empty for the whole cluster. */
  groups: readonly string[];
  /** Set when it concerns only this identity's deletions. */
  user?: string;
  phase: WindowPhase;
  openedAt: number;
  settlingAt?: number;
  closedAt?: number;
}

export function isActive({ phase }: Window): boolean {
  return phase === 'Open' || phase === 'Settling';
}

/** Whether "not found" is in doubt for anything in these groups. */
export function concerns(window: Window, groups: readonly string[]): boolean {
  return (
    !window.user && (window.groups.length === 0 || window.groups.some((group) => groups.includes(group)))
  );
}

export function describeScope({ groups, user }: Pick<Window, 'groups' | 'user'>): string {
  return user ?? (groups.length === 0 ? 'cluster' : groups.map((group) => group || 'core').join(','));
}

export function isDetected({ metadata }: RestartWindow): boolean {
  return metadata.labels?.[ORIGIN_LABEL] === 'detected';
}

/** The phase, and the times already reached, of a window that is open from `openedAt` until `quietAt`. */
export function progress(
  openedAt: number,
  quietAt: number | undefined,
  settleMs: number,
  now: number,
): Pick<Window, 'phase' | 'openedAt' | 'settlingAt' | 'closedAt'> {
  if (now < openedAt) return { phase: 'Pending', openedAt };
  if (quietAt === undefined || now < quietAt) return { phase: 'Open', openedAt };
  if (now < quietAt + settleMs) return { phase: 'Settling', openedAt, settlingAt: quietAt };
  return { phase: 'Closed', openedAt, settlingAt: quietAt, closedAt: quietAt + settleMs };
}

const parsed = (time: string | undefined): number | undefined => (time && Date.parse(time)) || undefined;

/** A detected window is what the leader recorded. Any other follows from its spec and the clock, with no leader. */
export function readWindow(object: RestartWindow, settleMs: number, now: number): Window {
  const { metadata, spec = {}, status = {} } = object;
  const common = {
    name: metadata.name,
    reason: spec.reason ?? '',
    groups: spec.groups ?? [],
    user: spec.user,
  };
  const openedAt = parsed(spec.start) ?? parsed(metadata.creationTimestamp) ?? now;
  const recorded = { openedAt, settlingAt: parsed(status.settlingAt), closedAt: parsed(status.closedAt) };
  if (isDetected(object)) {
    const cause = WINDOW_CAUSES.find((known) => known === status.cause) ?? 'GuardStarted';
    return { ...common, ...recorded, cause, phase: status.phase ?? 'Open' };
  }
  const cause = metadata.labels?.[ORIGIN_LABEL] === 'breaker' ? 'Breaker' : 'Declared';
  // A longer `settle` must not reopen the past.
  if (status.phase === 'Closed' && status.observedGeneration === metadata.generation) {
    return { ...common, ...recorded, cause, phase: 'Closed' };
  }
  // The apiserver's clock may be ahead of ours, and a window with no start is open from its creation.
  const from = spec.start ? openedAt : Math.min(openedAt, now);
  const quietAt = spec.duration ? openedAt + durationMs(spec.duration) : undefined;
  return { ...common, cause, ...progress(from, quietAt, settleMs, now) };
}
