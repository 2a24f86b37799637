import * as z from 'zod/mini';
import type { KubeObject } from '../kube/objects.js';
import { apiGroup, conditions, duration, explain, listOf, text, userName } from './fields.js';
import { durationMs } from './duration.js';
import { ADMISSION_MINOR } from './names.js';
import { labelSelector } from './selector.js';

export const DEFAULT_SETTLE = '30s';

export const policySpec = z.object({
  mode: z.optional(
    explain(
      'Enforce (the default) refuses and holds. Audit reports what it would hold and changes nothing.',
      z.enum(['Enforce', 'Audit']),
      { default: 'Enforce' },
    ),
  ),
  owners: z.optional(
    explain(
      'The owners whose references are guarded. Default: all but those in v1, apps/v1 and batch/v1.',
      listOf(
        z.object({
          group: explain('An API group; "" is the core group.', apiGroup),
          kinds: z.optional(
            explain(
              'Default: every kind of the group.',
              listOf(text(63, /^([*]|[A-Za-z][-A-Za-z0-9]*)$/), 64),
            ),
          ),
        }),
        64,
      ),
    ),
  ),
  dependents: z.optional(
    explain(
      'The resources whose objects are guarded. Default: all.',
      listOf(
        z.object({
          group: explain('An API group; "" is the core group.', apiGroup),
          resources: z.optional(
            explain(
              'Lower-case plurals. Default: every resource of the group.',
              listOf(text(63, /^([*]|[a-z][-a-z0-9]*)$/), 256),
            ),
          ),
        }),
        256,
      ),
    ),
  ),
  namespaceSelector: z.optional(explain('Guard only dependents in these namespaces.', labelSelector)),
  objectSelector: z.optional(explain('Guard only dependents with these labels.', labelSelector)),
  settle: z.optional(
    explain(
      `How long an API must be healthy before its window closes. Default: ${DEFAULT_SETTLE}.`,
      duration,
    ),
  ),
  pin: z.optional(
    explain(
      'When guarded dependents carry a pin. Default: Never from Kubernetes 1.28, Always before.',
      z.enum(['Never', 'DuringWindows', 'Always']),
    ),
  ),
  controllers: z.optional(
    explain(
      'Other identities whose deletions wait while a window concerns the object.',
      listOf(
        z.object({
          user: explain('The user name, such as system:serviceaccount:NAMESPACE:NAME.', userName),
          maxDeletes: z.optional(
            explain(
              'More deletions than this open a window for the identity, which stays until a person deletes it.',
              z.object({
                count: z.int().check(z.minimum(1), z.maximum(1_000_000)),
                per: explain('The period, such as 1m.', duration, { not: { pattern: '^[^1-9]*$' } }),
              }),
            ),
          ),
        }),
        64,
      ),
      { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['user'] },
    ),
  ),
});

export const policyStatus = z.object({
  observedGeneration: z.optional(z.int()),
  conditions: z.optional(conditions),
});

export type PolicySpec = z.infer<typeof policySpec>;
export type PinMode = NonNullable<PolicySpec['pin']>;

export interface GuardPolicy extends KubeObject {
  spec?: unknown;
  status?: z.infer<typeof policyStatus>;
}

/** A valid policy. */
export interface Policy {
  name: string;
  spec: PolicySpec;
}

/** The policy, or why it is invalid. A CRD's schema cannot check the keys of `matchLabels`. */
export function readPolicy({ metadata, spec }: GuardPolicy): Policy | { name: string; invalid: string } {
  const parsed = policySpec.safeParse(spec ?? {});
  if (parsed.success) return { name: metadata.name, spec: parsed.data };
  const problems = parsed.error.issues.map(({ path, message }) => `spec.${path.join('.')}: ${message}`);
  return { name: metadata.name, invalid: problems.join('; ') };
}

export function validPolicies(objects: Iterable<GuardPolicy>): Policy[] {
  return [...objects]
    .map(readPolicy)
    .filter((policy) => 'spec' in policy)
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

export function enforces({ spec }: Policy): boolean {
  return spec.mode !== 'Audit';
}

export function pinMode(policy: Policy, serverMinor: number): PinMode {
  if (!enforces(policy)) return 'Never';
  return policy.spec.pin ?? (serverMinor >= ADMISSION_MINOR ? 'Never' : 'Always');
}

/** Windows are shared by all policies, so the longest `settle` applies. */
export function settleMs(policies: readonly Policy[]): number {
  const each = policies.map(({ spec }) => durationMs(spec.settle ?? DEFAULT_SETTLE));
  return each.length > 0 ? Math.max(...each) : durationMs(DEFAULT_SETTLE);
}
