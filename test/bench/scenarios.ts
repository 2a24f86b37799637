/**
 * Each scenario once without the guard and once with a default install, on 200 owners with one ConfigMap each. Only
 * `settle` is shortened. Losses with the guard are counted when the fault is over and every hold has ended, since a
 * poisoned GC could still strike until then. Scenarios on one version of Kubernetes share a control plane.
 */
import { isHeld, isPin } from '../../src/api/marks.js';
import { ADMISSION_MINOR } from '../../src/api/names.js';
import { serverMinor } from '../../src/kube/discovery.js';
import type { KubernetesVersion } from '../../src/sandbox/binaries.js';
import type { Stored } from '../../src/sandbox/objects.js';
import { Play } from '../../src/sandbox/play.js';
import type { Release } from '../../src/sandbox/release.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import { SCENARIOS, type Scenario, type ScenarioName } from '../../src/sandbox/scenarios.js';
import { waitFor } from '../../src/sandbox/wait.js';
import { check, PATIENT, steady, type Bench } from './bench.js';
import type { Row } from './report.js';

async function lose(sandbox: Sandbox, name: ScenarioName, count: number, release?: Release) {
  const play = await Play.stage(sandbox, name, { count });
  if (release) await steady(release);
  // Where the guard has no webhook, protection is a standing pin, which takes a moment to place.
  if (release && (await serverMinor(sandbox.api)) < ADMISSION_MINOR) {
    const pinned = ({ metadata }: Stored) => metadata.ownerReferences?.some(isPin);
    await waitFor('the pins', async () => (await play.survivors()).every(pinned), PATIENT);
  }
  await play.begin();
  await play.end();
  check(play.falseAnswers > 0, `in ${name} the GC was never told that an owner is absent`);
  if (release) {
    await steady(release);
    const released = async () => !(await play.survivors()).some(({ metadata }) => isHeld(metadata));
    await waitFor(`the holds of ${name} to end`, released, PATIENT);
  }
  await sandbox.kcm.collecting();
  return { lost: await play.lost(), aggregated: !!play.setting.extension };
}

export async function scenarios(bench: Bench): Promise<Row[]> {
  const count = bench.size(200, 20);
  const byVersion = new Map<KubernetesVersion | undefined, ScenarioName[]>();
  for (const [name, { version }] of Object.entries<Scenario>(SCENARIOS)) {
    byVersion.set(version, [...(byVersion.get(version) ?? []), name as ScenarioName]);
  }
  const rows: Row[] = [];
  for (const [version, names] of byVersion) {
    const sandbox = await bench.fresh({ version });
    const { gitVersion } = await sandbox.api.get<{ gitVersion: string }>('/version');
    const without = new Map<ScenarioName, number>();
    for (const name of names) without.set(name, (await lose(sandbox, name, count)).lost);
    const release = await sandbox.protect({ policy: { settle: '1s' } });
    for (const name of names) {
      const { lost, aggregated } = await lose(sandbox, name, count, release);
      rows.push({
        measure: `Lost of ${count} in \`${name}\` on ${/[\d.]+/.exec(gitVersion)}${aggregated ? ", with the sandbox's extension server" : ''}`,
        figure: String(lost),
        against: `no guard: ${without.get(name)}`,
        target: '0',
        met: lost === 0,
      });
    }
  }
  return rows;
}
