// Installs the npm packages and builds, when either is missing or stale. It imports nothing but Node.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const [major, minor] = process.versions.node.split('.').map(Number);
if (major < 20 || (major === 20 && minor < 19)) {
  console.error(`error: Node 20.19 or later is needed, not ${process.version}: see https://nodejs.org`);
  process.exit(2);
}

function digest(entries) {
  const hash = createHash('sha256');
  const add = (entry) => {
    if (!statSync(entry).isDirectory()) return hash.update(entry).update(readFileSync(entry));
    for (const name of readdirSync(entry).sort()) add(path.join(entry, name));
  };
  entries.forEach(add);
  return hash.digest('hex');
}

/** Runs npm unless `output` exists and `inputs` are what they were at the last run. */
function step(title, { inputs, output, stamp }, args) {
  const current = digest(inputs);
  if (existsSync(output) && existsSync(stamp) && readFileSync(stamp, 'utf8') === current) return;
  console.error(title);
  // The standard output belongs to the command that follows.
  const { status, error } = spawnSync('npm', args, { stdio: ['ignore', 2, 2] });
  if (error) console.error(`error: npm is needed, and comes with Node: ${error.message}`);
  if (status !== 0) process.exit(status ?? 2);
  writeFileSync(stamp, current);
}

step(
  'Installing npm packages',
  { inputs: ['package-lock.json'], output: 'node_modules/vitest', stamp: 'node_modules/.gc-guard-installed' },
  ['install', '--no-save', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'],
);
step(
  'Building',
  {
    inputs: ['src', 'scripts', 'package.json', 'package-lock.json', 'tsconfig.json'],
    output: 'dist/cli/gc-guard.mjs',
    stamp: 'node_modules/.gc-guard-built',
  },
  ['run', '--silent', 'build'],
);
