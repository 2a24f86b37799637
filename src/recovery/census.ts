import { describeOwner, isPin } from '../api/marks.js';
import { describeDependent, isMarked } from './dependent.js';
import type { Pins } from './pins.js';
import { CONTESTED, type Reconciler } from './reconciler.js';

const EXAMPLES = 5;

export interface Census {
  marked: number;
  pinned: number;
  /** Dependents that should have a standing pin and are still waiting for it. */
  unpinned: number;
  /** Dependents whose pin is overwritten or refused again and again, with one example. */
  contested: number;
  contestedExample?: string;
  /** By reason. */
  holds: Map<string, number>;
  oldestHoldAt?: number;
  /** Holds with an obstacle, and those of them for which it has lasted. */
  blocked: number;
  stuck: number;
  stuckExamples: string[];
}

export function takeCensus(reconciler: Reconciler, pins: Pins): Census {
  const census: Census = {
    marked: 0,
    pinned: 0,
    unpinned: 0,
    contested: 0,
    holds: new Map(),
    blocked: 0,
    stuck: 0,
    stuckExamples: [],
  };
  for (const entry of reconciler.tracked.values()) {
    const { dependent, trouble, liftingSince } = entry;
    if (isMarked(dependent)) census.marked++;
    if (dependent.references.some(isPin)) census.pinned++;
    else if (!dependent.terminating && pins.wants(dependent)) {
      if (trouble && Math.max(trouble.overwrites, trouble.failures) >= CONTESTED) {
        census.contested++;
        census.contestedExample ??= `${describeDependent(dependent)} (${trouble.message ?? 'overwritten'})`;
      } else census.unpinned++;
    }
    if (!dependent.held) continue;

    const obstacle = reconciler.standings(entry).find((standing) => standing.state === 'blocked');
    // The reason comes from the leader's own verdict: the annotation is free text that anyone may have edited.
    const reason = obstacle?.why.reason ?? 'Recovering';
    census.holds.set(reason, (census.holds.get(reason) ?? 0) + 1);
    const since =
      Date.parse(dependent.note?.since ?? '') || performance.timeOrigin + (liftingSince ?? performance.now());
    census.oldestHoldAt = Math.min(census.oldestHoldAt ?? since, since);
    if (obstacle) census.blocked++;
    if (obstacle?.lasting && census.stuck++ < EXAMPLES) {
      const { owner, verdict, message } = obstacle.why;
      census.stuckExamples.push(
        `${describeDependent(dependent)}: owner ${describeOwner(owner)} is ${verdict} (${reason}): ${message}`,
      );
    }
  }
  return census;
}
