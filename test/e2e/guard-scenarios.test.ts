import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Play } from '../../src/sandbox/play.js';
import { untilRestored } from './guard/marks.js';
import {
  expectCollectorRepaired,
  expectSurvivesAndRecovers,
  FAST,
  lostWithoutGuard,
} from './guard/scenarios.js';
import { startSandbox } from './support/index.js';

const COMMON = ['version-unserved', 'apiservice-recreated', 'aggregated-cold-start'];

describe.each([
  ['1.34.3', [...COMMON, 'mixed-versions']],
  ['1.29.4', COMMON],
])('Kubernetes %s', (version, scenarios) => {
  let sandbox;
  beforeAll(async () => {
    sandbox = await startSandbox({ version, kcm: false });
  });
  afterAll(() => sandbox.close());

  test('apiserver-restart, which this version answers with 503, leaves no mark', async () => {
    const release = await sandbox.protect(FAST);
    const play = await Play.stage(sandbox, 'apiserver-restart');
    await play.begin();
    await play.end();
    await untilRestored(sandbox, play.dependents);
    await release.uninstall();
    await expectCollectorRepaired(sandbox, play);
  });

  describe.each(scenarios)('%s', (scenario) => {
    test('control: objects are lost without the guard', async () => {
      expect(await lostWithoutGuard(sandbox, scenario)).toBeGreaterThan(0);
    });

    test('none is lost with it, every hold clears, and the collector is repaired', async () => {
      await expectSurvivesAndRecovers(sandbox, scenario);
    });
  });
});
