import { expect } from 'vitest';
import { Play } from '../../../src/sandbox/play.js';
import { tools, untilRestored } from './marks.js';

export const FAST = { policy: { settle: '1s' } };

export async function lostWithoutGuard(sandbox, scenario) {
  const play = await Play.stage(sandbox, scenario);
  await play.begin();
  await play.end();
  return play.lost();
}

/** With no guard and no restart of the collector: a fresh look deletes nothing, and a real deletion collects all. */
export async function expectCollectorRepaired(sandbox, play) {
  // A missing second owner makes the collector judge every reference at once.
  const missing = { apiVersion: 'v1', kind: 'ConfigMap', name: 'missing', uid: `missing-${play.namespace}` };
  for (const dependent of play.dependents) {
    await sandbox.objects.patch(dependent, {
      metadata: { ownerReferences: [...dependent.metadata.ownerReferences, missing] },
    });
  }
  await untilRestored(sandbox, play.dependents);
  await play.deleteOwners();
  await play.collected({ timeoutMs: 30_000 });
}

/** The whole life of a fault under the webhook. */
export async function expectSurvivesAndRecovers(sandbox, scenario) {
  const release = await sandbox.protect(FAST);
  try {
    const play = await Play.stage(sandbox, scenario);
    const lookups = release.proxy.record(({ path }) =>
      path.startsWith(`/apis/${play.setting.kind.apiVersion.split('/')[0]}`),
    );
    await play.begin();
    expect(play.falseAnswers).toBeGreaterThan(0);
    expect(
      lookups.seen.some(({ code }) => code === 404),
      'the guard met the false 404 too',
    ).toBe(true);
    expect(await play.lost()).toBe(0);
    await play.end();

    await untilRestored(sandbox, play.dependents);
    await expect.poll(() => tools(sandbox)).toEqual([]);
    expect(
      await release.guard.metric('gcguard_recoveries_total', { outcome: 'restored' }),
    ).toBeGreaterThanOrEqual(play.dependents.length);
    expect(await release.guard.metric('gcguard_deletions_prevented_total')).toBeGreaterThan(0);
    await release.uninstall();
    await expectCollectorRepaired(sandbox, play);
  } finally {
    if (release.guard.pid) await release.uninstall();
  }
}
