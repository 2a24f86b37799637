import { randomBytes } from 'node:crypto';
import { GUARD } from '../api/names.js';
import type { Connection } from '../kube/connection.js';
import { ignore } from '../kube/errors.js';
import { pathOf, SECRETS } from '../kube/paths.js';
import { watchOne, type DataObject, type Singleton } from '../kube/singleton.js';
import { AUTHORITY_LIFETIMES, certificatesIn, due, expiresAt, type Material } from './renewal.js';

export interface CertificateOptions {
  namespace: string;
  /** The name or address that the apiserver dials. */
  host: string;
  lifetimeMs: number;
  /** A Secret that someone else, such as cert-manager, keeps. */
  externalSecret?: string;
}

export interface Serving {
  cert: string;
  key: string;
  bundle: string;
  token: string;
}

const TOKEN = /^[0-9a-f]{40}$/;

function decode(secret: DataObject | undefined): Material {
  return Object.fromEntries(
    Object.entries(secret?.data ?? {}).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]),
  );
}

/** The webhook's certificate and path token, which all replicas share through a Secret. */
export class Certificates {
  /** The last complete set, which stays in use if the Secret is deleted or damaged. */
  serving?: Serving;
  private own?: Singleton<DataObject>;
  private external?: Singleton<DataObject>;

  constructor(
    private readonly connection: Connection,
    private readonly options: CertificateOptions,
  ) {}

  async start(signal: AbortSignal, changed: () => void): Promise<void> {
    const { namespace, externalSecret } = this.options;
    const follow = (name: string): Singleton<DataObject> =>
      watchOne(this.connection, { endpoint: SECRETS, namespace, name }, signal, () => {
        const { token = '', ...own } = decode(this.own?.current);
        const {
          'tls.crt': cert,
          'tls.key': key,
          'ca.crt': bundle,
        } = externalSecret ? decode(this.external?.current) : own;
        if (cert && key && bundle && TOKEN.test(token)) this.serving = { cert, key, bundle, token };
        changed();
      });
    this.own = follow(GUARD);
    this.external = externalSecret ? follow(externalSecret) : undefined;
    await this.own.synced;
  }

  /** Issues whatever is missing or due. `bundleKnown` says whether the apiservers trust a bundle by now. */
  async renew(bundleKnown: (bundle: string) => boolean, signal: AbortSignal): Promise<void> {
    const { namespace, host, lifetimeMs, externalSecret } = this.options;
    const secret = this.own?.current;
    const stored = decode(secret);
    const next: Material = { ...stored };
    // The token in use is put back, so that the registered paths stay valid.
    if (!TOKEN.test(next.token ?? '')) next.token = this.serving?.token ?? randomBytes(20).toString('hex');
    if (!externalSecret && this.serving && !secret?.data) {
      Object.assign(next, {
        'tls.crt': this.serving.cert,
        'tls.key': this.serving.key,
        'ca.crt': this.serving.bundle,
      });
    }

    const step = (): ReturnType<typeof due> =>
      externalSecret
        ? undefined
        : due(next, { host, lifetimeMs, bundleKnown: bundleKnown(next['ca.crt'] ?? ''), now: Date.now() });
    if (step() === 'authority') {
      const { issueAuthority } = await import('./issue.js');
      const { cert, key } = await issueAuthority(lifetimeMs * AUTHORITY_LIFETIMES);
      const kept = certificatesIn(next['ca.crt']).filter((old) => expiresAt(old) > Date.now());
      Object.assign(next, { 'ca.crt': cert + kept.join(''), 'ca.key': key });
    }
    if (step() === 'leaf') {
      const { issueLeaf } = await import('./issue.js');
      const authority = { cert: String(certificatesIn(next['ca.crt'])[0]), key: next['ca.key'] ?? '' };
      const { cert, key } = await issueLeaf(authority, host, lifetimeMs);
      Object.assign(next, { 'tls.crt': cert, 'tls.key': key });
    }

    const changes = Object.entries(next).filter(([key, value]) => stored[key as keyof Material] !== value);
    if (changes.length === 0) return;
    const data = Object.fromEntries(
      changes.map(([key, value]) => [key, Buffer.from(value).toString('base64')]),
    );
    const body = { metadata: { name: GUARD, resourceVersion: secret?.metadata.resourceVersion }, data };
    const written = secret
      ? this.connection.patch(pathOf(SECRETS, namespace, GUARD), body, { signal })
      : this.connection.create(pathOf(SECRETS, namespace), body, { signal });
    // Another replica was first, and the watch brings what it wrote.
    await written.catch(ignore(409));
  }
}
