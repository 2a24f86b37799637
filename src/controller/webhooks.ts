import { routePath, type Route } from '../admission/routes.js';
import { named } from '../api/coverage.js';
import { TOOL_LABEL } from '../api/marks.js';
import { GROUP, shortHash } from '../api/names.js';
import { enforces, type Policy } from '../api/policy.js';
import type { LabelSelector } from '../api/selector.js';
import { FROM_COLLECTOR, fromUsers, losesGuardedReference, type MatchCondition } from './matching.js';

/** The webhooks that the policies call for. No I/O. */

const NAME_LABEL = 'kubernetes.io/metadata.name';

export type Target = { url: string } | { service: string; port: number };

export interface Reach {
  namespace: string;
  target: Target;
  bundle: string;
  token: string;
}

export interface Webhook {
  name: string;
  clientConfig: {
    caBundle: string;
    url?: string;
    service?: { namespace: string; name: string; port: number; path: string };
  };
  rules: { operations: string[]; apiGroups: string[]; apiVersions: string[]; resources: readonly string[] }[];
  failurePolicy: 'Fail' | 'Ignore';
  namespaceSelector: LabelSelector;
  objectSelector: LabelSelector;
  matchConditions?: MatchCondition[];
  sideEffects: 'NoneOnDryRun';
  timeoutSeconds: number;
  admissionReviewVersions: ['v1'];
}

export function hostOf(target: Target, namespace: string): string {
  return 'url' in target
    ? new URL(target.url).hostname.replace(/^\[|\]$/g, '')
    : `${target.service}.${namespace}.svc`;
}

function base(
  route: Route,
  { namespace, target, bundle, token }: Reach,
): Pick<Webhook, 'clientConfig' | 'sideEffects' | 'timeoutSeconds' | 'admissionReviewVersions'> {
  const path = routePath(route, token);
  const where =
    'url' in target
      ? { url: target.url.replace(/\/+$/, '') + path }
      : { service: { namespace, name: target.service, port: target.port, path } };
  return {
    clientConfig: { ...where, caBundle: Buffer.from(bundle).toString('base64') },
    sideEffects: 'NoneOnDryRun',
    timeoutSeconds: 10,
    admissionReviewVersions: ['v1'],
  };
}

function narrowed(
  selector: LabelSelector | undefined,
  requirement: NonNullable<LabelSelector['matchExpressions']>[number],
): LabelSelector {
  return { ...selector, matchExpressions: [...(selector?.matchExpressions ?? []), requirement] };
}

function forPolicy(policy: Policy, reach: Reach): Webhook[] {
  const { name, spec } = policy;
  const webhook = (
    kind: 'collector' | 'controllers',
    operations: string[],
  ): Omit<Webhook, 'failurePolicy'> => ({
    name: `${kind}.${shortHash(name)}.${GROUP}`,
    ...base({ webhook: kind, policy: name }, reach),
    rules: (spec.dependents?.length ? spec.dependents : [{ group: '*', resources: undefined }]).map(
      ({ group, resources }) => ({
        operations,
        apiGroups: [group],
        apiVersions: ['*'],
        resources: named(resources) ?? ['*'],
      }),
    ),
    namespaceSelector: narrowed(spec.namespaceSelector, {
      key: NAME_LABEL,
      operator: 'NotIn',
      values: [reach.namespace],
    }),
    objectSelector: narrowed(spec.objectSelector, { key: TOOL_LABEL, operator: 'DoesNotExist' }),
  });
  const collector: Webhook = {
    ...webhook('collector', ['DELETE', 'UPDATE']),
    failurePolicy: enforces(policy) ? 'Fail' : 'Ignore',
    matchConditions: [FROM_COLLECTOR, losesGuardedReference(spec)],
  };
  const users = spec.controllers?.map(({ user }) => user) ?? [];
  if (users.length === 0) return [collector];
  return [
    collector,
    { ...webhook('controllers', ['DELETE']), failurePolicy: 'Ignore', matchConditions: [fromUsers(users)] },
  ];
}

export function webhooksFor(policies: readonly Policy[], reach: Reach): Webhook[] {
  if (policies.length === 0) return [];
  const canary: Webhook = {
    name: `canary.${GROUP}`,
    ...base({ webhook: 'canary', policy: 'all' }, reach),
    rules: [{ operations: ['DELETE'], apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'] }],
    // A canary that does not reach the guard is deleted, which is how that shows.
    failurePolicy: 'Ignore',
    namespaceSelector: { matchLabels: { [NAME_LABEL]: reach.namespace } },
    objectSelector: { matchLabels: { [TOOL_LABEL]: 'canary' } },
    matchConditions: [FROM_COLLECTOR, losesGuardedReference({})],
  };
  return [...policies.flatMap((policy) => forPolicy(policy, reach)), canary];
}
