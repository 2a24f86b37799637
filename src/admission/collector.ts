import { guardsOwner } from '../api/coverage.js';
import { describeOwner, isOwnReference } from '../api/marks.js';
import { GC_USER, SHARED_USER } from '../api/names.js';
import { enforces } from '../api/policy.js';
import { permits } from '../owners/verdict.js';
import { guardedBy, type Dependent } from '../recovery/dependent.js';
import type { Why } from '../recovery/plan.js';
import { judgeAll, type Admission } from './context.js';
import { ALLOWED, type Answer, type Review } from './review.js';

/**
 * The same test as the webhook's match conditions, for an apiserver that ignores them. Under the shared identity the
 * GC's deletions stand out by a UID precondition with a propagation policy, which only the Job TTL controller also sends.
 */
export function isCollector({ user, change }: Review): boolean {
  if (user !== SHARED_USER) return user === GC_USER;
  if (change.operation === 'UPDATE') return true;
  return (
    change.uidPrecondition &&
    !!change.propagation &&
    !(change.expiredJob && change.propagation === 'Foreground')
  );
}

/** Lets the GC delete a dependent, or strip a reference, only when the owner is proven to be gone or leaving. */
export async function reviewCollector(
  admission: Admission,
  hold: (dependent: Dependent, why: Why) => void,
  policyName: string,
  review: Review,
): Promise<Answer> {
  if (!isCollector(review)) return ALLOWED;
  const { dependent, change, dryRun } = review;
  const { metrics } = admission;
  // The apiserver has applied the policy's selectors. Of a policy that this replica has not seen, it assumes the most.
  const policy = admission.policies().find(({ name }) => name === policyName);
  const kept = change.operation === 'UPDATE' ? new Set(change.references.map(({ uid }) => uid)) : undefined;
  const atStake = dependent.references.filter(
    (owner) => !kept?.has(owner.uid) && (policy ? guardsOwner(policy.spec, owner) : !isOwnReference(owner)),
  );

  const judged = await judgeAll(admission, atStake, dependent.namespace);
  const objections = judged.filter(({ verdict }) => !permits(verdict, kept ? 'strip' : 'delete'));
  const objection = objections.find(({ verdict }) => verdict.verdict === 'Alive') ?? objections[0];
  const audit = policy !== undefined && !enforces(policy);
  const { verdict = 'None', reason = 'NotGuarded' } = (objection ?? judged[0])?.verdict ?? {};
  const decision = !objection ? 'allowed' : audit ? 'would_refuse' : 'refused';
  if (!dryRun) metrics.reviews.inc({ webhook: 'collector', decision, verdict, reason });
  if (!objection) return ALLOWED;

  const { owner } = objection;
  const finding = `owner ${describeOwner(owner)} is ${verdict} (${reason}): ${objection.verdict.message}`;
  if (audit) {
    const enforced = admission
      .policies()
      .some((other) => enforces(other) && guardedBy(admission, other, dependent).includes(owner));
    if (!dryRun && !enforced)
      admission.report(
        dependent,
        'WouldHold',
        `Policy ${policyName} is in Audit mode. It would hold this object: ${finding}.`,
      );
    return ALLOWED;
  }
  if (!dryRun && verdict === 'Alive') metrics.deletionsPrevented.inc();
  return {
    // Not a 429, which the GC's client would retry in place, tying up one of its workers.
    refusal: { code: 403, reason: 'Forbidden', message: `gc-guard keeps this object: ${finding}` },
    afterReply: dryRun || !policy ? undefined : () => hold(dependent, { owner, ...objection.verdict }),
  };
}
