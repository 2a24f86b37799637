import type { IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { messageOf } from '../kube/errors.js';
import { Refusal, type Change, type DeleteOptions, type Store } from './extension-store.js';
import { failure, reply } from './listener.js';
import type { Kind, Manifest, Stored } from './objects.js';

const VERBS = ['create', 'delete', 'get', 'list', 'patch', 'update', 'watch'];
const PARTIAL = { apiVersion: 'meta.k8s.io/v1', kind: 'PartialObjectMetadata' };

export interface ServedKind extends Kind {
  resource: string;
  namespaced: boolean;
  store: Store;
}

function mergePatch(target: unknown, patch: unknown): unknown {
  if (typeof patch !== 'object' || patch === null || Array.isArray(patch)) return patch;
  const merged = new Map(typeof target === 'object' ? Object.entries(target ?? {}) : []);
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) merged.delete(key);
    else merged.set(key, mergePatch(merged.get(key), value));
  }
  return Object.fromEntries(merged);
}

/** Understands `key`, `!key`, `key=value` and `key!=value`. */
function selects(selector: string | null, values: Record<string, string | undefined> = {}): boolean {
  return (selector ? selector.split(',') : []).every((term) => {
    const [, not, key, operator, value] = /^(!?)([\w./-]+)(?:(==?|!=)([\w.-]*))?$/.exec(term) ?? [];
    if (!key) throw new Refusal(failure(400, `the selector "${term}" is not supported`));
    return operator ? (values[key] === value) === (operator !== '!=') : key in values === !not;
  });
}

function serveCollection(
  { apiVersion, kind, store }: ServedKind,
  namespace: string | undefined,
  query: URLSearchParams,
  partial: boolean,
  response: ServerResponse,
): void {
  const show = (object: Stored): object => (partial ? { ...PARTIAL, metadata: object.metadata } : object);
  const wanted = ({ metadata }: Stored): boolean =>
    (!namespace || metadata.namespace === namespace) &&
    selects(query.get('labelSelector'), metadata.labels) &&
    selects(query.get('fieldSelector'), {
      'metadata.name': metadata.name,
      'metadata.namespace': metadata.namespace,
    });
  const current = store.list().filter(wanted);

  if (!['true', '1'].includes(query.get('watch') ?? '')) {
    const type = partial ? PARTIAL : { apiVersion, kind };
    const metadata = { resourceVersion: String(store.version) };
    return reply(response, 200, { ...type, kind: `${type.kind}List`, metadata, items: current.map(show) });
  }
  if (query.has('sendInitialEvents')) throw new Refusal(failure(400, 'sendInitialEvents is not supported'));

  response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
  const from = Number(query.get('resourceVersion'));
  const missed = from ? store.since(from) : current.map((object): Change => ({ type: 'ADDED', object }));
  if (!missed) {
    const object = failure(410, `too old resource version: ${from}`);
    return void response.end(`${JSON.stringify({ type: 'ERROR', object })}\n`);
  }
  const send = ({ type, object, previous }: Change): void => {
    const [was, is] = [!!previous && wanted(previous), type !== 'DELETED' && wanted(object)];
    if (!was && !is) return;
    const event = { type: !is ? 'DELETED' : was ? 'MODIFIED' : 'ADDED', object: show(object) };
    if (!response.writableEnded) response.write(`${JSON.stringify(event)}\n`);
  };
  missed.forEach(send);
  store.watchers.add(send);
  const timer = setTimeout(() => response.end(), (Number(query.get('timeoutSeconds')) || 1800) * 1000);
  response.once('close', () => {
    clearTimeout(timer);
    store.watchers.delete(send);
  });
}

async function route(
  apiVersion: string,
  kinds: ServedKind[],
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { pathname, searchParams } = new URL(request.url ?? '', 'https://localhost');
  const root = `/apis/${apiVersion}`;
  if (pathname === root) {
    const resources = kinds.map(({ resource, kind, namespaced }) => {
      return { name: resource, singularName: kind.toLowerCase(), kind, namespaced, verbs: VERBS };
    });
    return reply(response, 200, {
      kind: 'APIResourceList',
      apiVersion: 'v1',
      groupVersion: apiVersion,
      resources,
    });
  }
  const rest = pathname.startsWith(root) ? decodeURIComponent(pathname.slice(root.length)) : '';
  const [, namespace, resource, name] =
    /^(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?$/.exec(rest) ?? [];
  const served = kinds.find((kind) => kind.resource === resource);
  if (!served) return reply(response, 404, '404 page not found\n');

  const { store } = served;
  const partial = request.headers.accept?.includes('as=PartialObjectMetadata') ?? false;
  const body = JSON.parse((await text(request)) || '{}') as Manifest & DeleteOptions;
  const answer = (code: number, object: Stored): void =>
    reply(response, code, partial ? { ...PARTIAL, metadata: object.metadata } : object);
  const at = (object: Manifest): Manifest => {
    const metadata = {
      ...object.metadata,
      name: name ?? object.metadata.name,
      ...(namespace && { namespace }),
    };
    return { ...object, apiVersion, kind: served.kind, metadata };
  };
  const address = { namespace, name: name ?? '' };

  switch (`${request.method} ${name ? 'object' : 'collection'}`) {
    case 'GET collection':
      return serveCollection(served, namespace, searchParams, partial, response);
    case 'POST collection':
      return answer(201, store.create(at(body)));
    case 'GET object':
      return answer(200, store.get(address));
    case 'PUT object':
      return answer(200, store.update(at(body)));
    case 'DELETE object':
      return answer(200, store.delete(address, body));
    case 'PATCH object':
      // As with a custom resource, this makes the GC fall back from a strategic patch to a merge patch.
      if (!request.headers['content-type']?.startsWith('application/merge-patch+json')) {
        throw new Refusal(failure(415, 'only merge patches are supported'));
      }
      return answer(200, store.update(at(mergePatch(store.get(address), body) as Manifest)));
    default:
      throw new Refusal(failure(405, 'the method is not supported'));
  }
}

/** The Kubernetes API over some stores. It calls no admission webhooks, like many extension servers. */
export function serveApi(
  apiVersion: string,
  kinds: ServedKind[],
  request: IncomingMessage,
  response: ServerResponse,
): void {
  route(apiVersion, kinds, request, response).catch((error: unknown) => {
    const status = error instanceof Refusal ? error.status : failure(400, messageOf(error));
    reply(response, status.code, status);
  });
}
