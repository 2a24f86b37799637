import { ADMISSION_MINOR } from '../api/names.js';
import { serverMinor } from '../kube/discovery.js';
import { pause } from '../kube/time.js';
import { canary, CANARY_MESSAGES, type Workbench } from '../recovery/tools.js';
import { requireInstall } from './switch.js';

const TRY_MS = 15_000;

/** `gc-guard canary`. It keeps trying, because `helm test` may run while the replicas are still starting. */
export async function verifyCollector(
  bench: Workbench,
  timeoutMs: number,
): Promise<{ passed: boolean; message: string }> {
  await requireInstall(bench.connection, bench.namespace);
  if ((await serverMinor(bench.connection)) < ADMISSION_MINOR) {
    return { passed: true, message: 'This cluster is protected by pins, so there is no webhook to check.' };
  }
  for (const until = Date.now() + timeoutMs; ; await pause(1000, bench.signal)) {
    const result = await canary(bench, Math.min(TRY_MS, timeoutMs));
    if (result === 'Reviewed' || Date.now() + 1000 >= until)
      return { passed: result === 'Reviewed', message: CANARY_MESSAGES[result] };
  }
}
