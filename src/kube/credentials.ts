import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import type { ConnectionOptions } from 'node:tls';
import type { KubeConfig } from '@kubernetes/client-node';
import { messageOf } from './errors.js';

/** The part of a client-node `KubeConfig` that a connection uses. */
export type ClusterAccess = Pick<KubeConfig, 'getCurrentCluster' | 'getCurrentUser' | 'applyToHTTPSOptions'>;

export interface Credentials {
  headers: Record<string, string>;
  tls: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
}

export async function readCredentials(access: ClusterAccess): Promise<Credentials> {
  const cluster = access.getCurrentCluster();
  // Such as `kubectl proxy`. client-node refuses it; kubectl goes on without credentials.
  if (cluster?.server.startsWith('http:') && !cluster.skipTLSVerify) return { headers: {}, tls: {} };
  const options: RequestOptions & { headers: Record<string, string> } = { headers: {} };
  const provider = access.getCurrentUser()?.authProvider as { config?: { tokenFile?: string } } | undefined;
  const tokenFile = provider?.config?.tokenFile;
  try {
    await access.applyToHTTPSOptions(options);
    // client-node keeps a file's token for a minute, even after the apiserver has refused it.
    if (tokenFile) options.headers.Authorization = `Bearer ${await readFile(tokenFile, 'utf8')}`;
  } catch (error) {
    // A JSON error quotes its input, which here is a plugin's credential.
    const cause =
      error instanceof SyntaxError ? 'the exec plugin did not print JSON' : messageOf(error).trim();
    throw new Error(`cannot load the kubeconfig's credentials: ${cause || 'the exec plugin failed'}`);
  }
  const { headers, ca, cert, key, servername, rejectUnauthorized, auth } = options;
  if (auth) headers.Authorization = `Basic ${Buffer.from(auth).toString('base64')}`;
  if (headers.Authorization) headers.Authorization = headers.Authorization.trim();
  return { headers, tls: { ca, cert, key, servername, rejectUnauthorized: rejectUnauthorized ?? true } };
}
