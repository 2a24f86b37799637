import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { execute, ROOT } from './support/render.js';

const { version } = JSON.parse(readFileSync(`${ROOT}/package.json`, 'utf8'));
const root = mkdtempSync(path.join(tmpdir(), 'gc-guard-install-'));
const clone = path.join(root, 'clone');
afterAll(() => rmSync(root, { recursive: true, force: true }));

// Every package comes from npm's cache.
const env = {
  ...process.env,
  npm_config_offline: 'true',
  npm_config_audit: 'false',
  npm_config_update_notifier: 'false',
};
const run = (cwd, file, ...args) => execute(file, args, { cwd, env });

/** A repository with the working tree's files, and nothing built. */
beforeAll(async () => {
  const { stdout } = await run(ROOT, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of stdout.split('\0').filter((name) => name && existsSync(path.join(ROOT, name)))) {
    cpSync(path.join(ROOT, file), path.join(clone, file));
  }
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'].flatMap(
    (each) => ['-c', each],
  );
  for (const args of [['init'], ['add', '.'], ['commit', '--quiet', '--no-verify', '--message=test']]) {
    await run(clone, 'git', ...settings, ...args);
  }
  // Set-up, like fetching the binaries: it asks the registry only for what npm's cache lacks.
  await execute('npm', ['ci', '--ignore-scripts', '--prefer-offline', '--no-audit'], { cwd: clone });
});

async function install(name, source) {
  const project = path.join(root, name);
  mkdirSync(project);
  writeFileSync(`${project}/package.json`, '{}');
  // The lockfile settles the dependencies' versions, which would otherwise take a registry.
  cpSync(`${ROOT}/package-lock.json`, `${project}/package-lock.json`);
  await run(project, 'npm', 'install', source);
  for (const command of ['gc-guard', 'kubectl-gc_guard']) {
    expect((await run(project, `node_modules/.bin/${command}`, '--version')).stdout).toBe(`${version}\n`);
  }
  return project;
}

test('npm pack and a git install give the same working gc-guard, demo included', async () => {
  const fromGit = await install('from-git', `git+file://${clone}`);

  await run(clone, 'npm', 'pack', `--pack-destination=${root}`);
  const fromTarball = await install('from-tarball', `${root}/gc-guard-${version}.tgz`);

  const installed = [fromGit, fromTarball].map((project) => `${project}/node_modules/gc-guard`);
  expect((await run(root, 'diff', '-r', ...installed)).stdout).toBe('');
  const { stdout } = await run(fromTarball, 'node_modules/.bin/gc-guard', 'demo');
  expect(stdout).toMatch(/Lost without the guard +[1-9].*\nLost with the guard +0 of/);
});
