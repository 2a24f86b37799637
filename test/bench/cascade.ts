/**
 * Real cascades: the time from the first owner's deletion until the GC has deleted the last ConfigMap. Runs with the
 * guard and without it alternate on one control plane, after a warm-up of each. "Without" is after `gc-guard off`,
 * which removes the webhook. The guard's count of reviews must cover every dependent, or be none.
 * Unthrottled is 10,000 QPS. At its default the GC spends its burst on the warm-up, and is then bound by its rate.
 */
import pMap from 'p-map';
import { waitFor } from '../../src/sandbox/wait.js';
import {
  check,
  collectorWebhook,
  interleave,
  PATIENT,
  reviewsAnswered,
  seconds,
  type Bench,
  type Stage,
} from './bench.js';
import { createFamily, untilEmpty } from './family.js';
import { amount, compared, type Row } from './report.js';

async function switchGuard({ sandbox, release }: Stage, on: boolean): Promise<void> {
  const registered = () => collectorWebhook(sandbox).then(Boolean, () => false);
  if ((await registered()) === on) return;
  await sandbox.cli([on ? 'on' : 'off'], { check: true });
  await waitFor('the webhook to follow', async () => (await registered()) === on, PATIENT);
  if (on) await release.condition('Ready');
}

async function cascade(
  stage: Stage,
  guarded: boolean,
  ownerCount: number,
  dependents: number,
): Promise<number> {
  const { sandbox, release, widget } = stage;
  await switchGuard(stage, guarded);
  const { namespace, owners } = await createFamily(sandbox, widget, ownerCount, dependents);
  await sandbox.kcm.collecting();
  const before = await reviewsAnswered(release.guard);
  const time = await seconds(async () => {
    await pMap(owners, (owner) => sandbox.objects.delete(owner), { concurrency: 16 });
    await untilEmpty(sandbox, namespace);
  });
  const reviewed = (await reviewsAnswered(release.guard)) - before;
  check(
    guarded ? reviewed >= dependents : reviewed === 0,
    `${reviewed} reviews with the guard ${guarded ? 'on' : 'off'}`,
  );
  return time;
}

interface Case {
  dependents: number;
  rounds: number;
  /** The targets for one owner, and for one owner each. */
  atMost: [number, number];
}

async function compare(bench: Bench, qps: number | 'default', warmUp: number, cases: Case[]): Promise<Row[]> {
  const stage = await bench.stage();
  await stage.sandbox.kcm.restart({ qps });
  for (const guarded of [false, true]) await cascade(stage, guarded, warmUp, warmUp);
  const rows: Row[] = [];
  const arms: ('with' | 'without')[] = ['without', 'with'];
  for (const { dependents, rounds, atMost } of cases) {
    for (const [shape, owners] of [1, dependents].entries()) {
      const times = await interleave(bench.rounds(rounds), arms.reverse(), (arm) =>
        cascade(stage, arm === 'with', owners, dependents),
      );
      const measure = `Cascade of ${amount(dependents)}, one owner${shape ? ' each' : ''}, GC ${qps === 'default' ? 'at its default QPS' : 'unthrottled'}`;
      rows.push(compared(measure, 's', times.with, ['no guard', times.without], { atMost: atMost[shape] }));
    }
  }
  await switchGuard(stage, true);
  return rows;
}

export function unthrottled(bench: Bench): Promise<Row[]> {
  return compare(bench, 10_000, bench.size(1000, 20), [
    { dependents: bench.size(1000, 100), rounds: 4, atMost: [1.15, 1.3] },
    { dependents: bench.size(10_000, 300), rounds: 1, atMost: [1.15, 1.3] },
  ]);
}

export function throttled(bench: Bench): Promise<Row[]> {
  return compare(bench, 'default', 20, [
    { dependents: bench.size(250, 30), rounds: 1, atMost: [1.02, 1.02] },
  ]);
}
