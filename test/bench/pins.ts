/**
 * 50,000 ConfigMaps with an owner each exist, and the guard starts with `pin: Always` and pins them all, with its write
 * limit raised. A list must then show every pin. The controller manager is stopped: it has no part in this.
 * The second figure is for a new process that finds the pins standing. Before both, a process with the default policy
 * scans the same objects and watches the owners, and is measured when it has come to rest.
 */
import { isPin } from '../../src/api/marks.js';
import { list } from '../../src/kube/list.js';
import { CONFIG_MAPS, pathOf } from '../../src/kube/paths.js';
import { pause } from '../../src/kube/time.js';
import { DEFAULT_POLICY } from '../../src/sandbox/release.js';
import { waitFor } from '../../src/sandbox/wait.js';
import { check, FAST_WRITES, PATIENT, restart, seconds, type Bench } from './bench.js';
import { createFamily } from './family.js';
import { absolute, amount, type Row } from './report.js';
import { usage } from './usage.js';

export async function pins(bench: Bench): Promise<Row[]> {
  const count = bench.size(50_000, 500);
  const sandbox = await bench.fresh();
  const { namespace } = await createFamily(sandbox, await sandbox.defineKind(), count, count);
  const release = await sandbox.install({
    server: sandbox.apiserver.url,
    policy: { settle: '1s' },
    args: [FAST_WRITES],
  });
  const guard = await release.addGuard();
  await guard.start();
  await waitFor('the scan', () => guard.metric('gcguard_scans_total'), PATIENT);
  for (let cpu = -1; usage(guard).cpuSeconds - cpu > 0.1; await pause(3000)) cpu = usage(guard).cpuSeconds;
  const watching = usage(guard);
  await guard.kill('SIGTERM');
  await sandbox.objects.patch(DEFAULT_POLICY, { spec: { pin: 'Always' } });

  const standing = () =>
    waitFor('every pin', async () => (await guard.metric('gcguard_pins')) >= count, PATIENT);

  const time = await seconds(() => guard.start().then(standing));
  const all = await list(sandbox.api, pathOf(CONFIG_MAPS, namespace), { metadataOnly: true, pageSize: 5000 });
  const pinned = all.filter(({ metadata }) => metadata.ownerReferences?.some(isPin)).length;
  check(pinned === count, `${pinned} of ${count} have a pin`);
  const placing = usage(guard);
  await restart(release);
  await standing();
  return [
    absolute(`${amount(count)} owners watched, no pins: peak RSS`, watching.peakMiB, 'MiB'),
    absolute(`${amount(count)} standing pins: peak RSS while placing them`, placing.peakMiB, 'MiB', {
      atMost: 200,
    }),
    absolute('… peak RSS after a restart', usage(guard).peakMiB, 'MiB', { atMost: 200 }),
    absolute(`… time to place them, with ${FAST_WRITES}`, time, 's'),
  ];
}
