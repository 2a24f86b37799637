import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Play } from '../../src/sandbox/play.js';
import { cascades, defineKinds, playAll } from './guard/cascades.js';
import { current, isHeld, isPinned, marksOf, untilAll, webhooks } from './guard/marks.js';
import { expectCollectorRepaired, FAST, lostWithoutGuard } from './guard/scenarios.js';
import { startSandbox } from './support/index.js';

describe.each(['1.22.4', '1.18.8'])('Kubernetes %s, where a default install pins', (version) => {
  let sandbox, release, kinds;
  beforeAll(async () => {
    sandbox = await startSandbox({ version, kcm: false });
    kinds = await defineKinds(sandbox);
  });
  afterAll(() => sandbox.close());

  /** Switches the guard off, which must leave the objects and the collector as they were. */
  async function expectCleanExit(play) {
    expect(await sandbox.cli(['off'])).toMatchObject({ code: 0 });
    expect((await current(sandbox, play.dependents)).map(marksOf)).toEqual(play.dependents.map(marksOf));
    await release.uninstall();
    await expectCollectorRepaired(sandbox, play);
  }

  test('control: apiserver-restart loses objects without the guard', async () => {
    expect(await lostWithoutGuard(sandbox, 'apiserver-restart')).toBeGreaterThan(0);
  });

  test('no webhook is registered, and each kind of deletion ends as without the guard', async () => {
    release = await sandbox.protect(FAST);
    expect(await webhooks(sandbox)).toEqual([]);
    expect(
      await playAll(cascades(sandbox, kinds, (dependents) => untilAll(sandbox, dependents, isPinned))),
    ).toEqual({});
  });

  test('apiserver-restart loses nothing, and the collector is repaired while the pins stand', async () => {
    const play = await Play.stage(sandbox, 'apiserver-restart');
    await untilAll(sandbox, play.dependents, isPinned);
    await play.begin();
    await play.end();
    expect(play.falseAnswers).toBeGreaterThan(0);
    await expect
      .poll(() => release.guard.metric('gcguard_flushes_total'), { timeout: 120_000 })
      .toBeGreaterThan(0);
    await untilAll(sandbox, play.dependents, (dependent) => isPinned(dependent) && !isHeld(dependent));
    await expectCleanExit(play);
  });

  test('nor with the guard dead through the whole restart', async () => {
    release = await sandbox.protect(FAST);
    const play = await Play.stage(sandbox, 'apiserver-restart');
    await untilAll(sandbox, play.dependents, isPinned);
    await release.guard.kill();
    await play.begin();
    await play.end();
    expect(play.falseAnswers).toBeGreaterThan(0);
    expect(await play.lost()).toBe(0);
    await release.start();
    await expectCleanExit(play);
  });
});
