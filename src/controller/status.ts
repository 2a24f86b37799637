import { isDeepStrictEqual } from 'node:util';
import { GUARD_POLICIES } from '../api/names.js';
import { readPolicy, type GuardPolicy, type Policy } from '../api/policy.js';
import { ignore } from '../kube/errors.js';
import { stamped, type Condition } from '../kube/objects.js';
import { pathOf } from '../kube/paths.js';
import type { Cluster } from '../recovery/context.js';
import type { CanaryResult } from '../recovery/tools.js';
import { collectorVerified, controlPlaneStable, ready, type Protection } from './conditions.js';
import { checkPrerequisites, type Prerequisites } from './permissions.js';

/** A policy with a problem is checked again soon. One without is checked rarely, the more so the more it names. */
const TROUBLED_MS = 3000;
const FINE_MS = 60_000;
const MS_PER_REVIEW = { troubled: 1000, fine: 8000 };

export interface Observations extends Omit<Protection, 'prerequisites'> {
  canary: CanaryResult | 'NoWebhook' | undefined;
}

/** The one place that writes the status of policies. */
export class PolicyStatus {
  private checks = new Map<string, { result: Prerequisites; dueAt: number }>();

  constructor(
    private readonly cluster: Cluster,
    private readonly signal: AbortSignal,
  ) {}

  /** After a change to the APIs, which may have brought a kind that a policy names. */
  recheck(): void {
    for (const check of this.checks.values())
      if (check.result.unknown.length > 0) check.dueAt = Math.min(check.dueAt, Date.now() + 500);
  }

  async write(objects: readonly GuardPolicy[], observations: Observations): Promise<void> {
    const { connection, windows, metrics } = this.cluster;
    const keyOf = ({ metadata }: GuardPolicy): string => `${metadata.uid}/${metadata.generation}`;
    this.checks = new Map(
      [...this.checks].filter(([key]) => objects.some((object) => keyOf(object) === key)),
    );
    const gauges: [{ policy: string; condition: string }, number][] = [];

    for (const object of objects) {
      const { name, generation, uid } = object.metadata;
      const policy = readPolicy(object);
      const prerequisites = 'spec' in policy ? await this.prerequisites(keyOf(object), policy) : undefined;
      const stored = object.status?.conditions ?? [];
      const next = {
        Ready: ready(policy, { ...observations, prerequisites }),
        CollectorVerified: collectorVerified(observations.canary),
        ControlPlaneStable: controlPlaneStable('spec' in policy ? policy.spec : {}, windows.active),
      };
      const conditions = Object.entries(next).flatMap(([type, condition]): Condition[] =>
        condition ? [stamped(condition, stored, generation)] : stored.filter((old) => old.type === type),
      );
      for (const { type, status } of conditions)
        if (status !== 'Unknown') gauges.push([{ policy: name, condition: type }, Number(status === 'True')]);

      const status = { conditions, ...(next.Ready && { observedGeneration: generation }) };
      if (isDeepStrictEqual({ ...object.status, ...status }, object.status)) continue;
      const path = `${pathOf(GUARD_POLICIES, undefined, name)}/status`;
      await connection
        .patch(path, { metadata: { uid }, status }, { signal: this.signal })
        .catch(ignore(404, 409));
    }
    metrics.policyCondition.reset();
    for (const [labels, value] of gauges) metrics.policyCondition.set(labels, value);
  }

  private async prerequisites(key: string, { spec }: Policy): Promise<Prerequisites> {
    const known = this.checks.get(key);
    if (known && Date.now() < known.dueAt) return known.result;
    const result = await checkPrerequisites(
      this.cluster.connection,
      this.cluster.discovery,
      spec,
      this.signal,
    );
    const wait =
      result.missing.length + result.unknown.length > 0
        ? Math.max(TROUBLED_MS, result.reviews * MS_PER_REVIEW.troubled)
        : Math.max(FINE_MS, result.reviews * MS_PER_REVIEW.fine);
    this.checks.set(key, { result, dueAt: Date.now() + wait });
    return result;
  }
}
