import { Connection } from '../kube/connection.js';
import type { ClusterAccess } from '../kube/credentials.js';
import { Discovery } from '../kube/discovery.js';
import { Inquiry } from './inquiry.js';
import type { KubeConfigLike } from './types.js';

const sessions = new WeakMap<KubeConfigLike, Session>();

function identityOf(config: KubeConfigLike): string {
  return JSON.stringify([config.getCurrentCluster()?.server, config.getCurrentUser()?.name]);
}

/**
 * A view that follows reloaded credentials but not a switch of context, which would send one cluster's token to
 * another's server.
 */
function staying(config: KubeConfigLike, identity: string): ClusterAccess {
  let last = { cluster: config.getCurrentCluster(), user: config.getCurrentUser() };
  const current = (): typeof last =>
    identityOf(config) === identity
      ? (last = { cluster: config.getCurrentCluster(), user: config.getCurrentUser() })
      : last;
  return Object.assign(Object.create(config) as ClusterAccess, {
    getCurrentCluster: () => current().cluster,
    getCurrentUser: () => current().user,
  });
}

/** What the calls on one `KubeConfig` share. Its idle sockets do not keep the process alive. */
export class Session {
  readonly connection: Connection;
  readonly discovery: Discovery;
  readonly inquiry: Inquiry;
  /** The current run of passing `/readyz` checks, on the monotonic clock. */
  readonly ready = { since: Infinity, checkedAt: -Infinity };
  private callers = 0;
  private abandoned = false;

  private constructor(
    private readonly config: KubeConfigLike,
    private readonly identity: string,
  ) {
    this.connection = new Connection(staying(config, identity), 'gc-guard-client');
    this.discovery = new Discovery(this.connection);
    this.inquiry = new Inquiry(this.connection, this.discovery);
  }

  /** Each `enter` needs one `leave`. */
  static enter(config: KubeConfigLike): Session {
    if (typeof config?.applyToHTTPSOptions !== 'function') {
      throw new TypeError('the first argument must be a KubeConfig of @kubernetes/client-node 0.20 or later');
    }
    const identity = identityOf(config);
    let session = sessions.get(config);
    if (session?.identity !== identity) sessions.set(config, (session = new Session(config, identity)));
    session.callers++;
    return session;
  }

  /** Lookups are shared, so those that a caller walks away from can be cut only when the last caller has left. */
  leave(abandoning: boolean): void {
    this.abandoned ||= abandoning;
    if (--this.callers > 0 || !this.abandoned) return;
    this.connection.close();
    if (sessions.get(this.config) === this) sessions.delete(this.config);
  }
}

/** Runs one call. It rejects with the signal's reason as soon as that aborts. */
export async function call<T>(
  config: KubeConfigLike,
  signal: AbortSignal | undefined,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const session = Session.enter(config);
  let abort = (): void => undefined;
  try {
    return await new Promise<T>((resolve, reject) => {
      abort = () => reject(signal?.reason as Error);
      signal?.addEventListener('abort', abort);
      work(session).then(resolve, reject);
    });
  } finally {
    signal?.removeEventListener('abort', abort);
    session.leave(!!signal?.aborted || session.inquiry.busy);
  }
}
