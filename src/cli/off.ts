import { Command } from 'commander';
import { connect, type ClusterFlags } from './cluster.js';
import { durationOption, untilInterrupted, withGuardFlags } from './flags.js';

export function offCommand(): Command {
  return withGuardFlags(new Command('off'))
    .description('repair the garbage collector, lift every hold and pin, then remove the webhook')
    .addOption(durationOption('--timeout', 'give up, and stay on, after this long', '1s', '10m'))
    .addHelpText('after', '\nExample:\n  gc-guard off && helm uninstall gc-guard -n gc-guard')
    .action(async (flags: ClusterFlags & { namespace: string; timeout: number }) => {
      const stop = untilInterrupted();
      const { switchOff } = await import('../controller/switch.js');
      const { connection } = await connect(flags);
      const drain = {
        namespace: flags.namespace,
        timeoutMs: flags.timeout,
        progress: (line: string) => void process.stderr.write(`${line}\n`),
      };
      await switchOff(connection, drain, stop).finally(() => connection.close());
      process.stdout.write('The guard is off: no hold, pin or webhook is left.\n');
    });
}
