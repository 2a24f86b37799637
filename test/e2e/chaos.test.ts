import { beforeAll, describe, expect, test } from 'vitest';
import { makePlan } from '../chaos/plan.js';
import { describeFailure, playRound, problemsOf } from '../chaos/round.js';
import { buildWorld, protect, type World } from '../chaos/world.js';
import { sandboxForTest, SCENARIOS, startSandbox } from './support/index.js';

const SEEDS = [68, 98, 114];
const FAULTS = 10;

test('the short seeds hold every scenario between them', () => {
  const faults = SEEDS.flatMap((seed) => makePlan(seed, FAULTS).steps.map((step) => step.fault));
  expect(faults).toEqual(expect.arrayContaining(Object.keys(SCENARIOS)));
});

test('without the guard, a seed loses objects', async () => {
  const world = await buildWorld(await sandboxForTest({ kcm: false }));
  const outcome = await playRound(world, SEEDS[0], FAULTS);
  expect(outcome.errors).toEqual([]);
  expect(outcome.lost).not.toEqual([]);
});

describe('with two replicas', () => {
  let world: World;

  beforeAll(async () => {
    world = await buildWorld(await startSandbox({ kcm: false }));
    await protect(world);
  });

  test.each(SEEDS)(
    'seed %i loses nothing, leaks nothing and leaves no mark',
    async (seed) => {
      const outcome = await playRound(world, seed, FAULTS);
      expect(problemsOf(outcome), describeFailure(outcome)).toEqual([]);
      expect([...outcome.refused, ...outcome.pinned]).not.toEqual([]);
    },
    480_000,
  );
});
