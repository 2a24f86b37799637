import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { GUARD } from '../../src/api/names.js';
import { pathOf, SECRETS } from '../../src/kube/paths.js';
import { cacheFolder } from '../../src/sandbox/binaries.js';
import { Daemon } from '../../src/sandbox/daemon.js';
import { LOOPBACK } from '../../src/sandbox/ports.js';
import type { Release } from '../../src/sandbox/release.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import { collectorWebhook } from './bench.js';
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

const script = (name: string) => fileURLToPath(new URL(`servers/${name}.js`, import.meta.url));

async function serve(sandbox: Sandbox, name: string, owner: object, env = {}): Promise<Server> {
  const { workspace, keys } = sandbox;
  const port = await workspace.ports.next();
  const daemon = new Daemon(workspace, `${name}-${port}`);
  daemon.launch(process.execPath, [script(name)], {
    ...env,
    PORT: String(port),
    SSL_KEY_PATH: keys.files.key,
    SSL_CERT_PATH: keys.files.cert,
  });
  const server = { daemon, url: `https://${LOOPBACK}:${port}/validate/bench`, ca: keys.tls.cert };
  const first = { review: deletionReview('default', owner), allowed: true, connections: 1, reviews: 1 };
  await daemon.until(`${name} to answer`, () => sendReviews(server, first));
  return server;
}

/** Stops the guard and puts bare `node:https` in its place, behind the same webhook and with the same certificate. */
export async function standIn(sandbox: Sandbox, { guard, namespace }: Release): Promise<Daemon> {
  const { workspace, api } = sandbox;
  const target = await collectorWebhook(sandbox);
  const { data } = await api.get<{ data: Record<string, string> }>(pathOf(SECRETS, namespace, GUARD));
  await guard.stop();
  const daemon = new Daemon(workspace, 'stand-in');
  daemon.launch(process.execPath, [script('bare')], {
    PORT: String(guard.replica.webhookPort),
    SSL_KEY_PATH: workspace.write('stand-in.key', atob(data['tls.key'])),
    SSL_CERT_PATH: workspace.write('stand-in.crt', atob(data['tls.crt'])),
  });
  const first = { review: deletionReview('default', {}), allowed: true, connections: 1, reviews: 1 };
  await daemon.until('the stand-in to answer', () => sendReviews(target, first));
  return daemon;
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
