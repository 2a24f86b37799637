import { Command } from 'commander';
import { connect, type ClusterFlags } from './cluster.js';
import { durationOption, untilInterrupted, withGuardFlags } from './flags.js';

export function canaryCommand(): Command {
  return withGuardFlags(new Command('canary'))
    .description("check that the garbage collector's deletions reach the guard")
    .addOption(durationOption('--timeout', 'how long to keep trying', '1s', '1m'))
    .addHelpText('after', '\nExample:\n  gc-guard canary --timeout 20s')
    .action(async (flags: ClusterFlags & { namespace: string; timeout: number }) => {
      const signal = untilInterrupted();
      const { verifyCollector } = await import('../controller/verify.js');
      const { connection } = await connect(flags);
      const bench = { connection, namespace: flags.namespace, signal };
      const { passed, message } = await verifyCollector(bench, flags.timeout).finally(() =>
        connection.close(),
      );
      process.stdout.write(`${message}\n`);
      if (!passed) process.exitCode = 1;
    });
}
