import { GUARD } from '../api/names.js';
import { messageOf } from '../kube/errors.js';
import { isPathSegment } from '../kube/paths.js';
import { AccessError, readGuard, type GuardView } from './guard.js';
import { checkSettle, poll, POLL_MS } from './poll.js';
import type { KubeConfigLike, WaitOptions } from './types.js';

const READYZ_MS = 4000;
/** No apiserver restarts within this, so checks that are closer together make one unbroken observation. */
const GAP_MS = 3 * POLL_MS;

export interface StableOptions extends WaitOptions {
  /** The GuardPolicy to follow. Default: `default`. */
  policy?: string;
  /** Where the guard is installed. Default: `gc-guard`. */
  guardNamespace?: string;
  /** How long `/readyz` must pass when the guard cannot vouch. Default: the policy's `settle`, or 30 s. */
  settleMs?: number;
  /** Wait for a running guard instead of going by `/readyz`. */
  requireGuard?: boolean;
}

export interface Stability {
  /** `readyz` is the weaker word: it knows nothing of aggregated APIs, other apiservers or declared windows. */
  source: 'guard' | 'readyz';
  message: string;
}

/**
 * Waits until the apiserver is ready and a running guard reports `ControlPlaneStable`. Where the guard is not
 * installed, or died and left its last `True` behind, `/readyz` must pass for the settle time instead.
 * It rejects only for an abort, bad input or a missing permission.
 */
export async function waitUntilStable(
  kubeConfig: KubeConfigLike,
  options: StableOptions = {},
): Promise<Stability> {
  const { policy = 'default', guardNamespace = GUARD, requireGuard = false, signal } = options;
  const defaultSettleMs = checkSettle(options.settleMs);
  for (const name of [policy, guardNamespace]) {
    if (!isPathSegment(name)) throw new TypeError(`${JSON.stringify(name)} is not a valid Kubernetes name`);
  }
  // The guard can record an outage only after it, so for a moment its condition is still the old True.
  let outageUnrecorded = false;
  let lastRenewal: string | undefined;

  return poll<Stability>(kubeConfig, options, 'a stable control plane', async (session) => {
    const { connection, ready } = session;
    let guard: GuardView;
    try {
      const { code } = await connection.send({ path: '/readyz', deadlineMs: READYZ_MS, signal });
      if (code !== 200) throw new Error(`the apiserver's /readyz answers ${code}`);
      guard = await readGuard(session, { policy, guardNamespace, lastRenewal, signal });
      lastRenewal = guard.renewal;
    } catch (error) {
      if (error instanceof AccessError || signal?.aborted) throw error;
      outageUnrecorded = true;
      ready.checkedAt = -Infinity;
      return messageOf(error);
    }
    const now = performance.now();
    if (now - ready.checkedAt > GAP_MS) ready.since = now;
    ready.checkedAt = now;

    const { state, message } = guard;
    if (state === 'unstable') {
      outageUnrecorded = false;
      return message;
    }
    if (state === 'silent' && requireGuard) return message;
    const settleMs = options.settleMs ?? guard.settleMs ?? defaultSettleMs;
    const settled = now - ready.since >= settleMs;
    if (state === 'stable') {
      return settled || !outageUnrecorded ? { source: 'guard', message } : 'the apiserver has just come back';
    }
    return settled
      ? { source: 'readyz', message: `${message}; /readyz passed for ${settleMs} ms` }
      : `${message}; /readyz must pass for ${settleMs} ms`;
  });
}
