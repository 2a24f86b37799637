import { once } from 'node:events';
import { connect } from 'node:tls';
import { beforeAll, describe, expect, test } from 'vitest';
import { MAX_REVIEW_BYTES } from '../../src/admission/server.js';
import { collectorEndpoint, deletionReview } from './guard/reviews.js';
import { configMap, startSandbox } from './support/index.js';

let sandbox, release, endpoint;
const dangling = [{ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', name: 'missing', uid: 'missing' }];
const valid = deletionReview({ ...configMap('default', 'a', dangling), data: { password: 'hunter2' } });

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  release = await sandbox.protect({ args: ['--log-level=debug', '--shutdown-delay=1s'] });
  endpoint = await collectorEndpoint(sandbox);
});

/** Sends raw bytes after a request line and the given headers, and returns all that comes back. */
async function raw(headers, ...chunks) {
  const { hostname: host, port, pathname } = new URL(endpoint.url);
  const socket = connect({ host, port: Number(port), ca: endpoint.ca }).on('error', () => undefined);
  let reply = '';
  socket.on('data', (data) => (reply += data));
  for (const chunk of [`POST ${pathname} HTTP/1.1\r\nhost: ${host}\r\n${headers}\r\n\r\n`, ...chunks])
    socket.write(chunk);
  await new Promise((resolve) => socket.once('close', resolve));
  return reply;
}

describe('a bad review gets a clear error and never an "allowed"', () => {
  const text = JSON.stringify(valid);
  const changed = (request) => JSON.stringify({ ...valid, request: { ...valid.request, ...request } });

  test.each([
    ['empty', '', 'not JSON'],
    ['truncated', text.slice(0, -20), 'cut short'],
    ['null', 'null', 'the body is missing or invalid'],
    ['deeply nested', '['.repeat(200_000), 'not JSON'],
    ['of another version', text.replace('k8s.io/v1"', 'k8s.io/v1beta1"'), 'apiVersion'],
    ['without the object', changed({ oldObject: null }), 'request.oldObject'],
    ['without a user', changed({ userInfo: {} }), 'request.userInfo.username'],
    ['of a CREATE', changed({ operation: 'CREATE' }), 'request.operation'],
    ['of an UPDATE without its result', changed({ operation: 'UPDATE' }), 'request.object'],
    ['with a broken reference', text.replace('"uid":"missing"', '"uid":7'), 'ownerReferences.0.uid'],
  ])('%s', async (_name, body, cause) => {
    const reply = await endpoint.post(body);
    expect(reply).toMatchObject({ code: 400, text: expect.stringContaining(cause) });
    expect(reply.text).not.toMatch(/allowed|hunter2/);
  });

  test('oversized, by its header or as it arrives', async () => {
    expect(await raw(`content-length: ${MAX_REVIEW_BYTES + 1}`)).toMatch(
      /^HTTP\/1.1 413[^]*at most 33554432 bytes/,
    );
    const size = MAX_REVIEW_BYTES + 1;
    expect(
      await raw('transfer-encoding: chunked', `${size.toString(16)}\r\n`, Buffer.alloc(size, ' ')),
    ).toMatch(/^HTTP\/1.1 413/);
  });

  test('one that stops arriving', async () => {
    expect(await raw('content-length: 1000', '{"apiVersion"')).toMatch(/^HTTP\/1.1 408/);
  });

  test('a GET', async () => {
    expect((await endpoint.post(undefined, { method: 'GET' })).code).toBe(405);
  });

  test.each(['../../secrets/gc-guard', 'a/status', '..', '%2e%2e', ''])(
    'an owner named %j addresses nothing',
    async (name) => {
      const { response } = JSON.parse(
        (
          await endpoint.post(
            JSON.stringify(deletionReview(configMap('default', 'a', [{ ...dangling[0], name }]))),
          )
        ).text,
      );
      expect(response).toMatchObject({
        allowed: false,
        status: { message: expect.stringContaining('InvalidReference') },
      });
    },
  );

  test('and after them all the guard answers the largest objects, and has logged no body', async () => {
    const large = deletionReview({
      ...configMap('default', 'a', dangling),
      data: { a: '\u0001'.repeat(1_500_000) },
    });
    const body = JSON.stringify({
      ...large,
      request: {
        ...large.request,
        operation: 'UPDATE',
        object: { ...large.request.oldObject, metadata: { name: 'a' } },
      },
    });
    for (const { text } of await Promise.all(Array.from({ length: 6 }, () => endpoint.post(body)))) {
      expect(JSON.parse(text).response).toEqual({ uid: large.request.uid, allowed: true });
    }
    expect(release.guard.log()).not.toMatch(
      new RegExp(`hunter2|${release.token}|${endpoint.url.slice(-40)}`),
    );
  });
});

test.each([
  [['--webhook-port=http'], /--webhook-port.*whole number/],
  [['--webhook-url=http://127.0.0.1:1'], /--webhook-url.*https/],
  [['--bind=everywhere'], /--bind.*IP address/],
  [['--lease-duration=15'], /--lease-duration.*not a duration/],
  [['--namespace=Not/A/Name'], /--namespace.*Kubernetes name/],
  [['--colour'], /unknown option '--colour'/],
  [['--kubeconfig=absent.yaml'], /cannot read the kubeconfig absent.yaml.*no such file/],
  [['--context=absent'], /has no context "absent"/],
])('run %j names the cause', async (args, cause) => {
  expect(await sandbox.cli(['run', ...args])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(cause),
  });
});

test('a broken kubeconfig and a port in use name the cause, and no credential', async () => {
  const broken = await sandbox.cli([
    'run',
    `--kubeconfig=${sandbox.workspace.write('broken.yaml', 'users:\n- user: {token: hunter2\n')}`,
  ]);
  expect(broken.stderr).toMatch(/^error: cannot read the kubeconfig .* at line \d\n$/);
  expect(broken.stderr).not.toContain('hunter2');
  const taken = await sandbox.cli([
    'run',
    `--kubeconfig=${release.kubeconfig}`,
    `--metrics-port=${release.guard.replica.metricsPort}`,
  ]);
  expect(taken).toMatchObject({ code: 2, stderr: expect.stringMatching(/--metrics-port \d+.*EADDRINUSE/) });
});

test('a graceful stop fails /readyz, finishes the review in flight, hands the Lease back and exits with 0', async () => {
  const lookups = release.proxy.record(/leases\/slow/);
  const resume = release.proxy.inject(/leases\/slow/, 'stall');
  const reply = endpoint.post(
    JSON.stringify(deletionReview(configMap('default', 'a', [{ ...dangling[0], name: 'slow' }]))),
  );
  await expect.poll(() => lookups.seen.length).toBe(1);
  const stopped = release.guard.stop();
  await expect.poll(async () => (await fetch(`${release.guard.metricsUrl}/readyz`)).status).toBe(503);
  const { hostname: host, port } = new URL(endpoint.url);
  const dial = () =>
    once(connect({ host, port: Number(port), ca: endpoint.ca }).end(), 'secureConnect').then(
      () => 'open',
      () => 'closed',
    );
  await expect.poll(dial).toBe('closed');
  resume();
  expect(JSON.parse((await reply).text).response.allowed).toBe(true);
  await stopped;
  expect(await release.guard.exited).toBe(0);
  expect(
    (await sandbox.api.get('/apis/coordination.k8s.io/v1/namespaces/gc-guard/leases/gc-guard')).spec
      .holderIdentity,
  ).toBeUndefined();
});
