/**
 * `version-unserved` with 10,000 ConfigMaps of 100 owners. When every one is held, the version is served again.
 * A proxy counts each of the guard's writes to a dependent, from its hold to its release, failed ones included.
 * Afterwards every dependent must be as it was created. The write limit is raised, which shortens the time and
 * changes no count.
 */
import { isDeepStrictEqual } from 'node:util';
import type { Stored } from '../../src/sandbox/objects.js';
import { Play } from '../../src/sandbox/play.js';
import { waitFor } from '../../src/sandbox/wait.js';
import { check, FAST_WRITES, PATIENT, seconds, steady, type Bench } from './bench.js';
import { absolute, amount, type Row } from './report.js';
import { usage } from './usage.js';

export async function recovery(bench: Bench): Promise<Row[]> {
  const [count, owners] = bench.size([10_000, 100], [200, 10]);
  const sandbox = await bench.fresh();
  const play = await Play.stage(sandbox, 'version-unserved', { count, owners });
  const release = await sandbox.protect({ policy: { settle: '1s' }, args: [FAST_WRITES] });
  await steady(release);
  const { guard } = release;
  const writes = new Map<string, number>();
  release.proxy.observe('request', ({ method, path }) => {
    if (method !== 'GET' && path.includes('/configmaps/dependent-'))
      writes.set(path, (writes.get(path) ?? 0) + 1);
  });
  const held = (expected: number) => async () => {
    const holds = await guard.metric('gcguard_holds');
    check(holds === expected, `${holds} are held`);
    return true;
  };

  sandbox.kcm.patienceMs = 900_000;
  await play.begin();
  await waitFor('every dependent to be held', held(count), PATIENT);
  const time = await seconds(async () => {
    await play.end();
    await waitFor('every hold to end', held(0), PATIENT);
  });

  const marks = ({ metadata: { uid, ownerReferences, labels, annotations } }: Stored) =>
    [uid, [ownerReferences, labels, annotations]] as const;
  const restored = isDeepStrictEqual(
    new Map((await play.survivors()).map(marks)),
    new Map(play.dependents.map(marks)),
  );
  check(restored, 'a dependent is lost, or not as it was');
  const each = [...writes.values()];
  return [
    absolute(
      `Recovery of ${amount(count)} held dependents: flushes`,
      await guard.metric('gcguard_flushes_total'),
      '',
      { atMost: 1 },
    ),
    absolute('… most writes to one dependent', Math.max(...each), '', { atMost: 5 }),
    absolute('… mean writes a dependent', each.reduce((sum, value) => sum + value) / count),
    absolute(`… time, with ${FAST_WRITES}`, time, 's'),
    absolute('… peak RSS', usage(guard).peakMiB, 'MiB'),
  ];
}
