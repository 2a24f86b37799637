/** The rows for the command line. The method is in audit.ts. */
import { benchAudit } from './audit.js';
import type { Bench } from './bench.js';
import { absolute, amount, compared, type Row } from './report.js';

/** The cost of an object may grow this much from the small size to the large, and still count as linear. */
const LINEAR = 1.2;

export async function audit(bench: Bench): Promise<Row[]> {
  await bench.close();
  const sizes = await benchAudit(bench.size([10_000, 100_000], [200, 2000]));
  const rows = sizes.flatMap((size) => [
    compared(
      `Audit of ${amount(size.objects)} objects`,
      's',
      [size.auditSeconds],
      ['kubectl get', [size.kubectlSeconds]],
      { atMost: 1 / 3 },
    ),
    compared('… CPU', 's', [size.auditCpuSeconds], ['kubectl get', [size.kubectlCpuSeconds]]),
    absolute('… peak RSS', size.auditPeakMiB, 'MiB', { atMost: 200 }),
    absolute('… `status`', size.statusSeconds, 's', { atMost: 1 }),
    absolute('… `why`', size.whySeconds, 's', { atMost: 1 }),
  ]);
  const [small, large] = sizes.map(({ auditSeconds, objects }) => [(auditSeconds / objects) * 1e6]);
  return [
    ...rows,
    compared('Audit, time an object at the larger size', 'µs', large, ['at the smaller', small], {
      atMost: LINEAR,
    }),
  ];
}
