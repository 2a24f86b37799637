/**
 * Real cascades: the time from the first owner's deletion until the GC has deleted the last ConfigMap. One control
 * plane is used in turns: with the chart uninstalled, with the guard, and with the chart installed but bare `node:https`
 * answering in the guard's place, which shows what the apiserver's own call costs. Each turn begins with a warm-up.
 * The guard's count of reviews must cover every dependent. One family stays throughout, so that the leader watches the
 * owners and sweeps after them. Unthrottled is 10,000 QPS.
 */
import pMap from 'p-map';
import { pause } from '../../src/kube/time.js';
import type { Release } from '../../src/sandbox/release.js';
import { check, interleave, seconds, steady, type Bench } from './bench.js';
import { createFamily, untilEmpty } from './family.js';
import { amount, compared, type Row } from './report.js';
import { standIn } from './rivals.js';

/** Lets the GC's rate limiter fill, so that every run starts with the same burst. */
const REFILL_MS = 2000;

interface Size {
  dependents: number;
  rounds: number;
  /** Runs in each round. */
  repeats: number;
  /** The targets for one owner, and for one owner each. */
  atMost: [number, number];
}

async function compare(bench: Bench, qps: number | 'default', warmUp: number, sizes: Size[]): Promise<Row[]> {
  const sandbox = await bench.fresh();
  const widget = await sandbox.defineKind();
  const server = sandbox.apiserver.url;
  await createFamily(sandbox, widget, 1, 1);
  await sandbox.kcm.start({ server, qps });
  let release: Release | undefined;

  async function cascade(ownerCount: number, dependents: number): Promise<number> {
    const { namespace, owners } = await createFamily(sandbox, widget, ownerCount, dependents);
    await sandbox.kcm.collecting();
    if (qps === 'default') await pause(REFILL_MS);
    const guard = release?.guard.pid ? release.guard : undefined;
    const reviews = () => guard?.metric('gcguard_reviews_total', { decision: 'allowed' }) ?? 0;
    const before = await reviews();
    const paths = await pMap(owners, ({ metadata }) =>
      sandbox.objects.path(widget, namespace, metadata.name),
    );
    const time = await seconds(async () => {
      await pMap(paths, (path) => sandbox.api.delete(path), { concurrency: 16 });
      await untilEmpty(sandbox, namespace);
    });
    const reviewed = (await reviews()) - before;
    check(!guard || reviewed >= dependents, `the guard reviewed ${reviewed} of ${dependents} deletions`);
    return time;
  }

  const cases = sizes.flatMap((size) =>
    [1, size.dependents].map((owners, shape) => ({
      ...size,
      owners,
      rounds: bench.rounds(size.rounds),
      atMost: size.atMost[shape],
      times: { with: [] as number[], without: [] as number[], bare: [] as number[] },
    })),
  );
  const arms = qps === 'default' ? (['without', 'with'] as const) : (['without', 'with', 'bare'] as const);
  await interleave(Math.max(...cases.map(({ rounds }) => rounds)), [...arms], async (arm, round) => {
    release = arm === 'without' ? undefined : await sandbox.protect({ server, policy: { settle: '1s' } });
    if (release) await steady(release);
    await release?.condition('CollectorVerified');
    const bare = arm === 'bare' ? await standIn(sandbox, release) : undefined;
    await cascade(warmUp, warmUp);
    for (const { owners, dependents, rounds, repeats, times } of cases) {
      if (round >= rounds) continue;
      for (let run = 0; run < repeats; run++) times[arm].push(await cascade(owners, dependents));
    }
    await bare?.kill();
    await release?.uninstall();
  });

  const pace = qps === 'default' ? 'at its default QPS' : 'unthrottled';
  return cases.flatMap(({ owners, dependents, times, atMost }) => {
    const measure = `Cascade of ${amount(dependents)}, one owner${owners > 1 ? ' each' : ''}, GC ${pace}`;
    const rows = [compared(measure, 's', times.with, ['no guard', times.without], { atMost })];
    if (times.bare.length > 0)
      rows.push(
        compared('… with a webhook that allows everything', 's', times.bare, ['no guard', times.without]),
      );
    return rows;
  });
}

export function unthrottled(bench: Bench): Promise<Row[]> {
  return compare(bench, 10_000, bench.size(1000, 20), [
    { dependents: bench.size(1000, 100), rounds: 2, repeats: bench.size(3, 1), atMost: [1.15, 1.3] },
    { dependents: bench.size(10_000, 300), rounds: 2, repeats: 1, atMost: [1.15, 1.3] },
  ]);
}

export function throttled(bench: Bench): Promise<Row[]> {
  return compare(bench, 'default', 20, [
    { dependents: bench.size(300, 60), rounds: 1, repeats: 1, atMost: [1.02, 1.02] },
  ]);
}
