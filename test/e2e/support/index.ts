import { afterAll, beforeEach, onTestFinished } from 'vitest';
import { Sandbox, type SandboxOptions } from '../../../src/sandbox/sandbox.js';

export { binary } from '../../../src/sandbox/binaries.js';
export { Daemon } from '../../../src/sandbox/daemon.js';
export { BUNDLE, CHART, Guard, parseMetrics } from '../../../src/sandbox/guard.js';
export * from '../../../src/sandbox/objects.js';
export { Play } from '../../../src/sandbox/play.js';
export { EVERYTHING } from '../../../src/sandbox/proxy.js';
export { DEFAULT_POLICY, Release } from '../../../src/sandbox/release.js';
export { SCENARIOS, type ScenarioName } from '../../../src/sandbox/scenarios.js';
export { waitFor } from '../../../src/sandbox/wait.js';
export { Sandbox };

const open = new Set<Sandbox>();

function showGuardLogs(sandbox: Sandbox) {
  for (const guard of sandbox.guards.slice(-4)) console.error(`--- ${guard.name}\n${guard.tail(40)}`);
}

beforeEach(({ onTestFailed }) => onTestFailed(() => open.forEach(showGuardLogs)));
afterAll(() => Promise.all([...open].map((sandbox) => sandbox.close())));

/** For `beforeAll`: a sandbox that lasts until it is closed, or to the end of the file. */
export async function startSandbox(options?: SandboxOptions) {
  const sandbox = await Sandbox.start(options);
  open.add(sandbox);
  sandbox.own({ close: () => open.delete(sandbox) });
  return sandbox;
}

/** For one test: a sandbox that ends with it. */
export async function sandboxForTest(options?: SandboxOptions) {
  const sandbox = await Sandbox.start(options);
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') showGuardLogs(sandbox);
    await sandbox.close();
  });
  return sandbox;
}
