/**
 * One replica, the leader, with its default Lease, in a cluster with 300 CRDs and 10 APIServices where nothing
 * happens. Once it is stable and has finished its first scan, a proxy counts its requests for a minute, watches included.
 */
import pMap from 'p-map';
import { pause } from '../../src/kube/time.js';
import { check, steady, type Bench } from './bench.js';
import { absolute, type Row } from './report.js';
import { usage } from './usage.js';

export async function idle(bench: Bench): Promise<Row[]> {
  const [crds, apiServices, duration] = bench.size([300, 10, 60], [10, 2, 10]);
  const sandbox = await bench.fresh();
  const define = (i: number) =>
    sandbox.defineKind({ group: `group${i % 30}.example.com`, kind: `Kind${i}`, versions: ['v1'] });
  await pMap(Array(crds).keys(), define, { concurrency: 30 });
  await pMap(Array(apiServices).keys(), () => sandbox.addExtension());
  await sandbox.kcm.start({ server: sandbox.apiserver.url });
  const release = await sandbox.protect({ policy: { settle: '1s' } });
  await steady(release);
  await release.condition('CollectorVerified');

  const scan = release.proxy.record(({ query }) => query.has('limit') && !query.has('labelSelector'));
  for (let lists = -1; lists < scan.seen.length; await pause(5000)) lists = scan.seen.length;

  const before = usage(release.guard);
  const { seen } = release.proxy.record();
  await pause(duration * 1000);
  const { rssMiB, cpuSeconds } = usage(release.guard);
  check(seen.length > 0, 'the guard made no request through the proxy');
  return [
    absolute(`Idle, ${crds} CRDs and ${apiServices} APIServices: requests`, seen.length / duration, '/s', {
      atMost: 2,
    }),
    absolute('… RSS', rssMiB, 'MiB', { atMost: 100 }),
    absolute('… CPU', ((cpuSeconds - before.cpuSeconds) / duration) * 1000, 'millicores'),
  ];
}
