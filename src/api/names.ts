import { createHash } from 'node:crypto';
import type { Endpoint } from '../kube/paths.js';

export const GROUP = 'gcguard.io';
export const VERSION = 'v1alpha1';
export const API_VERSION = `${GROUP}/${VERSION}`;

export const GUARD_POLICIES: Endpoint = { group: GROUP, version: VERSION, resource: 'guardpolicies' };
export const RESTART_WINDOWS: Endpoint = { group: GROUP, version: VERSION, resource: 'restartwindows' };

/** The webhook configuration and, in the guard's namespace, its Lease, Secret and state ConfigMap. */
export const GUARD = 'gc-guard';
/** The ConfigMap in which replicas count deletions for `maxDeletes`. */
export const DELETES_CONFIG_MAP = 'gc-guard-deletes';

export const GC_USER = 'system:serviceaccount:kube-system:generic-garbage-collector';
/** Every controller's identity, the GC's included, without `--use-service-account-credentials`. */
export const SHARED_USER = 'system:kube-controller-manager';

/** The first minor version whose webhooks have `matchConditions` by default. */
export const ADMISSION_MINOR = 28;

/** Stands for a user's text where a name has a strict form. */
export function shortHash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 12);
}
