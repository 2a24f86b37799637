import { TOOL_LABEL } from '../api/marks.js';
import { messageOf } from '../kube/errors.js';
import { CONFIG_MAPS, pathOf } from '../kube/paths.js';
import type { Cluster } from '../recovery/context.js';
import { CANARY_LIFE_MS, SEEN_ANNOTATION } from '../recovery/tools.js';
import { isCollector } from './collector.js';
import { ALLOWED, type Answer, type Review } from './review.js';

/** Keeps a canary, marked as seen, for whoever made it. One that outlives its maker is left to the GC. */
export function reviewCanary({ connection, namespace, log }: Cluster, review: Review): Answer {
  const { dependent, dryRun, createdAt = '' } = review;
  const isCanary = dependent.namespace === namespace && dependent.labels?.[TOOL_LABEL] === 'canary';
  if (!isCanary || dryRun || !isCollector(review) || Date.now() - Date.parse(createdAt) > CANARY_LIFE_MS)
    return ALLOWED;
  const metadata = { uid: dependent.uid, annotations: { [SEEN_ANNOTATION]: 'true' } };
  return {
    refusal: {
      code: 403,
      reason: 'Forbidden',
      message: 'gc-guard has seen this canary, and removes it itself',
    },
    afterReply: () =>
      void connection
        .patch(pathOf(CONFIG_MAPS, namespace, dependent.name), { metadata })
        .catch((error: unknown) => log.debug('cannot mark a canary', { error: messageOf(error) })),
  };
}
