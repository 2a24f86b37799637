import { timingSafeEqual } from 'node:crypto';

export const WEBHOOKS = ['collector', 'controllers', 'canary'] as const;
export type Webhook = (typeof WEBHOOKS)[number];

export interface Route {
  webhook: Webhook;
  policy: string;
}

/**
 * The apiserver presents no credential to a webhook unless its own flags are changed. So the path ends in a secret,
 * and only those who can read the webhook configuration can send a review.
 */
export function routePath({ webhook, policy }: Route, token: string): string {
  return `/${webhook}/${policy}/${token}`;
}

const PATH = /\/([a-z]+)\/([^/?]+)\/([0-9a-f]+)(?:\?|$)/;

export function parseRoute(url: string, token: string | undefined): Route | undefined {
  const [, name, policy, presented] = PATH.exec(url) ?? [];
  const webhook = WEBHOOKS.find((known) => known === name);
  if (!webhook || !policy || !token || presented?.length !== token.length) return undefined;
  return timingSafeEqual(Buffer.from(presented, 'latin1'), Buffer.from(token, 'latin1'))
    ? { webhook, policy }
    : undefined;
}
