import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm } from 'node:fs/promises';
import path from 'node:path';
import { cacheFolder } from '../../../../src/sandbox/binaries.js';
import { execute } from './render.js';

const onPath = (name) =>
  (process.env.PATH ?? '')
    .split(path.delimiter)
    .map((folder) => path.join(folder, name))
    .find((file) => existsSync(file));

/**
 * conda-forge has no promtool. Without one on PATH, this unpacks the distribution's package into the cache, using
 * package lists of its own, so it needs no root, starts no service and changes nothing on the system.
 */
export async function promtool() {
  const cached = path.join(cacheFolder(), 'promtool');
  const found = onPath('promtool') ?? (existsSync(cached) && cached);
  if (found) return found;
  if (!onPath('apt-get')) {
    throw new Error(
      'promtool is needed: put it on PATH (it comes with Prometheus, https://prometheus.io/download)',
    );
  }
  console.error(`Fetching promtool into ${cacheFolder()}`);
  await mkdir(cacheFolder(), { recursive: true });
  const cwd = await mkdtemp(`${cached}.partial-`);
  try {
    await mkdir(path.join(cwd, 'lists', 'partial'), { recursive: true });
    const apart = ['-o', `Dir::State::Lists=${cwd}/lists`, '-o', `Dir::Cache=${cwd}`];
    await execute('apt-get', [...apart, 'update']);
    // Newer distributions have split it from the server's package.
    const { stdout: split } = await execute('apt-cache', [...apart, 'pkgnames', 'promtool']);
    await execute('apt-get', [...apart, 'download', split ? 'promtool' : 'prometheus'], { cwd });
    const archive = (await readdir(cwd)).find((name) => name.endsWith('.deb'));
    await execute('dpkg-deb', ['--extract', archive, 'root'], { cwd });
    await rename(path.join(cwd, 'root/usr/bin/promtool'), cached);
    return cached;
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}
