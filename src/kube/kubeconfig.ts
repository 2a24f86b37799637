import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { load, YAMLException } from 'js-yaml';
import { messageOf } from './errors.js';

export interface KubeconfigChoice {
  kubeconfig?: string;
  context?: string;
}

interface RawKubeconfig {
  users?: { user?: { tokenFile?: string; 'auth-provider'?: unknown; exec?: { command?: string } } }[];
}

function loadFile(file: string): KubeConfig {
  const config = new KubeConfig();
  const folder = path.dirname(path.resolve(file));
  try {
    const raw = (load(readFileSync(file, 'utf8')) ?? {}) as RawKubeconfig;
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
    config.loadFromString(JSON.stringify(raw));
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
  if (!config.getCurrentCluster()) throw new Error(`${source} has no cluster "${chosen.cluster}"`);
  if (chosen.user && !config.getCurrentUser()) throw new Error(`${source} has no user "${chosen.user}"`);
  return config;
}
