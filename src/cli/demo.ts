import { ADMISSION_MINOR } from '../api/names.js';
import { binary } from '../sandbox/binaries.js';
import { Play } from '../sandbox/play.js';
import { Sandbox } from '../sandbox/sandbox.js';
import { SCENARIOS, type Scenario, type ScenarioName } from '../sandbox/scenarios.js';

const COUNT = 200;
/** Shorter than the default, which the demo would only sit out. */
const SETTLE = '2s';

export async function demo(name: ScenarioName): Promise<void> {
  const { story, version }: Scenario = SCENARIOS[name];
  await binary('etcd');
  await binary('kube-apiserver', version);
  await binary('kube-controller-manager', version);
  await binary('helm');

  const started = Date.now();
  const step = (text: string): void => {
    process.stderr.write(`${((Date.now() - started) / 1000).toFixed(0).padStart(3)} s  ${text}\n`);
  };
  step('Starting etcd and kube-apiserver on loopback');
  const sandbox = await Sandbox.start({ version, kcm: false });
  try {
    const { gitVersion } = await sandbox.api.get<{ gitVersion: string }>('/version');

    step(`Creating ${COUNT} owners with a dependent each, and playing the fault`);
    const control = await Play.stage(sandbox, name, { count: COUNT });
    await control.begin();
    await control.end();
    const lostWithout = await control.lost();

    step(`Installing the chart (settle: ${SETTLE}) and starting the guard`);
    await sandbox.protect({ policy: { settle: SETTLE } });
    step('Doing the same again');
    const guarded = await Play.stage(sandbox, name, { count: COUNT });
    if ((await sandbox.apiserver.minor()) < ADMISSION_MINOR) await guarded.pinned();
    await guarded.begin();
    await guarded.end();
    const lostWith = await guarded.lost();

    step('Really deleting the owners');
    await guarded.deleteOwners();
    // What is left after the wait shows in the count.
    await guarded.collected().catch(() => undefined);
    const collected = (await guarded.lost()) - lostWith;

    const row = (label: string, count: number): string =>
      `${label.padEnd(40)}${String(count).padStart(3)} of ${COUNT}`;
    const lines = [
      '',
      `${name}, on Kubernetes ${gitVersion}`,
      story,
      '',
      row('Lost without the guard', lostWithout),
      row('Lost with the guard', lostWith),
      row('Collected once the owners were deleted', collected),
    ];
    process.stdout.write(`${lines.join('\n')}\n`);
    if (collected < COUNT) process.exitCode = 1;
  } finally {
    await sandbox.close();
  }
}
