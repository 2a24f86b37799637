import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { listen, LOOPBACK } from './ports.js';

/** What a Service does for the replicas of a webhook: each connection goes to the next one that accepts it. */
export class Balancer {
  private turn = 0;
  private readonly server = createServer({ noDelay: true }, (socket) => void this.relay(socket));

  constructor(
    readonly port: number,
    private readonly targets: () => number[],
  ) {}

  open(): Promise<void> {
    return listen(this.server, this.port);
  }

  close(): void {
    this.server.close();
  }

  private async relay(client: Socket): Promise<void> {
    client.on('error', () => client.destroy());
    const ports = this.targets();
    const first = this.turn++ % ports.length;
    for (const port of [...ports.slice(first), ...ports.slice(0, first)]) {
      const upstream = connect({ host: LOOPBACK, port, noDelay: true });
      if (!(await once(upstream, 'connect').catch(() => undefined))) continue;
      pipeline(client, upstream, client, () => upstream.destroy());
      return;
    }
    client.destroy();
  }
}
