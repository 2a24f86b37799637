import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';

const execute = promisify(execFile);

/** The pinned versions of each conda-forge package. The first is the default. */
const PACKAGES = {
  'kubernetes-server': ['1.34.3', '1.33.4', '1.29.4', '1.22.4', '1.18.8'],
  'kubernetes-client': ['1.34.3'],
  'kubernetes-helm': ['3.19.0', '4.2.0'],
  etcd: ['3.4.16'],
  prometheus: ['2.34.0'],
  nodejs: ['24.16.0'],
} as const;

const PROGRAMS = {
  'kube-apiserver': 'kubernetes-server',
  'kube-controller-manager': 'kubernetes-server',
  kubectl: 'kubernetes-client',
  helm: 'kubernetes-helm',
  etcd: 'etcd',
  prometheus: 'prometheus',
  node: 'nodejs',
} as const;

export type Program = keyof typeof PROGRAMS;
export type KubernetesVersion = (typeof PACKAGES)['kubernetes-server'][number];
export type HelmVersion = (typeof PACKAGES)['kubernetes-helm'][number];

export function cacheFolder(): string {
  const { GC_GUARD_CACHE, XDG_CACHE_HOME } = process.env;
  return path.resolve(
    GC_GUARD_CACHE || path.join(XDG_CACHE_HOME || path.join(homedir(), '.cache'), 'gc-guard'),
  );
}

async function install(name: string, version: string, prefix: string, program: Program): Promise<void> {
  await mkdir(cacheFolder(), { recursive: true });
  // A prefix appears by one rename, so no process ever sees half of one.
  const staging = await mkdtemp(`${prefix}.partial-`);
  const staged = path.join(staging, 'prefix');
  const started = Date.now();
  let announced = false;
  let ticker: NodeJS.Timeout | undefined;
  try {
    const create = ['create', '--yes', '--quiet', '--prefix', staged, '--override-channels'];
    const running = execute('micromamba', [...create, '--channel', 'conda-forge', `${name}==${version}`]);
    running.child.once('spawn', () => {
      announced = process.stderr.write(`Fetching ${name} ${version} into ${cacheFolder()} `) || true;
      ticker = setInterval(() => process.stderr.write('.'), 2000);
    });
    await running;
    await rename(staged, prefix);
  } catch (error) {
    if (existsSync(prefix)) return;
    const { code, stderr, message } = error as Error & { code?: unknown; stderr?: string };
    throw new Error(
      code === 'ENOENT'
        ? `${program} ${version} is needed: install micromamba (https://mamba.readthedocs.io) to have it fetched, or set KUBEBUILDER_ASSETS to a folder that holds it`
        : `micromamba could not install ${name} ${version}: ${stderr?.trim() || message}`,
    );
  } finally {
    clearInterval(ticker);
    if (announced) process.stderr.write(` ${Math.round((Date.now() - started) / 1000)} s\n`);
    await rm(staging, { recursive: true, force: true });
  }
}

const minors = new Map<string, Promise<number>>();

/** The minor version of a Kubernetes server program. */
export function minorOf(file: string): Promise<number> {
  const minor =
    minors.get(file) ??
    execute(file, ['--version']).then(({ stdout }) => {
      const match = /v1\.(\d+)\./.exec(stdout);
      if (!match) throw new Error(`${file} --version names no Kubernetes version`);
      return Number(match[1]);
    });
  minors.set(file, minor);
  return minor;
}

/** The user's own copy stands in for the default version, and for another one of the same Kubernetes minor. */
async function fromAssets(program: Program, version: string): Promise<string | undefined> {
  const assets = process.env.KUBEBUILDER_ASSETS;
  if (!assets) return undefined;
  if (!existsSync(assets)) throw new Error(`KUBEBUILDER_ASSETS names ${assets}, which does not exist`);
  const file = path.resolve(assets, program);
  const name = PROGRAMS[program];
  if (!existsSync(file)) return undefined;
  if (version === PACKAGES[name][0]) return file;
  return name === 'kubernetes-server' && version.startsWith(`1.${await minorOf(file)}.`) ? file : undefined;
}

let installs = Promise.resolve();

/** The path of a program, which is fetched into the cache if need be. */
export async function binary(
  program: Program,
  version: string = PACKAGES[PROGRAMS[program]][0],
): Promise<string> {
  const own = await fromAssets(program, version);
  if (own) return own;
  const name = PROGRAMS[program];
  const prefix = path.join(cacheFolder(), `${name}-${version}`);
  if (!existsSync(prefix)) {
    // One at a time keeps the progress readable.
    const next = (): Promise<void> | undefined =>
      existsSync(prefix) ? undefined : install(name, version, prefix, program);
    await (installs = installs.then(next, next));
  }
  return path.join(prefix, 'bin', program);
}

export async function fetchAllBinaries(): Promise<void> {
  for (const program of Object.keys(PROGRAMS) as Program[]) {
    for (const version of PACKAGES[PROGRAMS[program]]) await binary(program, version);
  }
}
