import { guardsOwner } from '../api/coverage.js';
import { describeOwner } from '../api/marks.js';
import { enforces, type Policy } from '../api/policy.js';
import { groupOf } from '../kube/paths.js';
import { concerns, describeScope, type Window } from '../windows/window.js';
import type { Breaker } from './breaker.js';
import { judgeAll, type Admission } from './context.js';
import { ALLOWED, type Answer, type Review } from './review.js';

const RETRY_AFTER_SECONDS = 2;

export interface Restraints {
  windows: () => readonly Window[];
  breaker: Pick<Breaker, 'admit'>;
}

interface Concern {
  verdict: string;
  reason: string;
  message: string;
}

async function concernOf(
  admission: Admission,
  { windows, breaker }: Restraints,
  policy: Policy,
  review: Review,
): Promise<Concern | undefined> {
  const { dependent, user } = review;
  const groups = [dependent.type.group, ...dependent.references.map(({ apiVersion }) => groupOf(apiVersion))];
  const window = windows().find((open) => (open.user ? open.user === user : concerns(open, groups)));
  if (window) {
    const end = window.user ? `; it ends with "gc-guard window close ${window.name}"` : '';
    const message = `window ${window.name} (${window.cause}, ${describeScope(window)}) is ${window.phase.toLowerCase()}${end}`;
    return { verdict: 'None', reason: window.cause === 'Breaker' ? 'Breaker' : 'Window', message };
  }

  const guarded = dependent.references.filter((owner) => guardsOwner(policy.spec, owner));
  const doubt = (await judgeAll(admission, guarded, dependent.namespace)).find(
    ({ verdict }) => verdict.verdict === 'Unknown',
  );
  if (doubt)
    return {
      ...doubt.verdict,
      message: `owner ${describeOwner(doubt.owner)} is Unknown: ${doubt.verdict.message}`,
    };

  const tripped = await breaker.admit(policy, user, dependent.uid);
  return tripped === undefined ? undefined : { verdict: 'None', reason: 'Breaker', message: tripped };
}

/** Makes the controllers that a policy lists wait with their deletions while "not found" is not to be trusted. */
export async function reviewController(
  admission: Admission,
  restraints: Restraints,
  policyName: string,
  review: Review,
): Promise<Answer> {
  const { dependent, user, dryRun, change } = review;
  const policy = admission.policies().find(({ name }) => name === policyName);
  // Deleting what is already terminating loses nothing.
  if (dryRun || change.operation !== 'DELETE' || dependent.terminating) return ALLOWED;
  if (!policy?.spec.controllers?.some((controller) => controller.user === user)) return ALLOWED;

  const concern = await concernOf(admission, restraints, policy, review);
  const decision = !concern ? 'allowed' : enforces(policy) ? 'refused' : 'would_refuse';
  const { verdict = 'None', reason = 'NoConcern' } = concern ?? {};
  admission.metrics.reviews.inc({ webhook: 'controllers', decision, verdict, reason });
  if (!concern) return ALLOWED;

  if (!enforces(policy)) {
    admission.report(
      dependent,
      'WouldRefuse',
      `Policy ${policyName} is in Audit mode. It would refuse this deletion by ${user}: ${concern.message}.`,
    );
    return ALLOWED;
  }
  return {
    // The apiserver turns retryAfterSeconds into a Retry-After header, which client-go obeys.
    refusal: {
      code: 429,
      reason: 'TooManyRequests',
      message: `gc-guard holds this deletion, try again later: ${concern.message}`,
      details: { retryAfterSeconds: RETRY_AFTER_SECONDS },
    },
    afterReply: () =>
      admission.report(
        dependent,
        'DeletionRefused',
        `A deletion by ${user} has to wait: ${concern.message}.`,
      ),
  };
}
