import { named, WORKLOAD_VERSIONS } from '../api/coverage.js';
import { PIN } from '../api/marks.js';
import { GC_USER, SHARED_USER } from '../api/names.js';
import type { PolicySpec } from '../api/policy.js';

/** The CEL with which the apiserver itself passes by everything that is none of the guard's business. */

export interface MatchCondition {
  name: string;
  expression: string;
}

/** JSON's string and list syntax is valid CEL, so users' text cannot become code. */
const literal = (value: string | readonly string[]): string => JSON.stringify(value);

function isGuarded({ owners }: PolicySpec): string {
  if (!owners?.length) return `!(o.apiVersion in ${literal([...WORKLOAD_VERSIONS, PIN.apiVersion])})`;
  const rules = owners.map(({ group, kinds }) => {
    const inGroup = group
      ? `o.apiVersion.startsWith(${literal(`${group}/`)})`
      : 'o.apiVersion in ["v1", "/v1"]';
    const spellings = named(kinds)?.flatMap((kind) => [kind, kind.toLowerCase()]);
    return spellings ? `(${inGroup} && o.kind in ${literal(spellings)})` : inGroup;
  });
  return rules.join(' || ');
}

const EXPIRED_JOB = [
  'request.resource.group == "batch"',
  'request.resource.resource == "jobs"',
  'request.options.propagationPolicy == "Foreground"',
  'has(oldObject.spec.ttlSecondsAfterFinished)',
  'has(oldObject.status) && has(oldObject.status.conditions)',
  'oldObject.status.conditions.exists(c, c.type in ["Complete", "Failed"] && c.status == "True")',
].join(' && ');

const LOOKS_LIKE_GC = [
  'has(request.options.preconditions)',
  'has(request.options.preconditions.uid)',
  'has(request.options.propagationPolicy)',
  `!(${EXPIRED_JOB})`,
].join(' && ');

export const FROM_COLLECTOR: MatchCondition = {
  name: 'from-the-garbage-collector',
  expression:
    `request.userInfo.username == ${literal(GC_USER)} || ` +
    `(request.userInfo.username == ${literal(SHARED_USER)} && (request.operation == "UPDATE" || (${LOOKS_LIKE_GC})))`,
};

/** Counts references, because comparing the two lists pair by pair passes CEL's cost limit on a long list. */
export function losesGuardedReference(spec: PolicySpec): MatchCondition {
  const guarded = isGuarded(spec);
  const [before, after] = ['oldObject.metadata.ownerReferences', 'object.metadata.ownerReferences'];
  const fewer = `size(${after}) < size(${before}) && size(${after}.filter(o, ${guarded})) < size(${before}.filter(o, ${guarded}))`;
  return {
    name: 'loses-a-guarded-reference',
    expression: `has(${before}) && ${before}.exists(o, ${guarded}) && (request.operation == "DELETE" || !has(${after}) || (${fewer}))`,
  };
}

export function fromUsers(users: readonly string[]): MatchCondition {
  return { name: 'from-a-listed-controller', expression: `request.userInfo.username in ${literal(users)}` };
}
