import { once } from 'node:events';
import { createServer, type Server } from 'node:net';

export const LOOPBACK = '127.0.0.1';

/** Below the range that systems use for outgoing connections, so a port stays free while its server restarts. */
const FIRST_PORT = 20_000;
const BLOCK_SIZE = 200;
const BLOCKS = 60;

export async function listen(server: Server, port: number): Promise<void> {
  await once(server.listen(port, LOOPBACK), 'listening');
}

async function occupy(port: number): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy()).unref();
  return listen(server, port).then(
    () => server,
    () => undefined,
  );
}

/** A block of ports. Listening on its first one is the lock, which the system releases when the process dies. */
export class Ports {
  private used = 0;

  private constructor(
    /** Differs between all sandboxes that run on this machine. */
    readonly block: number,
    private readonly lock: Server,
  ) {}

  static async reserve(): Promise<Ports> {
    for (let tried = 0; tried < BLOCKS; tried++) {
      const block = (process.pid + tried) % BLOCKS;
      const lock = await occupy(FIRST_PORT + block * BLOCK_SIZE);
      if (lock) return new Ports(block, lock);
    }
    throw new Error(`cannot listen on ${LOOPBACK}: no block of ports from ${FIRST_PORT} is free`);
  }

  async next(): Promise<number> {
    while (++this.used < BLOCK_SIZE) {
      const port = FIRST_PORT + this.block * BLOCK_SIZE + this.used;
      const trial = await occupy(port);
      if (!trial) continue;
      await once(trial.close(), 'close');
      return port;
    }
    throw new Error(`this sandbox has used all of its ${BLOCK_SIZE} ports`);
  }

  release(): void {
    this.lock.close();
  }
}
