import { isIP } from 'node:net';
import { Command, InvalidArgumentError, Option } from 'commander';
import { connect, type ClusterFlags } from './cluster.js';
import { durationOption, integerFrom, objectName, untilInterrupted, withGuardFlags } from './flags.js';
import { keepHeapSmall } from './heap.js';

interface RunFlags extends ClusterFlags {
  namespace: string;
  bind: string;
  webhookPort: number;
  webhookUrl?: string;
  webhookService: string;
  webhookServicePort: number;
  metricsPort: number;
  tlsSecret?: string;
  certLifetime: number;
  leaseDuration: number;
  writeQps: number;
  shutdownDelay: number;
  logLevel: 'error' | 'warn' | 'info' | 'debug';
}

const port = integerFrom(1, 65535);

function address(text: string): string {
  if (!isIP(text)) throw new InvalidArgumentError('It must be an IP address.');
  return text;
}

function webhookUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== 'https:' || url.search || url.hash || url.username)
    throw new InvalidArgumentError('It must be an https:// URL with no query, fragment or user.');
  return url.href;
}

export function runCommand(): Command {
  return withGuardFlags(new Command('run'))
    .description('run one replica of the guard')
    .option('--bind <address>', 'the address that both ports listen on', address, '127.0.0.1')
    .option('--webhook-port <port>', 'the port of the webhook', port, 9443)
    .addOption(
      new Option('--webhook-url <url>', 'how the apiserver reaches the webhook, in place of a Service')
        .argParser(webhookUrl)
        .conflicts(['webhookService', 'webhookServicePort']),
    )
    .option('--webhook-service <name>', "the webhook's Service", objectName, 'gc-guard')
    .option('--webhook-service-port <port>', "the Service's port", port, 443)
    .option('--metrics-port <port>', 'the port of /metrics, /healthz and /readyz', port, 8080)
    .option('--tls-secret <name>', 'take the certificate from this Secret instead of making one', objectName)
    .addOption(
      durationOption('--cert-lifetime', 'the life of a self-managed certificate', '10s', '2160h').conflicts(
        'tlsSecret',
      ),
    )
    .addOption(durationOption('--lease-duration', 'how long a dead leader is waited for', '1s', '15s'))
    .option(
      '--write-qps <rate>',
      "the most writes a second to other people's objects",
      integerFrom(1, 100_000),
      200,
    )
    .addOption(durationOption('--shutdown-delay', 'how long to go on serving after SIGTERM', '0s', '0s'))
    .addOption(
      new Option('--log-level <level>', 'how much to log')
        .choices(['error', 'warn', 'info', 'debug'])
        .default('info'),
    )
    .addHelpText(
      'after',
      '\nExample, outside the cluster:\n  gc-guard run --kubeconfig guard.yaml --webhook-port 9443 --webhook-url https://127.0.0.1:9443',
    )
    .action(async (flags: RunFlags) => {
      keepHeapSmall();
      const stop = untilInterrupted();
      const { runGuard } = await import('../controller/guard.js');
      const { connection } = await connect(flags);
      const options = {
        ...flags,
        target: flags.webhookUrl
          ? { url: flags.webhookUrl }
          : { service: flags.webhookService, port: flags.webhookServicePort },
        certificateLifetimeMs: flags.certLifetime,
        leaseMs: flags.leaseDuration,
        shutdownDelayMs: flags.shutdownDelay,
      };
      await connection
        .open()
        .then(() => runGuard(connection, options, stop))
        .finally(() => connection.close());
    });
}
