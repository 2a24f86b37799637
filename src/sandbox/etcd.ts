import { binary } from './binaries.js';
import { Daemon } from './daemon.js';
import { LOOPBACK } from './ports.js';
import type { Workspace } from './workspace.js';

export class Etcd extends Daemon {
  readonly url: string;

  constructor(
    workspace: Workspace,
    port: number,
    private readonly peerPort: number,
  ) {
    super(workspace, 'etcd');
    this.url = `http://${LOOPBACK}:${port}`;
  }

  async start(): Promise<void> {
    const peer = `http://${LOOPBACK}:${this.peerPort}`;
    this.launch(await binary('etcd'), [
      `--data-dir=${this.workspace.path('etcd')}`,
      `--listen-client-urls=${this.url}`,
      `--advertise-client-urls=${this.url}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
      '--unsafe-no-fsync',
      // A lone member still waits out one election before it serves.
      '--heartbeat-interval=20',
      '--election-timeout=100',
    ]);
    await this.until('etcd to serve', () => this.revision());
  }

  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  /** Drops all history. A watch notices only on an apiserver that runs with `--watch-cache=false`. */
  async compact(): Promise<void> {
    // etcd refuses to compact one revision twice.
    await this.call('put', { key: btoa('sandbox') });
    await this.call('compaction', { revision: await this.revision(), physical: true });
  }

  private async revision(): Promise<string> {
    return (await this.call('range', { key: btoa('/') })).header.revision;
  }

  private async call(method: string, body: object): Promise<{ header: { revision: string } }> {
    const reply = await fetch(`${this.url}/v3/kv/${method}`, {
      method: 'POST',
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(10_000),
    });
    if (!reply.ok) throw new Error(`etcd's ${method} answered ${reply.status}: ${await reply.text()}`);
    return (await reply.json()) as { header: { revision: string } };
  }
}
