import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { Pool, ProxyAgent, type Dispatcher } from 'undici';
import { readCredentials, type ClusterAccess, type Credentials } from './credentials.js';
import { ApiError, parseStatus, TransportError } from './errors.js';
import { backoff } from './time.js';

const DEADLINE_MS = 30_000;
const CREDENTIALS_MS = 30_000;
/** Sockets for ordinary requests. Watches and health checks have their own, so neither can starve the other. */
const SOCKETS = 32;

export const METADATA = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json';
export const METADATA_LIST =
  'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';

export interface CallOptions {
  query?: Record<string, string | undefined>;
  accept?: string;
  /** Covers the whole exchange, the wait for a socket included. */
  deadlineMs?: number;
  signal?: AbortSignal;
  /**
   * `reserved` never waits behind other requests. `fresh` also dials anew, which behind a load balancer may reach
   * another apiserver.
   */
  socket?: 'reserved' | 'fresh';
}

export interface Call extends CallOptions {
  path: string;
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  body?: unknown;
  contentType?: string;
}

export interface Reply {
  code: number;
  text: string;
  /** The server's clock. */
  date?: string;
  /** Warning headers, such as the one for a deprecated version. */
  warning?: string | string[];
}

export interface ConnectionEvents {
  /** A 401. It is `stale_connection` when the same call then worked on a new connection. */
  unauthorized: [cause: 'stale_connection' | 'credentials'];
  /** A watch is about to start again. */
  rewatch: [cause: string];
  /** RBAC refuses a watch. */
  forbidden: [message: string];
}

interface Session {
  credentials: Credentials;
  readAt: number;
  shared: Dispatcher;
  reserved: Dispatcher;
  worked: boolean;
}

/** Receives the body of a 200 as it arrives. While a returned promise is pending, the socket is not read. */
export interface BodySink {
  opened(): void;
  write(chunk: Buffer): Promise<void> | undefined;
}

/**
 * Keep-alive access to one cluster. Nothing is dialled before the first call.
 *
 * A retired apiserver can go on answering 401 on its old connections, so after a 401 it reads the credentials
 * again and repeats the call once, on a new connection. No other failure is retried here.
 */
export class Connection extends EventEmitter<ConnectionEvents> {
  readonly server: string;
  private readonly url: URL;
  private readonly prefix: string;
  private session?: Session;
  /** The session's, and retired ones that still carry calls. */
  private readonly pools = new Set<Dispatcher>();
  private renewal?: Promise<Session>;
  private refusals = 0;
  private redialAfter = 0;
  private closed = false;

  constructor(
    private readonly access: ClusterAccess,
    private readonly userAgent: string = 'gc-guard',
  ) {
    super();
    const server = access.getCurrentCluster()?.server;
    if (!server) throw new Error('the kubeconfig has no current cluster');
    if (!/^https?:\/\//.test(server) || !URL.canParse(server)) {
      throw new Error(`the kubeconfig's server ${JSON.stringify(server)} is not an http(s) URL`);
    }
    this.url = new URL(server);
    this.prefix = this.url.pathname.replace(/\/+$/, '');
    this.server = this.url.origin + this.prefix;
  }

  /** Loads the credentials now, so that unusable ones fail here and not at the first call. */
  async open(): Promise<void> {
    await this.renew();
  }

  /** Resolves with any HTTP status; rejects with a `TransportError` when there is none. */
  async send(call: Call, sink?: BodySink): Promise<Reply> {
    const session = this.current() ?? (await this.renew());
    const reply = await this.exchange(session, call, sink);
    if (reply.code !== 401) {
      this.refusals = 0;
      return reply;
    }
    if (session !== this.session) return this.exchange(this.current() ?? (await this.renew()), call, sink);
    return Date.now() < this.redialAfter ? reply : this.retryAnew(session, call, sink);
  }

  /** Like `send`, but parses the reply and rejects with an `ApiError` unless it is a success. */
  async json<T>(call: Call): Promise<T> {
    const { code, text } = await this.send(call);
    const request = `${call.method ?? 'GET'} ${call.path}`;
    if (code >= 300) throw new ApiError(code, parseStatus(text), request);
    try {
      return JSON.parse(text) as T;
    } catch {
      // The parser's own message would quote the body.
      throw new ApiError(code, { message: 'the reply is not JSON' }, request);
    }
  }

  get<T>(path: string, options?: CallOptions): Promise<T> {
    return this.json({ ...options, path });
  }

  create<T>(path: string, body: unknown, options?: CallOptions): Promise<T> {
    return this.json({ ...options, path, method: 'POST', body });
  }

  /** A JSON merge patch. A `uid` or `resourceVersion` in its metadata is a precondition. */
  patch<T>(path: string, body: unknown, options?: CallOptions): Promise<T> {
    return this.json({
      ...options,
      path,
      method: 'PATCH',
      body,
      contentType: 'application/merge-patch+json',
    });
  }

  /** `body` is a DeleteOptions. */
  delete<T>(path: string, body?: unknown, options?: CallOptions): Promise<T> {
    return this.json({ ...options, path, method: 'DELETE', body });
  }

