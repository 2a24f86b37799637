import { fileURLToPath } from 'node:url';
import { Daemon } from './daemon.js';
import { LOOPBACK } from './ports.js';
import type { Workspace } from './workspace.js';

// This file is two folders below the package's root both as source and inside the bundle.
export const BUNDLE = fileURLToPath(new URL('../../dist/cli/gc-guard.mjs', import.meta.url));
export const CHART = fileURLToPath(new URL('../../charts/gc-guard', import.meta.url));

export interface Sample {
  name: string;
  labels: Record<string, string>;
  value: number;
}

export interface Replica {
  kubeconfig: string;
  namespace: string;
  webhookPort: number;
  metricsPort: number;
  /** These come last, so they override the sandbox's own. */
  args: string[];
}

export function parseMetrics(text: string): Sample[] {
  return [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name = '', pairs = '', value]) => {
    const labels = [...pairs.matchAll(/(\w+)=("(?:[^"\\]|\\.)*")/g)].map(([, key = '', quoted = '']) => {
      return [key, JSON.parse(quoted) as string] as const;
    });
    return { name, labels: Object.fromEntries(labels), value: Number(value) };
  });
}

/** One replica: `gc-guard run` from the built bundle. */
export class Guard extends Daemon {
  readonly webhookUrl: string;
  readonly metricsUrl: string;

  constructor(
    workspace: Workspace,
    name: string,
    readonly replica: Replica,
  ) {
    super(workspace, name);
    this.webhookUrl = `https://${LOOPBACK}:${replica.webhookPort}`;
    this.metricsUrl = `http://${LOOPBACK}:${replica.metricsPort}`;
  }

  /** Like `start`, without the wait. */
  spawn(): void {
    const { kubeconfig, namespace, webhookPort, metricsPort, args } = this.replica;
    this.launch(process.execPath, [
      BUNDLE,
      'run',
      `--kubeconfig=${kubeconfig}`,
      `--namespace=${namespace}`,
      `--bind=${LOOPBACK}`,
      `--webhook-port=${webhookPort}`,
      `--metrics-port=${metricsPort}`,
      ...args,
    ]);
  }

  /** Resolves when its `/readyz` passes. */
  async start(): Promise<void> {
    this.spawn();
    await this.until(`${this.name} to be ready`, () => this.read('/readyz'));
  }

  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  /** The log's JSON lines. */
  entries(): Record<string, unknown>[] {
    return [...this.log().matchAll(/^\{.*\}$/gm)].map(
      ([line]) => JSON.parse(line) as Record<string, unknown>,
    );
  }

  async metrics(): Promise<Sample[]> {
    return parseMetrics((await this.read('/metrics')).text);
  }

  /** The sum of the samples that have this name and these labels; 0 if there are none. */
  async metric(name: string, labels: Record<string, string> = {}): Promise<number> {
    const wanted = Object.entries(labels);
    return (await this.metrics())
      .filter(
        (sample) => sample.name === name && wanted.every(([key, value]) => sample.labels[key] === value),
      )
      .reduce((sum, { value }) => sum + value, 0);
  }

  private async read(path: string): Promise<{ text: string }> {
    const reply = await fetch(this.metricsUrl + path, { signal: AbortSignal.timeout(10_000) });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`${path} answered ${reply.status}: ${text}`);
    return { text };
  }
}
