import { chmodSync, copyFileSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer, request as tlsRequest } from 'node:https';
import path from 'node:path';
import { dump } from 'js-yaml';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { BUNDLE, configMap, startSandbox, uniqueName } from './support/index.js';

let sandbox, token, ca;

beforeAll(async () => {
  sandbox = await startSandbox({ kcm: false });
  token = sandbox.keys.tokens.admin;
  ca = sandbox.keys.tls.cert;
  await sandbox.objects.create(configMap('kube-public', 'settings'));
  mkdirSync(sandbox.workspace.path('home/certs'), { recursive: true });
  copyFileSync(sandbox.keys.files.cert, sandbox.workspace.path('home/certs/ca.crt'));
});

const kubeconfig = (cluster = {}, user: object = { token }) => ({
  'current-context': 'main',
  contexts: [{ name: 'main', context: { cluster: 'c', user: 'u', namespace: 'kube-public' } }],
  clusters: [
    {
      name: 'c',
      cluster: { server: sandbox.apiserver.url, 'certificate-authority': 'certs/ca.crt', ...cluster },
    },
  ],
  users: [{ name: 'u', user }],
});
const save = (config) =>
  sandbox.workspace.write(`home/${uniqueName('config')}`, typeof config === 'string' ? config : dump(config));

function plugin(script) {
  const name = uniqueName('login');
  chmodSync(sandbox.workspace.write(`home/${name}`, `#!/bin/sh\n${script}\n`), 0o700);
  return {
    exec: {
      apiVersion: 'client.authentication.k8s.io/v1beta1',
      command: `./${name}`,
      env: [{ name: 'TOKEN', value: token }],
    },
  };
}

/** Serves the apiserver under a path prefix, as Rancher does, or over plain HTTP, as `kubectl proxy` does. */
async function gateway(scheme, prefix, login = {}) {
  const forward = (incoming, response) => {
    if (!incoming.url.startsWith(`${prefix}/`)) return response.writeHead(404).end();
    const url = sandbox.apiserver.url + incoming.url.slice(prefix.length);
    const headers = { ...incoming.headers, ...login };
    tlsRequest(url, { ca, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    ).end();
  };
  const server = scheme === 'https' ? createTlsServer(sandbox.keys.tls, forward) : createServer(forward);
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  return `${scheme}://127.0.0.1:${server.address().port}${prefix}`;
}

test.each([
  ['a relative certificate path', () => save(kubeconfig())],
  [
    'CRLF, a BOM and comments',
    () => save(`\ufeff# mine\n---\n${dump(kubeconfig())}---\n`.replaceAll('\n', '\r\n')),
  ],
  ['JSON', () => save(JSON.stringify(kubeconfig(), undefined, '\t'))],
  [
    "PowerShell's UTF-16",
    () => {
      const file = save('');
      writeFileSync(file, `\ufeff${dump(kubeconfig())}`, 'utf16le');
      return file;
    },
  ],
  [
    'several files, of which the first to name a thing wins',
    () => {
      const { users, ...rest } = kubeconfig();
      const files = [
        save({ users }),
        sandbox.workspace.path('absent'),
        save(''),
        save(rest),
        save(kubeconfig({}, { token: 'wrong' })),
      ];
      return files.join(path.delimiter);
    },
  ],
  [
    'half-made entries that are not in use',
    () => {
      const config = kubeconfig();
      config.clusters.unshift({ name: 'new', cluster: { server: '' } });
      config.contexts.unshift({ name: 'new', context: { cluster: '', user: '' } });
      return save(config);
    },
  ],
  [
    'a relative token file',
    () =>
      save(
        kubeconfig({}, { tokenFile: path.basename(sandbox.workspace.write('home/token', `${token}\r\n`)) }),
      ),
  ],
  [
    'an exec plugin that reads KUBERNETES_EXEC_INFO',
    () => {
      const script = `echo "$KUBERNETES_EXEC_INFO" | sed "s/,\\"spec\\":.*/,\\"status\\":{\\"token\\":\\"$TOKEN\\"}}/"`;
      return save(kubeconfig({}, plugin(script)));
    },
  ],
  [
    'a server with a path prefix',
    async () => save(kubeconfig({ server: `${await gateway('https', '/k8s/clusters/c-1')}/` })),
  ],
  [
    'a plain HTTP proxy',
    async () =>
      save(kubeconfig({ server: await gateway('http', '', { authorization: `Bearer ${token}` }) }, {})),
  ],
  [
    'a context without a user',
    async () => {
      const config = kubeconfig({ server: await gateway('https', '', { authorization: `Bearer ${token}` }) });
      delete config.contexts[0].context.user;
      return save(config);
    },
  ],
])('a kubeconfig with %s works', async (_, make) => {
  const { code, stdout, stderr } = await sandbox.cli(['why', 'cm/settings'], {
    env: { KUBECONFIG: await make() },
  });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/^configmap\/settings in namespace kube-public\n[^]*The guard is not installed/);
});

