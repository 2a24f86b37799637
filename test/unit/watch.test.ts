import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ApiError, TransportError } from '../../src/kube/errors.js';
import { WorkQueue } from '../../src/kube/queue.js';
import { watch } from '../../src/kube/watch.js';

let stop;
beforeEach(() => {
  vi.useFakeTimers();
  stop = new AbortController();
});
afterEach(() => {
  stop.abort();
  vi.useRealTimers();
});

const object = (name, resourceVersion = '1') => ({ metadata: { name, uid: name, resourceVersion } });
const page = (resourceVersion, names, next) => ({
  items: names.map((name) => object(name)),
  metadata: { resourceVersion, continue: next },
});
const line = (type, value) => `${JSON.stringify({ type, object: value })}\n`;
const cut = new TransportError('server', false, 'reset');

/** Answers each request with the next entry, and hangs after the last. */
async function play(script, repeatLast = false) {
  const [requests, changes] = [[], []];
  const next = () =>
    (repeatLast && script.length === 1 ? script[0] : script.shift()) ?? new Promise(() => undefined);
  const connection = {
    emit: () => true,
    async get(_path, { query }) {
      requests.push(`list ${query.continue ?? ''}`.trim());
      const reply = await next();
      if (reply instanceof Error) throw reply;
      return reply;
    },
    async send({ query }, sink) {
      requests.push(`watch ${query.resourceVersion}`);
      const { code = 200, chunks = [], error } = await next();
      if (code === 200) sink.opened();
      for (const chunk of chunks) await sink.write(Buffer.from(chunk));
      if (error) throw error;
      return { code, text: '' };
    },
  };
  const on = (change) => void changes.push(`${change.type} ${change.value ?? change.cause ?? ''}`.trim());
  watch(connection, { path: '/p', keep: ({ metadata }) => metadata.name, on, signal: stop.signal });
  await vi.advanceTimersByTimeAsync(60_000);
  return { requests, changes };
}

test('pages, events split anywhere, and bookmarks', async () => {
  const bytes = Buffer.from(
    line('ADDED', object('é', '6')) +
      line('DELETED', object('a', '7')) +
      line('BOOKMARK', { metadata: { resourceVersion: '9' } }),
  );
  const { requests, changes } = await play([
    page('5', ['a'], 'more'),
    page('5', ['b']),
    { chunks: [...bytes].map((byte) => [byte]) },
  ]);
  expect(requests).toEqual(['list', 'list more', 'watch 5', 'watch 9']);
  expect(changes).toEqual(['applied a', 'applied b', 'synced', 'applied é', 'deleted a']);
});

test.each([
  ['as the HTTP status', { code: 410 }],
  ['as an event', { chunks: [line('ERROR', { kind: 'Status', code: 410 })] }],
])('a 410 %s is a relist and no break, and what it misses is not called deleted', async (_name, expired) => {
  const { requests, changes } = await play([page('5', ['a']), expired, page('8', [])]);
  expect(requests).toEqual(['list', 'watch 5', 'list', 'watch 8']);
  expect(changes).toEqual(['applied a', 'synced', 'missing a', 'synced']);
});

test('a list that expires between pages starts again, and reports nothing missing meanwhile', async () => {
  const { changes } = await play([
    page('5', ['a', 'b']),
    { code: 410 },
    page('8', ['a'], 'more'),
    new ApiError(410, undefined, 'GET'),
    page('9', ['a', 'b']),
  ]);
  expect(changes.filter((change) => !change.startsWith('applied'))).toEqual(['synced', 'synced']);
});

test('a cut stream resumes where it was, and one that will not open lists again', async () => {
  const { requests, changes } = await play([
    page('5', []),
    { chunks: [line('ADDED', object('a', '6')), '{"type":"DEL'], error: cut },
    {},
    { code: 503 },
    page('9', ['a']),
  ]);
  expect(requests).toEqual(['list', 'watch 5', 'watch 6', 'watch 6', 'list', 'watch 9']);
  expect(changes).toEqual([
    'synced',
    'applied a',
    'broken connection',
    'synced',
    'broken error',
    'applied a',
    'synced',
  ]);
});

test('a silent connection is a break', async () => {
  expect(
    (await play([page('5', []), { error: new TransportError('server', true, undefined) }])).changes,
  ).toContain('broken silence');
});

test.each([
  ['a list that fails', [cut]],
  ['a watch that ends at once', [page('5', []), {}]],
  ['a watch that always expires', [{ ...page('5', []), code: 410 }]],
])('%s makes no hot loop', async (_name, script) => {
  const { requests } = await play(script, true);
  expect(requests.length).toBeGreaterThan(10);
  expect(requests.length).toBeLessThan(60);
});

test('a work queue runs a key once at a time, again if it was added meanwhile, and urgent keys first', async () => {
  const done = [];
  const queue = new WorkQueue(1, stop.signal, async (key) => void done.push(key));
  for (const key of ['a', 'b', 'c', 'b', 'a']) queue.add(key);
  queue.add('c', true);
  queue.addAfter('late', 10);
  queue.addAfter('late', 20);
  await vi.advanceTimersByTimeAsync(100);
  expect([done, queue.size]).toEqual([['a', 'c', 'b', 'a', 'late'], 0]);
});
