import { isDeepStrictEqual } from 'node:util';
import { GUARD } from '../api/names.js';
import type { Connection } from '../kube/connection.js';
import type { KubeObject } from '../kube/objects.js';
import { pathOf, WEBHOOK_CONFIGURATIONS } from '../kube/paths.js';
import type { Webhook } from './webhooks.js';

export interface WebhookConfiguration extends KubeObject {
  webhooks?: Webhook[];
}

export type Registered =
  | { state: 'registered'; webhooks: Webhook[]; since: number }
  | { state: 'pending' | 'missing' }
  | { state: 'failed'; message: string };

const PATH = pathOf(WEBHOOK_CONFIGURATIONS, undefined, GUARD);

/** Fills in the webhook configuration that Helm owns. It never creates it: deleting it is the emergency switch. */
export class Registration {
  result: Registered = { state: 'pending' };
  /** Set when the server was seen to drop `matchConditions`, without which everybody's requests would be reviewed. */
  dropsConditions = false;
  /** What the server makes of the desired webhooks, with its defaults filled in. */
  private known?: { desired: Webhook[]; stored: Webhook[] };

  constructor(
    private readonly connection: Connection,
    private readonly signal: AbortSignal,
  ) {}

  /** Resolves with whether it had to write. */
  async apply(current: WebhookConfiguration | undefined, desired: Webhook[]): Promise<boolean> {
    if (!current) {
      this.result = { state: 'missing' };
      return false;
    }
    if (!isDeepStrictEqual(this.known?.desired, desired))
      this.known = { desired, stored: await this.write(desired, true) };
    let stored = this.known?.stored ?? [];
    const differs = !isDeepStrictEqual(current.webhooks ?? [], stored);
    if (differs) stored = await this.write(this.dropsConditions ? [] : desired, false);
    const same =
      this.result.state === 'registered' && !differs && isDeepStrictEqual(this.result.webhooks, stored);
    if (!same) this.result = { state: 'registered', webhooks: stored, since: Date.now() };
    return differs;
  }

  private async write(webhooks: Webhook[], dryRun: boolean): Promise<Webhook[]> {
    const options = {
      query: { dryRun: dryRun ? 'All' : undefined, fieldManager: 'gc-guard' },
      signal: this.signal,
    };
    const body = { webhooks: webhooks.length > 0 ? webhooks : null };
    const { webhooks: stored = [] } = await this.connection.patch<WebhookConfiguration>(PATH, body, options);
    if (stored.every(({ matchConditions }) => matchConditions?.length)) return stored;
    // In a mixed control plane, the real write can reach an older server than the dry run did.
    this.dropsConditions = true;
    return this.write([], dryRun);
  }
}
