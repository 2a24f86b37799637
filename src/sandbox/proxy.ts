import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent, request as send } from 'node:https';
import type { Socket } from 'node:net';
import { pause } from '../kube/time.js';
import type { Keys } from './keys.js';
import { failure, Listener, reply } from './listener.js';
import { LOOPBACK } from './ports.js';

export interface Backend {
  port: number;
}

export interface Exchange {
  method: string;
  /** Without the query. */
  path: string;
  query: URLSearchParams;
  watch: boolean;
  userAgent: string;
  /** Connections are numbered in the order of their first request. */
  connection: number;
  /** Set once the reply has begun. */
  code?: number;
  /** The reply is complete, or its connection broke. */
  over?: boolean;
}

/** A RegExp is tried on the path. */
export type Match = RegExp | ((exchange: Exchange) => boolean);

export type Fault =
  /** Forwards the request later: after so many milliseconds, or when the function's promise resolves. */
  | { delay: number | ((exchange: Exchange) => Promise<unknown>) }
  /** Answers in the apiserver's place. The default body is a Status; a string goes out as plain text. */
  | { status: number; body?: string | object }
  /** No answer while the rule stands; then the request is forwarded. */
  | 'stall'
  | 'cut';

interface Rule {
  match: Match;
  fault: Fault;
  lifted: Promise<void>;
}

export const EVERYTHING: Match = () => true;

function matches(match: Match, exchange: Exchange): boolean {
  return match instanceof RegExp ? match.test(exchange.path) : match(exchange);
}

/** Stands where a load balancer would, between one kind of client and the apiservers. */
export class Proxy {
  readonly url: string;
  private readonly listener: Listener;
  private readonly agent: Agent;
  private readonly rules = new Set<Rule>();
  private readonly observers = {
    request: new Set<(exchange: Exchange) => void>(),
    response: new Set<(exchange: Exchange) => void>(),
  };
  private readonly connections = new WeakMap<Socket, number>();
  private readonly streams = new Map<IncomingMessage, ServerResponse>();
  private connectionCount = 0;
  private frozen = 0;

  constructor(
    tls: Keys['tls'],
    port: number,
    /** Each connection keeps to one of them, in turn. */
    public backends: Backend[],
  ) {
    this.listener = new Listener(tls, port, (request, response) => void this.handle(request, response));
    this.url = this.listener.url;
    this.agent = new Agent({ keepAlive: true, noDelay: true, ca: tls.cert });
  }

  /** Sends all further requests to these apiservers. Replies under way, such as watches, go on until `cut`. */
  route(...backends: Backend[]): void {
    this.backends = backends;
  }

  /** Applies a fault to new requests until the returned function is called. Rules apply in order. */
  inject(match: Match, fault: Fault): () => void {
    let lift = (): void => undefined;
    const rule = { match, fault, lifted: new Promise<void>((resolve) => (lift = resolve)) };
    this.rules.add(rule);
    return () => {
      this.rules.delete(rule);
      lift();
    };
  }

  /** As a retired apiserver does: 401 on the connections that exist now, while new ones work. */
  retire(): () => void {
    const last = this.connectionCount;
    return this.inject(({ connection }) => connection <= last, { status: 401 });
  }

  /** Every connection stays open and carries nothing, watches included, until the returned function is called. */
  freeze(): () => void {
    const lift = this.inject(EVERYTHING, 'stall');
    this.frozen++;
    for (const [stream, response] of this.streams) stream.unpipe(response);
    return () => {
      lift();
      if (--this.frozen === 0) for (const [stream, response] of this.streams) stream.pipe(response);
    };
  }

  /** Breaks every connection, watches included. */
  cut(): void {
    this.listener.cut();
  }

  /** Breaks every connection and refuses new ones until `accept`. */
  refuse(): void {
    this.listener.close();
  }

  accept(): Promise<void> {
    return this.listener.open();
  }

  /** Calls back as each request arrives, or as each reply begins, until the returned function is called. */
  observe(moment: 'request' | 'response', observer: (exchange: Exchange) => void): () => void {
    this.observers[moment].add(observer);
    return () => void this.observers[moment].delete(observer);
  }

  /** Collects the matching requests from now on. Each gains its `code` when it is answered. */
  record(match: Match = EVERYTHING): { seen: Exchange[]; stop: () => void } {
    const seen: Exchange[] = [];
    return {
      seen,
      stop: this.observe('request', (exchange) => matches(match, exchange) && seen.push(exchange)),
    };
  }

  close(): void {
    this.listener.close();
    this.agent.destroy();
  }

  private async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { socket, method = 'GET', headers } = request;
    const connection = this.connections.get(socket) ?? ++this.connectionCount;
    this.connections.set(socket, connection);
    const { pathname: path, searchParams: query } = new URL(this.url + request.url);
    const watch = ['true', '1'].includes(query.get('watch') ?? '');
    const exchange: Exchange = {
      method,
      path,
      query,
      watch,
      userAgent: headers['user-agent'] ?? '',
      connection,
    };
    response.once('close', () => (exchange.over = true));
    for (const observer of this.observers.request) observer(exchange);

    for (const { match, fault, lifted } of this.rules) {
      if (!matches(match, exchange)) continue;
      if (fault === 'cut') return void socket.destroy();
      if (fault === 'stall') await lifted;
      else if ('delay' in fault) {
        await (typeof fault.delay === 'number' ? pause(fault.delay) : fault.delay(exchange));
      } else {
        this.answered(exchange, fault.status);
        return reply(response, fault.status, fault.body ?? failure(fault.status, 'injected by the sandbox'));
      }
    }
    if (!socket.destroyed) this.forward(exchange, request, response);
  }

  private forward(exchange: Exchange, request: IncomingMessage, response: ServerResponse): void {
    const { method, headers, url: path } = request;
    const port = this.backends[exchange.connection % this.backends.length]?.port;
    const cut = (): void => void response.destroy();
    if (!port) return cut();
    const upstream = send({ agent: this.agent, host: LOOPBACK, port, method, path, headers }, (stream) => {
      const code = stream.statusCode ?? 502;
      this.answered(exchange, code);
      response.writeHead(code, stream.headers);
      if (exchange.watch) response.flushHeaders();
      this.streams.set(stream.on('error', cut), response);
      response.once('close', () => this.streams.delete(stream));
      if (this.frozen === 0) stream.pipe(response);
    });
    response.once('close', () => response.writableFinished || upstream.destroy());
    request.pipe(upstream.on('error', cut));
  }

  private answered(exchange: Exchange, code: number): void {
    exchange.code = code;
    for (const observer of this.observers.response) observer(exchange);
  }
}
