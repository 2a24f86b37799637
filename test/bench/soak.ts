/**
 * Twenty minutes of cycles on one guard process. Each cycle has cached reviews, reviews with a lookup, a false 404
 * that holds 100 dependents, their recovery, and their real deletion; every tenth restarts the apiserver. Each uses a
 * new CRD and namespace, so that nothing kept per kind, owner or window can hide. RSS and open descriptors are read
 * after each cycle. The first quarter is warm-up, and the median of the last is set against that of the second.
 */
import { Play } from '../../src/sandbox/play.js';
import { waitFor } from '../../src/sandbox/wait.js';
import { check, collectorWebhook, PATIENT, steady, type Bench } from './bench.js';
import { absentOwner, COUNTER, deletionReview, sendReviews } from './load.js';
import { absolute, amount, compared, median, type Row } from './report.js';
import { usage } from './usage.js';

export async function soak(bench: Bench): Promise<Row[]> {
  const [minutes, count, restartEvery] = bench.size([20, 100, 10], [0.5, 10, 3]);
  const sandbox = await bench.fresh();
  const release = await sandbox.protect({ policy: { settle: '1s' } });
  const { guard } = release;
  const samples: ReturnType<typeof usage>[] = [];
  const end = performance.now() + minutes * 60_000;

  while (performance.now() < end || samples.length < 4) {
    const play = await Play.stage(sandbox, 'version-unserved', { count });
    await steady(release);
    const webhook = await collectorWebhook(sandbox);
    for (const id of [undefined, COUNTER]) {
      const review = deletionReview(play.namespace, absentOwner(play.setting.kind, id));
      await sendReviews(webhook, { review, allowed: true, connections: 20, seconds: bench.size(2, 0.2) });
    }
    await play.begin();
    await waitFor('a hold', () => guard.metric('gcguard_holds'), PATIENT);
    await play.end();
    await waitFor('every hold to end', async () => (await guard.metric('gcguard_holds')) === 0, PATIENT);
    check((await play.lost()) === 0, `cycle ${samples.length + 1} lost a dependent`);
    await play.deleteOwners();
    await play.collected();
    await sandbox.objects.delete(play.setting.custom!.crd);
    samples.push(usage(guard));
    console.error(`  cycle ${samples.length}: ${amount(samples.at(-1)!.rssMiB, 'MiB')}`);
    if (samples.length % restartEvery === 0) await sandbox.apiserver.restart();
  }

  const quarter = (index: number, field: 'rssMiB' | 'descriptors') => {
    const [from, to] = [index, index + 1].map((edge) => Math.floor((samples.length * edge) / 4));
    return [median(samples.slice(from, to).map((sample) => sample[field]))];
  };
  const title = `Soak of ${minutes} minutes, ${samples.length} cycles`;
  return [
    compared(
      `${title}: RSS in the last quarter`,
      'MiB',
      quarter(3, 'rssMiB'),
      ['second quarter', quarter(1, 'rssMiB')],
      { atMost: 1.05 },
    ),
    compared('… open descriptors', '', quarter(3, 'descriptors'), [
      'second quarter',
      quarter(1, 'descriptors'),
    ]),
    absolute('… peak RSS', usage(guard).peakMiB, 'MiB'),
  ];
}
