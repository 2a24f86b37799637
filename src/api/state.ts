/**
 * The keys of the guard's state ConfigMap. Losing it is safe: a new leader finds the marks by a scan, and without
 * the list of CRDs it keeps more holds, not fewer.
 */

/** `off` while the guard is draining or drained. */
export const SWITCH_KEY = 'switch';
/** Tells one `gc-guard off` from the next. */
export const REQUEST_KEY = 'request';
/** A `DrainReport` as JSON, from the leader. */
export const DRAIN_KEY = 'drain';
/** JSON: the name of the CRD that serves, or last served, each `kind.group`, the kind in lower case. */
export const CRDS_KEY = 'crds';
/** Followed by a resource's name. The value is when a replica last said that it may mark objects of it. */
export const MARKED_PREFIX = 'marked.';

export interface DrainReport {
  request: string;
  /** Once `Drained`, the webhooks are removed. */
  phase: 'Draining' | 'Drained';
  /** Dependents that still carry a pin or a hold. */
  marked: number;
  /** Holds that will not end by themselves, and the first few of them. */
  stuck: number;
  examples: string[];
  waitingFor: string;
}

export type StateData = Record<string, string> | undefined;

export function isOff(data: StateData): boolean {
  return data?.[SWITCH_KEY] === 'off';
}

export function readJson<T extends object>(text: string | undefined): Partial<T> {
  try {
    return { ...(JSON.parse(text ?? '{}') as T) };
  } catch {
    return {};
  }
}

/** The report that answers the current request, if the leader has written one. */
export function drainReport(data: StateData): Partial<DrainReport> {
  const report = readJson<DrainReport>(data?.[DRAIN_KEY]);
  return isOff(data) && report.request === (data?.[REQUEST_KEY] ?? '') ? report : {};
}
