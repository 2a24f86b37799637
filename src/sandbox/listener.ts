import type { RequestListener, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { Duplex } from 'node:stream';
import type { Status } from '../kube/objects.js';
import type { Keys } from './keys.js';
import { listen, LOOPBACK } from './ports.js';

const REASONS: Record<number, string> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  409: 'Conflict',
  410: 'Expired',
  415: 'UnsupportedMediaType',
  429: 'TooManyRequests',
  503: 'ServiceUnavailable',
  504: 'Timeout',
};

export function failure(code: number, message: string, extra?: Status): Status & { code: number } {
  const envelope = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure' };
  return { ...envelope, reason: REASONS[code] ?? 'InternalError', message, ...extra, code };
}

/** Text goes out as plain text, anything else as JSON. */
export function reply(response: ServerResponse, code: number, body: unknown): void {
  const text = typeof body === 'string';
  response.writeHead(code, { 'content-type': text ? 'text/plain; charset=utf-8' : 'application/json' });
  response.end(text ? body : JSON.stringify(body));
}

/** An HTTPS server that can go away as a killed process does, and come back on the same port. */
export class Listener {
  readonly url: string;
  private readonly server: Server;
  private readonly sockets = new Set<Duplex>();

  constructor(
    tls: Keys['tls'],
    readonly port: number,
    handle: RequestListener,
  ) {
    this.url = `https://${LOOPBACK}:${port}`;
    this.server = createServer({ ...tls, keepAliveTimeout: 0, noDelay: true }, handle);
    this.server.on('connection', (socket) => {
      this.sockets.add(socket.once('close', () => this.sockets.delete(socket)));
    });
  }

  async open(): Promise<void> {
    if (!this.server.listening) await listen(this.server, this.port);
  }

  cut(): void {
    for (const socket of this.sockets) socket.destroy();
  }

  close(): void {
    this.server.close();
    this.cut();
  }
}
