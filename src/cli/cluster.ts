import type { Command } from 'commander';
import type { Connection } from '../kube/connection.js';

export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
}

export function withClusterFlags(command: Command): Command {
  return command
    .option('--kubeconfig <file>', 'the kubeconfig file (default: KUBECONFIG, else ~/.kube/config)')
    .option('--context <name>', "the kubeconfig context (default: the kubeconfig's current one)");
}

/** kubectl takes its connection flags before a command's name too. Here they belong to each command. */
export function leadingFlagsLast(args: readonly string[]): string[] {
  let count = 0;
  for (;;) {
    const flag = /^(?:--kubeconfig|--context|--namespace|-n)(=.*)?$/s.exec(args[count] ?? '');
    if (!flag) break;
    count += flag[1] ? 1 : 2;
  }
  return [...args.slice(count), ...args.slice(0, count)];
}

/** `namespace` is the context's. Nothing is dialled yet, and the caller closes the connection. */
export async function connect(flags: ClusterFlags): Promise<{ connection: Connection; namespace: string }> {
  const [{ Connection }, { loadKubeconfig }] = await Promise.all([
    import('../kube/connection.js'),
    import('../kube/kubeconfig.js'),
  ]);
  const config = loadKubeconfig(flags);
  const namespace = config.getContextObject(config.currentContext)?.namespace || 'default';
  return { connection: new Connection(config), namespace };
}