  /** Cuts every connection, watches included. The next call dials again. */
  redial(): void {
    this.session = undefined;
    for (const pool of this.pools) void pool.destroy();
    this.pools.clear();
  }

  close(): void {
    this.closed = true;
    this.redial();
  }

  private async retryAnew(refused: Session, call: Call, sink?: BodySink): Promise<Reply> {
    this.redialAfter = Date.now() + backoff(++this.refusals, 500, 30_000);
    this.retire();
    // Only now are the old watches cut. An extension server can answer 401 while kube-apiserver is fine.
    const accepted = (): void => {
      this.refusals = this.redialAfter = 0;
      void refused.reserved.destroy();
      if (refused.worked) this.emit('unauthorized', 'stale_connection');
    };
    const opened = (): void => {
      accepted();
      sink?.opened();
    };
    const reply = await this.exchange(await this.renew(), call, sink && { ...sink, opened });
    if (reply.code === 401 && (this.refusals > 1 || !refused.worked))
      this.emit('unauthorized', 'credentials');
    if (reply.code !== 401 && !(sink && reply.code === 200)) accepted();
    return reply;
  }

  /** Calls under way finish on the old connections, and the next one dials again. */
  private retire(): void {
    for (const pool of this.session ? [this.session.shared, this.session.reserved] : []) {
      pool.close(() => this.pools.delete(pool));
    }
    this.session = undefined;
  }

  private current(): Session | undefined {
    return this.session && Date.now() - this.session.readAt < CREDENTIALS_MS ? this.session : undefined;
  }

  private renew(): Promise<Session> {
    return (this.renewal ??= readCredentials(this.access)
      .then((credentials) => {
        if (this.closed) throw new TransportError(this.server, false, 'the connection is closed');
        if (this.session && isDeepStrictEqual(this.session.credentials.tls, credentials.tls)) {
          return Object.assign(this.session, { credentials, readAt: Date.now() });
        }
        this.retire();
        const [shared, reserved] = [this.dial(credentials, SOCKETS), this.dial(credentials, null)];
        this.pools.add(shared).add(reserved);
        return (this.session = { credentials, readAt: Date.now(), shared, reserved, worked: false });
      })
      .finally(() => (this.renewal = undefined)));
  }

  private dial({ tls }: Credentials, connections: number | null): Dispatcher {
    const options = { connections, keepAliveTimeout: 60_000, headersTimeout: 0, bodyTimeout: 0 };
    const proxy = this.access.getCurrentCluster()?.proxyUrl;
    return proxy
      ? new ProxyAgent({ ...options, uri: proxy, requestTls: tls })
      : new Pool(this.url.origin, { ...options, connect: { ...tls, timeout: 5000 } });
  }

  private exchange(session: Session, call: Call, sink?: BodySink): Promise<Reply> {
    const { signal, body } = call;
    const query = Object.entries(call.query ?? {}).filter((entry): entry is [string, string] => !!entry[1]);
    const headers: Record<string, string> = {
      ...session.credentials.headers,
      accept: call.accept ?? 'application/json',
      'user-agent': this.userAgent,
    };
    if (body !== undefined) headers['content-type'] = call.contentType ?? 'application/json';

    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const reply: Reply = { code: 0, text: '' };
      const chunks: Buffer[] = [];
      let running: Dispatcher.DispatchController | undefined;
      let failure: Error | undefined;

      const finish = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', abort);
      };
      // undici can abort a request only once it has a socket, so the caller is released first.
      const fail = (error: Error): void => {
        if (failure) return;
        failure = error;
        finish();
        reject(error);
        running?.abort(error);
      };
      const abort = (): void => fail(signal?.reason as Error);
      const timer = setTimeout(
        () => fail(new TransportError(this.server, true, undefined)),
        call.deadlineMs ?? DEADLINE_MS,
      );
      signal?.addEventListener('abort', abort);

      (call.socket ? session.reserved : session.shared).dispatch(
        {
          origin: this.url.origin,
          path:
            this.prefix + call.path + (query.length > 0 ? `?${new URLSearchParams(query).toString()}` : ''),
          method: call.method ?? 'GET',
          headers,
          body: body === undefined ? undefined : JSON.stringify(body),
          // Left unset, undici closes the socket after each DELETE that has a body.
          reset: call.socket === 'fresh',
        },
        {
          onRequestStart: (controller) => {
            running = controller;
            if (failure) controller.abort(failure);
          },
          onResponseStart: (_controller, code, { date, warning }) => {
            reply.code = code;
            reply.date = date as string | undefined;
            reply.warning = warning;
            if (code !== 401) session.worked = true;
            if (code === 200) sink?.opened();
          },
          onResponseData: (controller, chunk) => {
            if (!sink || reply.code !== 200) return void chunks.push(chunk);
            const busy = sink.write(chunk);
            if (!busy) return;
            controller.pause();
            busy.then(() => controller.resume(), fail);
          },
          onResponseEnd: () => {
            finish();
            reply.text = Buffer.concat(chunks).toString();
            resolve(reply);
          },
          onResponseError: (_controller, error) => fail(new TransportError(this.server, false, error)),
        },
      );
    });
  }
}
