import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { cacheFolder } from '../../src/sandbox/binaries.js';
import { Daemon } from '../../src/sandbox/daemon.js';
import { LOOPBACK } from '../../src/sandbox/ports.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import { deletionReview, sendReviews, type Target } from './load.js';

export const PEPR_VERSION = '1.1.4';

export interface Server extends Target {
  daemon: Daemon;
}

function installPepr(): string {
  const home = path.join(cacheFolder(), `pepr-${PEPR_VERSION}`);
  if (existsSync(home)) return home;
  console.error(`Installing Pepr ${PEPR_VERSION} into ${home}`);
  mkdirSync(cacheFolder(), { recursive: true });
  const staging = mkdtempSync(`${home}.partial-`);
  try {
    writeFileSync(path.join(staging, 'package.json'), '{}');
    const flags = ['--prefix', staging, '--omit=peer', '--ignore-scripts', '--no-audit', '--no-fund'];
    execFileSync('npm', ['install', `pepr@${PEPR_VERSION}`, ...flags], { stdio: ['ignore', 2, 2] });
    renameSync(staging, home);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
  return home;
}

async function serve(sandbox: Sandbox, script: string, owner: object, env = {}): Promise<Server> {
  const { workspace, keys } = sandbox;
  const port = await workspace.ports.next();
  const daemon = new Daemon(workspace, `${script}-${port}`);
  daemon.launch(process.execPath, [fileURLToPath(new URL(`servers/${script}.js`, import.meta.url))], {
    ...env,
    PORT: String(port),
    SSL_KEY_PATH: keys.files.key,
    SSL_CERT_PATH: keys.files.cert,
  });
  const server = { daemon, url: `https://${LOOPBACK}:${port}/validate/bench`, ca: keys.tls.cert };
  const first = { review: deletionReview('default', owner), allowed: true, connections: 1, reviews: 1 };
  await daemon.until(`${script} to answer`, () => sendReviews(server, first));
  return server;
}

/** Bare `node:https`, and Pepr without and with a lookup. `absentOwner` makes their first review. */
export async function startRivals(sandbox: Sandbox, absentOwner: object) {
  const env = {
    PEPR_HOME: installPepr(),
    PEPR_API_PATH: 'bench',
    KUBECONFIG: sandbox.kubeconfig,
    NODE_ENV: 'production',
    // By default it logs several lines a review, and the guard logs none.
    LOG_LEVEL: 'warn',
  };
  // Pepr serves nothing until it has read its store.
  await sandbox.objects.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'pepr-system' } });
  await sandbox.defineKind({ group: 'pepr.dev', kind: 'PeprStore', versions: ['v1'] });
  const [bare, pepr, peprLookup] = await Promise.all([
    serve(sandbox, 'bare', absentOwner),
    serve(sandbox, 'pepr', absentOwner, env),
    serve(sandbox, 'pepr', absentOwner, { ...env, LOOKUP: 'true' }),
  ]);
  return { bare, pepr, peprLookup };
}