test("it runs as a kubectl plugin, with connection flags before or after the command's name", async () => {
  symlinkSync(BUNDLE, sandbox.workspace.path('home/kubectl-gc_guard'));
  const env = { PATH: sandbox.workspace.path('home') + path.delimiter + process.env.PATH };
  const file = save({ ...kubeconfig(), 'current-context': 'other' });
  const { stdout } = await sandbox.kubectl(
    ['gc-guard', '--kubeconfig', file, 'why', 'cm', 'settings', '--context=main'],
    { env },
  );
  expect(stdout).toContain('configmap/settings in namespace kube-public');
});

async function expectOneLine(args, cause, options?) {
  const { code, stdout, stderr } = await sandbox.cli(args, options);
  expect({ code, stdout }, `${args.join(' ')}: ${stderr}`).toEqual({ code: 2, stdout: '' });
  expect(stderr).toMatch(/^error: .*\n$/);
  expect(stderr).toMatch(cause);
  expect(stderr).not.toContain(token);
}

const COMMANDS = [
  ['audit'],
  ['status'],
  ['why', 'cm/settings'],
  ['release', '--group=example.com', '--keep'],
  ['window', 'open'],
];

test('an unreachable server gives one line', async () => {
  const proxy = await sandbox.proxy('closed');
  proxy.refuse();
  const env = { KUBECONFIG: sandbox.kubeconfigFor(proxy.url) };
  for (const args of COMMANDS)
    await expectOneLine(args, /cannot reach the apiserver at .*ECONNREFUSED/, { env });
});

test('a refused login gives one line', async () => {
  const env = { KUBECONFIG: save(kubeconfig({}, { token: 'wrong' })) };
  for (const args of COMMANDS) await expectOneLine(args, /refused the credentials/, { env });
});

test('a missing install gives one line', async () => {
  for (const args of [
    ['status'],
    ['window', 'open'],
    ['window', 'list'],
    ['window', 'close', 'a'],
    ['release', '--group=example.com', '--keep'],
  ]) {
    await expectOneLine(args, /gc-guard is not installed/);
  }
});

test.each([
  [
    'a failing plugin',
    () => kubeconfig({}, plugin('echo "session expired\nlog in again" >&2; exit 1')),
    /session expired log in again/,
  ],
  ['a plugin that prints no credential', () => kubeconfig({}, plugin('echo "$TOKEN"')), /did not print JSON/],
  ['an untrusted certificate', () => kubeconfig({ 'certificate-authority': '' }), /certificate/],
  ['broken YAML', () => `users:\n- user: {token: ${token}\n`, /cannot read the kubeconfig .* at line/],
])('%s gives one line', (_, make, cause) => expectOneLine(['audit', '--kubeconfig', save(make())], cause));

test.each([
  [['audit', '-n', 'nowhere'], /no namespace "nowhere"/],
  [['audit', '-n', ''], /not a valid namespace/],
  [['audit', '-o', 'xml'], /table, wide, json, yaml/],
  [['why', 'cm/absent'], /configmaps "absent" not found in namespace default/],
  [['why', 'things/a'], /no resource type "things"/],
  [['release', 'cm/settings'], /--delete .* or --keep/],
  [['release', '--keep'], /exactly one of/],
  [['release', 'cm/settings', '-n', 'kube-public', '--keep'], /is not held/],
])('%j is refused in one line', (args, cause) => expectOneLine(args, cause));
