import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';

/** Decides the next step in the life of the self-managed certificates. No I/O. */

/** An authority lives this many times as long as a leaf. */
export const AUTHORITY_LIFETIMES = 4;

/** The guard's Secret, decoded. `ca.crt` is a bundle whose first certificate belongs to `ca.key`. */
export type Material = Partial<Record<'ca.crt' | 'ca.key' | 'tls.crt' | 'tls.key' | 'token', string>>;

export function certificatesIn(bundle: string = ''): X509Certificate[] {
  return (bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).flatMap((pem) => {
    try {
      return [new X509Certificate(pem)];
    } catch {
      return [];
    }
  });
}

export function expiresAt(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo);
}

function matches(certificate: X509Certificate | undefined, key: string = ''): certificate is X509Certificate {
  try {
    return certificate?.checkPrivateKey(createPrivateKey(key)) ?? false;
  } catch {
    return false;
  }
}

export interface Circumstances {
  host: string;
  lifetimeMs: number;
  /** Whether the apiservers have had time to learn this very bundle. */
  bundleKnown: boolean;
  now: number;
}

/** `authority` adds a new one to the bundle; `leaf` issues from the newest. */
export function due(
  material: Material,
  { host, lifetimeMs, bundleKnown, now }: Circumstances,
): 'authority' | 'leaf' | undefined {
  const authorities = certificatesIn(material['ca.crt']);
  const [newest] = authorities;
  // While a whole leaf's life remains, so that no leaf outlives its authority.
  if (!matches(newest, material['ca.key']) || expiresAt(newest) - now < lifetimeMs * 1.5) return 'authority';

  const [leaf] = certificatesIn(material['tls.crt']);
  if (!matches(leaf, material['tls.key']) || !(isIP(host) ? leaf.checkIP(host) : leaf.checkHost(host)))
    return 'leaf';
  const signer = authorities.find((authority) => leaf.verify(authority.publicKey));
  if (!signer || Math.min(expiresAt(leaf), expiresAt(signer)) <= now) return 'leaf';
  // A leaf that works is never replaced by one that the apiserver cannot verify yet.
  if (signer !== newest) return bundleKnown ? 'leaf' : undefined;
  return expiresAt(leaf) - now < lifetimeMs / 3 ? 'leaf' : undefined;
}
