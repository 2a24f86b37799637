import 'reflect-metadata';
import { generateKeyPairSync, KeyObject, randomUUID, webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { SHARED_USER } from '../api/names.js';
import { LOOPBACK } from './ports.js';
import type { Workspace } from './workspace.js';

const DAY_MS = 86_400_000;

export interface Keys {
  /** One self-signed certificate for every server of the sandbox. */
  tls: { cert: string; key: string };
  tokens: { admin: string; controllerManager: string; sharedControllerManager: string };
  files: { cert: string; key: string; tokens: string; signingKey: string };
}

export async function createKeys(workspace: Workspace): Promise<Keys> {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=gc-guard sandbox',
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + 30 * DAY_MS),
    signingAlgorithm: algorithm,
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true),
      new x509.SubjectAlternativeNameExtension([
        { type: 'ip', value: LOOPBACK },
        { type: 'dns', value: 'localhost' },
      ]),
    ],
  });
  const pem = (key: KeyObject): string => key.export({ type: 'sec1', format: 'pem' }).toString();
  const tls = { cert: certificate.toString('pem'), key: pem(KeyObject.from(keys.privateKey)) };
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
  const signingKey = pem(generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey);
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
