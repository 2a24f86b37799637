import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { SHARED_USER } from '../api/names.js';
import { issueAuthority, issueLeaf, type Pair } from '../controller/issue.js';
import { LOOPBACK } from './ports.js';
import type { Workspace } from './workspace.js';

const LIFETIME_MS = 30 * 86_400_000;

export interface Keys {
  /** For every server of the sandbox. The chain ends in its authority, so clients can trust it as it is. */
  tls: Pair;
  tokens: { admin: string; controllerManager: string; sharedControllerManager: string };
  files: { cert: string; key: string; tokens: string; signingKey: string };
}

export async function createKeys(workspace: Workspace): Promise<Keys> {
  const authority = await issueAuthority(LIFETIME_MS);
  const leaf = await issueLeaf(authority, LOOPBACK, LIFETIME_MS);
  const tls = { cert: leaf.cert + authority.cert, key: leaf.key };
  const tokens = {
    admin: randomUUID(),
    controllerManager: randomUUID(),
    sharedControllerManager: randomUUID(),
  };
  const users = [
    `${tokens.admin},admin,admin,system:masters`,
    `${tokens.controllerManager},${SHARED_USER},controller-manager`,
    // The default role of this identity covers no controller's work, so clusters that share it must grant more.
    `${tokens.sharedControllerManager},${SHARED_USER},controller-manager,system:masters`,
  ];
  const signingKey = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({
    type: 'sec1',
    format: 'pem',
  });
  return {
    tls,
    tokens,
    files: {
      cert: workspace.write('tls.crt', tls.cert),
      key: workspace.write('tls.key', tls.key),
      tokens: workspace.write('tokens.csv', users.join('\n')),
      signingKey: workspace.write('signing.key', signingKey),
    },
  };
}

/** Writes a kubeconfig and returns its path. */
export function writeKubeconfig(workspace: Workspace, { tls }: Keys, server: string, token: string): string {
  const authority = Buffer.from(tls.cert).toString('base64');
  return workspace.write(`kubeconfig-${randomUUID()}`, {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'sandbox', cluster: { server, 'certificate-authority-data': authority } }],
    users: [{ name: 'sandbox', user: { token } }],
    contexts: [{ name: 'sandbox', context: { cluster: 'sandbox', user: 'sandbox' } }],
    'current-context': 'sandbox',
  });
}
