import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import type { Cluster } from '@kubernetes/client-node';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { loadAll, YAMLException } from 'js-yaml';
import { messageOf } from './errors.js';

export interface KubeconfigChoice {
  kubeconfig?: string;
  context?: string;
}

interface Exec {
  apiVersion?: string;
  command?: string;
  env?: { name: string; value: string }[] | null;
  provideClusterInfo?: boolean;
}

interface RawKubeconfig {
  users?: { user?: { tokenFile?: string; 'auth-provider'?: unknown; exec?: Exec } }[];
}

/** client-node leaves this variable out. Plugins read their API version from it, and some refuse to run without. */
function addExecInfo(exec: Exec, { server, caData, caFile, tlsServerName, skipTLSVerify }: Cluster): void {
  const cluster = exec.provideClusterInfo && {
    server,
    'certificate-authority-data': caFile ? readFileSync(caFile, 'base64') : caData,
    'tls-server-name': tlsServerName,
    'insecure-skip-tls-verify': skipTLSVerify,
  };
  const spec = { interactive: false, cluster: cluster || undefined };
  const value = JSON.stringify({ apiVersion: exec.apiVersion, kind: 'ExecCredential', spec });
  exec.env = [...(exec.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value }];
}

function loadFile(file: string): KubeConfig {
  const config = new KubeConfig();
  const folder = path.dirname(path.resolve(file));
  try {
    const bytes = readFileSync(file);
    // Like kubectl, take the UTF-16 that PowerShell writes, the first document only, and the last of a repeated key.
    const text = new TextDecoder({ 0xff: 'utf-16le', 0xfe: 'utf-16be' }[bytes[0] ?? 0]).decode(bytes);
    const raw = (loadAll(text, undefined, { json: true })[0] ?? {}) as RawKubeconfig;
    if (typeof raw !== 'object') throw new Error('it is not a kubeconfig');
    // client-node ignores `tokenFile`, and resolves a plugin against the working directory, not the file.
    for (const { user } of raw.users ?? []) {
      if (user?.tokenFile) {
        user['auth-provider'] = {
          name: 'tokenFile',
          config: { tokenFile: path.resolve(folder, user.tokenFile) },
        };
      }
      if (user?.exec?.command?.includes(path.sep))
        user.exec.command = path.resolve(folder, user.exec.command);
    }
    // A half-made entry matters only if it is the one in use.
    config.loadFromString(JSON.stringify(raw), { onInvalidEntry: 'filter' });
  } catch (error) {
    // A YAML error's message quotes the lines around it, which may hold a credential.
    const cause =
      error instanceof YAMLException
        ? `${error.reason} at line ${(error.mark?.line ?? 0) + 1}`
        : messageOf(error);
    throw new Error(`cannot read the kubeconfig ${file}: ${cause}`);
  }
  config.makePathsAbsolute(folder);
  return config;
}

/**
 * Finds the configuration as kubectl does: the flag, else the files in KUBECONFIG (the first to define a name wins),
 * else ~/.kube/config, else the Pod's ServiceAccount.
 */
export function loadKubeconfig({ kubeconfig, context }: KubeconfigChoice = {}): KubeConfig {
  const candidates = (process.env.KUBECONFIG || path.join(homedir(), '.kube', 'config')).split(
    path.delimiter,
  );
  const files = kubeconfig ? [kubeconfig] : candidates.filter((file) => existsSync(file));
  const config = new KubeConfig();
  if (files.length > 0) {
    const parts = files.map(loadFile);
    config.loadFromOptions({
      clusters: parts.flatMap((part) => part.clusters),
      users: parts.flatMap((part) => part.users),
      contexts: parts.flatMap((part) => part.contexts),
      currentContext: parts.find((part) => part.currentContext)?.currentContext,
    });
  } else if (process.env.KUBERNETES_SERVICE_HOST) {
    config.loadFromCluster();
  } else {
    throw new Error(`no kubeconfig at ${candidates.join(' or ')}: pass --kubeconfig or set KUBECONFIG`);
  }

  if (context) config.setCurrentContext(context);
  const source = `the kubeconfig ${files.join(path.delimiter)}`;
  if (!config.currentContext) throw new Error(`${source} has no current context: pass --context`);
  const chosen = config.getContextObject(config.currentContext);
  if (!chosen) throw new Error(`${source} has no context "${config.currentContext}"`);
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new Error(`${source} has no cluster "${chosen.cluster}" with a server`);
  if (chosen.user && !config.getCurrentUser()) throw new Error(`${source} has no user "${chosen.user}"`);
  // Without a user, client-node would not apply the cluster's certificate authority either.
  if (!chosen.user) config.users.push({ name: chosen.user });
  const exec = config.getCurrentUser()?.exec as Exec | undefined;
  if (exec) addExecInfo(exec, cluster);
  return config;
}
