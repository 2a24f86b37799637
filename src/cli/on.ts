import { Command } from 'commander';
import { connect, type ClusterFlags } from './cluster.js';
import { withGuardFlags } from './flags.js';

export function onCommand(): Command {
  return withGuardFlags(new Command('on'))
    .description('undo "gc-guard off"')
    .addHelpText(
      'after',
      '\nExample:\n  gc-guard on && kubectl wait --for=condition=Ready guardpolicy/default',
    )
    .action(async (flags: ClusterFlags & { namespace: string }) => {
      const { switchOn } = await import('../controller/switch.js');
      const { connection } = await connect(flags);
      await switchOn(connection, flags.namespace).finally(() => connection.close());
      process.stdout.write('The guard is on. Each policy turns Ready when its protection is in force.\n');
    });
}
