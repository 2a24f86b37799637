import 'reflect-metadata';
import { createPrivateKey, KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

/** Makes certificates. Loaded only when one is due, since the library is large. */

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
/** For apiservers whose clock is behind. */
const BACKDATE_MS = 300_000;

export interface Pair {
  cert: string;
  key: string;
}

async function issue(
  subject: string,
  lifetimeMs: number,
  extensions: x509.Extension[],
  authority?: Pair,
): Promise<Pair> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const signer = authority && new x509.X509Certificate(authority.cert);
  const der = authority && createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: signer?.subject ?? subject,
    notBefore: new Date(Date.now() - BACKDATE_MS),
    notAfter: new Date(Date.now() + lifetimeMs),
    signingAlgorithm: ALGORITHM,
    publicKey: keys.publicKey,
    signingKey: der
      ? await webcrypto.subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign'])
      : keys.privateKey,
    extensions: [...extensions, await x509.SubjectKeyIdentifierExtension.create(keys.publicKey)],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { cert: `${certificate.toString('pem')}\n`, key };
}

export function issueAuthority(lifetimeMs: number): Promise<Pair> {
  return issue(`CN=gc-guard authority ${Date.now()}`, lifetimeMs, [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
  ]);
}

export function issueLeaf(authority: Pair, host: string, lifetimeMs: number): Promise<Pair> {
  const extensions = [
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? 'ip' : 'dns', value: host }]),
  ];
  return issue('CN=gc-guard', lifetimeMs, extensions, authority);
}
