import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import {
  CONFIG_MAP,
  Daemon,
  EVERYTHING,
  manifest,
  startSandbox,
  uniqueName,
  waitFor,
} from './support/index.js';

const EXAMPLE = 'examples/operator/main.js';
const NOTE = { apiVersion: 'example.com/v1', kind: 'Note' };

let sandbox, objects;

beforeAll(async () => {
  // Without the watch cache, compacting etcd gives a real 410.
  sandbox = await startSandbox({ kcm: false, apiserverFlags: ['--watch-cache=false'] });
  objects = sandbox.objects;
  await sandbox.kubectl(['apply', '-f', 'examples/operator/crd.yaml']);
  await waitFor('Notes to be served', () => objects.serves(NOTE));
});

async function launch(args) {
  const name = uniqueName('operator');
  const proxy = await sandbox.proxy(name);
  const operator = new Daemon(sandbox.workspace, name);
  const { seen } = proxy.record(({ watch }) => watch);
  operator.launch(process.execPath, args, { KUBECONFIG: sandbox.kubeconfigFor(proxy.url) });
  onTestFinished(async () => void (await operator.kill()));
  await operator.until('its watch', () => seen.some(({ code }) => code === 200));
  return { operator, proxy };
}

async function notes() {
  const namespace = await objects.namespace();
  const note = (name) => manifest(NOTE, namespace, name);
  return {
    namespace,
    note,
    write: (name) => objects.create({ ...note(name), spec: { text: name } }),
    copies: async () => {
      const all = await objects.list(CONFIG_MAP, namespace);
      return Object.fromEntries(all.map(({ metadata, data }) => [metadata.name, data.text]));
    },
  };
}

test('the example on the plain Operator exits at an apiserver restart', async () => {
  const source = readFileSync(EXAMPLE, 'utf8')
    .replace(
      "import Operator, { ResourceEventType } from 'gc-guard/operator';",
      "import plain, { ResourceEventType } from '@dot-i/k8s-operator'; const Operator = plain.default;",
    )
    .replace('import.meta.url', JSON.stringify(pathToFileURL(EXAMPLE)));
  const { operator } = await launch(['--input-type=module', '--eval', source]);
  const { write, copies } = await notes();
  await write('a');
  await expect.poll(copies).toEqual({ 'note-a': 'a' });
  await sandbox.apiserver.restart();
  expect(await operator.exited).toBe(1);
  expect(operator.log()).toMatch(/watch on resource notes.example.com\/v1 failed/);
});

test('on ours it goes through a restart, a 410 and a 401 with no event lost and nothing wrongly deleted', async () => {
  const { operator, proxy } = await launch([EXAMPLE]);
  const { namespace, note, write, copies } = await notes();
  const faults = ['restart', 'expiry', 'refusal'];
  const expected = {};
  for (const name of ['bystander', ...faults.flatMap((fault) => [`${fault}-changed`, `${fault}-deleted`])]) {
    await write(name);
    expected[`note-${name}`] = name;
  }
  await expect.poll(copies).toEqual(expected);

  const change = async (fault) => {
    await write(`${fault}-added`);
    await objects.patch(note(`${fault}-changed`), { spec: { text: 'new' } });
    await objects.delete(note(`${fault}-deleted`));
    Object.assign(expected, { [`note-${fault}-added`]: `${fault}-added`, [`note-${fault}-changed`]: 'new' });
    delete expected[`note-${fault}-deleted`];
  };
  /** Cuts the watch and holds its resumption, until the returned function is called. */
  const holdWatch = async () => {
    await waitFor('every status', async () =>
      (await objects.list(NOTE, namespace)).every(
        ({ metadata, status }) => status?.observedGeneration === metadata.generation,
      ),
    );
    const resumed = proxy.record(({ watch }) => watch).seen;
    const lift = proxy.inject(({ watch }) => watch, 'stall');
    proxy.cut();
    await waitFor('the watch to resume', () => resumed.length > 0);
    return lift;
  };

  const back = proxy.inject(EVERYTHING, 'cut');
  await sandbox.apiserver.restart();
  await change('restart');
  back();
  await expect.poll(copies).toEqual(expected);

  let resume = await holdWatch();
  await change('expiry');
  await sandbox.etcd.compact();
  const lists = proxy.record(({ path, watch }) => path.endsWith('/notes') && !watch).seen;
  resume();
  await expect.poll(copies).toEqual(expected);
  expect(lists).toHaveLength(1);

  const codes = [];
  resume = await holdWatch();
  proxy.observe('response', ({ code }) => codes.push(code));
  proxy.retire();
  await change('refusal');
  resume();
  await expect.poll(copies).toEqual(expected);
  expect(codes).toContain(401);

  expect(await operator.stop()).toBe(0);
  const deletions = operator.log().match(/^DELETED .*/gm);
  expect(deletions).toEqual(faults.map((fault) => `DELETED ${namespace}/${fault}-deleted`));
});

test("the example's sweep deletes the copy of a Note that went unseen, and no other", async () => {
  const { operator } = await launch([EXAMPLE]);
  const { namespace, note, write, copies } = await notes();
  await Promise.all([write('kept'), write('gone')]);
  await expect.poll(copies).toEqual({ 'note-kept': 'kept', 'note-gone': 'gone' });
  await operator.stop();
  await objects.delete(note('gone'));
  const release = await sandbox.protect({ policy: { settle: '1s' } });
  await release.condition('ControlPlaneStable');
  await sandbox.run(process.execPath, ['examples/operator/sweep.js', namespace]);
  expect(await copies()).toEqual({ 'note-kept': 'kept' });
  await release.uninstall();
});

test('in a CommonJS operator the helpers work, and what a handler failed to do in an outage is repeated', async () => {
  const { namespace, note, write } = await notes();
  const source = `
    const { default: Operator } = require('gc-guard/operator');
    let failed = false;
    new (class extends Operator {
      init() {
        return this.watchResource('example.com', 'v1', 'notes', async (event) => {
          const { type, meta } = event;
          if (type === 'DELETED' && !failed && (failed = true)) throw new Error('the first try fails');
          if (type === 'DELETED') return console.log('deleted', (await this.confirmAbsent(meta)).verdict);
          if (await this.handleResourceFinalizer(event, 'example.com/f', async () => console.log('finalizing'))) return;
          if (!event.object.status) await this.setResourceStatus(meta, { observedGeneration: 7 });
        }, '${namespace}');
      }
    })(console).start();`;
  const { operator, proxy } = await launch(['--eval', source]);

  const lift = proxy.inject(({ method }) => method === 'PATCH', { status: 503 });
  await write('a');
  await operator.until('the failed patch', () => operator.log().includes('503'));
  lift();
  proxy.cut();
  await expect
    .poll(() => objects.get(note('a')))
    .toMatchObject({ metadata: { finalizers: ['example.com/f'] }, status: { observedGeneration: 7 } });

  await objects.delete(note('a'));
  await operator.until('the failed handler', () => operator.log().includes('the first try fails'));
  proxy.cut();
  await expect.poll(() => operator.log()).toMatch(/finalizing.*deleted Gone/s);
});
