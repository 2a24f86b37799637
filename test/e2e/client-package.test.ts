import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';

const CONSUMER = `
import Operator, { ResourceEventType, type ResourceEvent } from 'gc-guard/operator';
import { confirmAbsent, waitUntilServed, waitUntilStable, watch, type Verdict } from 'gc-guard/client';
import type { KubeConfig } from '@kubernetes/client-node';

class Mine extends Operator {
  protected async init(): Promise<void> {
    await this.watchResource('example.com', 'v1', 'notes', async (event: ResourceEvent) => {
      const { verdict }: Verdict = await this.confirmAbsent(event.meta);
      // @ts-expect-error: the types are real, not any
      if (verdict === 'Maybe') await this.setResourceStatus(event.meta, {});
      // @ts-expect-error: so are the base class's
      this.k8sApi.nothing();
    });
    await waitUntilStable(this.kubeConfig);
  }
}

export async function use(config: KubeConfig, signal: AbortSignal): Promise<void> {
  const kind = await waitUntilServed(config, { apiVersion: 'v1', resource: 'pods' }, { signal });
  for await (const event of watch(config, kind, { signal })) {
    if (event.type === 'unconfirmed') await confirmAbsent(config, { ...kind, ...event.object.metadata });
  }
}

console.log(typeof Mine.prototype.start, typeof confirmAbsent, ResourceEventType.Deleted);
`;

const root = mkdtempSync(path.join(tmpdir(), 'gc-guard-package-'));
afterAll(() => rmSync(root, { recursive: true, force: true }));

const run = (cwd, file, args) =>
  promisify(execFile)(file, args, { cwd }).catch(({ stdout, stderr }) =>
    Promise.reject(new Error(stdout + stderr)),
  );
const manifest = JSON.parse(readFileSync('package.json', 'utf8'));

beforeAll(async () => {
  // Packing in place would run the build, and take dist away from the other tests.
  for (const entry of manifest.files) cpSync(entry, path.join(root, 'source', entry), { recursive: true });
  writeFileSync(path.join(root, 'source/package.json'), JSON.stringify({ ...manifest, scripts: {} }));
  await run(path.join(root, 'source'), 'npm', ['pack', '--pack-destination', root]);
});

/** A project with the tarball, the packages that it declares, and these. */
async function project(name, type, packages) {
  const folder = path.join(root, name);
  const installed = path.join(folder, 'node_modules/gc-guard');
  mkdirSync(installed, { recursive: true });
  await run(installed, 'tar', ['-xzf', `${root}/gc-guard-${manifest.version}.tgz`, '--strip-components=1']);
  for (const dependency of [...Object.keys(manifest.dependencies), ...packages]) {
    const link = path.join(folder, 'node_modules', dependency);
    mkdirSync(path.dirname(link), { recursive: true });
    symlinkSync(path.resolve('node_modules', dependency), link);
  }
  writeFileSync(path.join(folder, 'package.json'), JSON.stringify({ type }));
  return folder;
}

test.each([
  ['module', { module: 'nodenext' }],
  ['module', { module: 'esnext', moduleResolution: 'bundler' }],
  ['commonjs', { module: 'nodenext' }],
  ['commonjs', { module: 'commonjs', esModuleInterop: true }],
])("the tarball's exports type-check and import in a %s project with %j", async (type, options) => {
  const folder = await project(`${type}-${options.module}`, type, ['@dot-i/k8s-operator', '@types/node']);
  const compilerOptions = { ...options, strict: true, target: 'es2022', skipLibCheck: true };
  writeFileSync(path.join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  writeFileSync(path.join(folder, 'main.ts'), CONSUMER);
  await run(folder, process.execPath, [path.resolve('node_modules/typescript/bin/tsc')]);
  expect(await run(folder, process.execPath, ['main.js'])).toEqual({
    stdout: 'function function DELETED\n',
    stderr: '',
  });
});

test('the client needs no operator package, has sound declarations, and starts nothing', async () => {
  const folder = await project('client', 'module', ['@types/node']);
  const source = `
    import * as client from 'gc-guard/client';
    // An unreferenced timer fires only if something else keeps the process alive.
    setTimeout(() => console.log('kept alive'), 2000).unref();
    console.log(Object.keys(client).join());`;
  writeFileSync(path.join(folder, 'main.ts'), source);
  const flags = ['--strict', '--module', 'nodenext', '--target', 'es2022', '--lib', 'es2022', 'main.ts'];
  await run(folder, process.execPath, [path.resolve('node_modules/typescript/bin/tsc'), ...flags]);
  const { stdout } = await run(folder, process.execPath, ['main.js']);
  expect(stdout).toBe('confirmAbsent,waitUntilServed,waitUntilStable,watch\n');
});
