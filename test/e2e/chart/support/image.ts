import { chmodSync, cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { binary } from '../../support/index.js';
import { execute, ROOT } from './render.js';

/**
 * Follows the Dockerfile without a container engine: builds from the files that it copies, and keeps only what its
 * last stage takes. `command` is its entrypoint on Node 24, as its user, with no right to write a file.
 */
export async function buildImage() {
  const dockerfile = readFileSync(`${ROOT}/Dockerfile`, 'utf8');
  const instructions = (name, text = dockerfile) =>
    [...text.matchAll(new RegExp(`^${name} (.*)$`, 'gm'))].map(([, rest]) => rest);
  const node = await binary('node');
  const root = mkdtempSync(path.join(tmpdir(), 'gc-guard-image-'));
  chmodSync(root, 0o755);

  const [, firstStage, lastStage] = dockerfile.split(/^FROM /m);
  const source = path.join(root, instructions('WORKDIR')[0]);
  for (const line of instructions('COPY', firstStage)) {
    for (const file of line.split(' ').slice(0, -1)) {
      cpSync(path.join(ROOT, file), path.join(source, file), { recursive: true });
    }
  }
  symlinkSync(path.join(ROOT, 'node_modules'), path.join(source, 'node_modules'));
  await execute(node, instructions('RUN node')[0].split(' '), { cwd: source });
  const [from, to] = instructions('COPY --from=build', lastStage)[0].split(' ');
  mkdirSync(path.join(root, to));
  cpSync(path.join(root, from), path.join(root, to), { recursive: true });
  rmSync(source, { recursive: true });

  const [, entry] = JSON.parse(instructions('ENTRYPOINT')[0]);
  const confined = ['--permission', '--allow-fs-read=*', `--import=${import.meta.dirname}/container.js`];
  return {
    root,
    user: instructions('USER')[0],
    command: [node, ...confined, path.join(root, entry)],
    close: () => rmSync(root, { recursive: true, force: true }),
  };
}
