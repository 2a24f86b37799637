import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { binary, BUNDLE } from './support/index.js';

let folder: string;
let temporary: string;

beforeEach(() => {
  folder = mkdtempSync(path.join(tmpdir(), 'demo-test-'));
  mkdirSync((temporary = path.join(folder, 'tmp')));
  return () => rmSync(folder, { recursive: true, force: true });
});

function launch(args: string[], env = {}) {
  // In a process group of its own, as under a shell.
  const child = spawn(process.execPath, args, {
    env: { ...process.env, TMPDIR: temporary, ...env },
    detached: true,
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const outcome = Promise.all([once(child, 'exit'), text(child.stdout), text(child.stderr)]);
  return { pid: child.pid!, outcome: outcome.then(([[code], stdout, stderr]) => ({ code, stdout, stderr })) };
}

const demo = (env = {}, ...args: string[]) => launch([BUNDLE, 'demo', ...args], env);

/** The command lines that name this test's folder, as those of every process of its sandbox do. */
async function processes() {
  const { stdout } = await promisify(execFile)('ps', ['-Aww', '-o', 'args'], { maxBuffer: 2 ** 26 });
  return stdout.split('\n').filter((line) => line.includes(temporary));
}

async function expectNothingLeft() {
  await expect.poll(processes).toEqual([]);
  expect(readdirSync(temporary)).toEqual([]);
}

/** An environment with no micromamba and an empty cache. */
async function bare(...programs: Parameters<typeof binary>[0][]) {
  const assets = path.join(folder, 'assets');
  mkdirSync(assets);
  for (const program of programs) symlinkSync(await binary(program), path.join(assets, program));
  return { GC_GUARD_CACHE: path.join(folder, 'cache'), KUBEBUILDER_ASSETS: assets, PATH: assets };
}

test("the demo counts losses without the guard and none with it, on the user's own binaries", async () => {
  const env = await bare('etcd', 'kube-apiserver', 'kube-controller-manager', 'helm');
  const kubeconfig = path.join(folder, 'kubeconfig');
  writeFileSync(kubeconfig, '{ whoever reads this fails');

  const { code, stdout, stderr } = await demo({ ...env, KUBECONFIG: kubeconfig }).outcome;

  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toMatch(/Lost without the guard +[1-9]\d* of 200/);
  expect(stdout).toMatch(/Lost with the guard +0 of 200/);
  expect(stdout).toMatch(/Collected once the owners were deleted +200 of 200/);
  await expectNothingLeft();
});

test.each([
  ['Ctrl-C', (pid: number) => process.kill(-pid, 'SIGINT')],
  ['SIGKILL', (pid: number) => process.kill(pid, 'SIGKILL')],
])('%s leaves no process and no file', async (_name, interrupt) => {
  const { pid, outcome } = demo();
  await expect.poll(async () => (await processes()).join()).toContain('kube-apiserver');
  interrupt(pid);
  await outcome;
  await expectNothingLeft();
});

test('an apiserver that cannot start is quoted, and leaves nothing behind', async () => {
  const env = await bare('etcd', 'kube-controller-manager', 'helm');
  const script =
    '#!/bin/sh\n[ "$1" = --version ] && echo Kubernetes v1.34.0 && exit\necho out of luck; exit 1\n';
  writeFileSync(path.join(env.KUBEBUILDER_ASSETS, 'kube-apiserver'), script, { mode: 0o755 });

  const { code, stderr } = await demo(env).outcome;

  expect(code).toBe(2);
  expect(stderr).toMatch(/error: apiserver-\d+ exited .*\nout of luck/);
  await expectNothingLeft();
});

test('a missing binary gives one line on how to get it', async () => {
  expect(await demo(await bare('etcd')).outcome).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^error: kube-apiserver .* install micromamba .* KUBEBUILDER_ASSETS .*\n$/),
  });
});

test('a wrong KUBEBUILDER_ASSETS and an unknown scenario are named', async () => {
  expect((await demo({ KUBEBUILDER_ASSETS: '/no/such' }).outcome).stderr).toBe(
    'error: KUBEBUILDER_ASSETS names /no/such, which does not exist\n',
  );
  expect((await demo({}, '--scenario', 'flood').outcome).stderr).toMatch(
    /'flood' is invalid.*mixed-versions/,
  );
});

test('processes that fetch the same binary at once all get it whole, with progress', async () => {
  const cache = path.join(folder, 'cache');
  const assets = path.join(folder, 'bin');
  mkdirSync(assets);
  // Stands in for micromamba so that the installs are sure to overlap: none ends before all three have begun.
  const script = `#!/bin/sh
mkdir -p "$5/bin"; echo half > "$5/bin/etcd"; touch "${temporary}/began-$$"
until [ "$(ls "${temporary}" | grep -c began)" = 3 ]; do sleep 0.05; done
echo whole > "$5/bin/etcd"`;
  writeFileSync(path.join(assets, 'micromamba'), script, { mode: 0o755 });
  const source = new URL('../../src/sandbox/binaries.ts', import.meta.url);
  const program = `import(${JSON.stringify(source)}).then(async ({ binary }) => console.log(fs.readFileSync(await binary('etcd'), 'utf8').trim()))`;
  const env = { GC_GUARD_CACHE: cache, KUBEBUILDER_ASSETS: '', PATH: `${assets}:${process.env.PATH}` };

  const outcomes = await Promise.all(
    [1, 2, 3].map(() => launch(['--import=tsx', '-e', program], env).outcome),
  );

  for (const outcome of outcomes) {
    expect(outcome).toMatchObject({
      code: 0,
      stdout: 'whole\n',
      stderr: expect.stringContaining('Fetching etcd'),
    });
  }
  expect(readdirSync(cache)).toEqual(['etcd-3.4.16']);
});
