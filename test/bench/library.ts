/**
 * The built `gc-guard/client`, one call after another on one KubeConfig, against a healthy cluster with the guard
 * running. Figures are medians over the calls. `confirmAbsent` takes turns with a plain GET through client-node.
 */
import { CustomObjectsApi, KubeConfig } from '@kubernetes/client-node';
import { confirmAbsent, waitUntilServed, waitUntilStable } from 'gc-guard/client';
import { manifest, referenceTo } from '../../src/sandbox/objects.js';
import { check, interleave, seconds, type Bench } from './bench.js';
import { absentOwner } from './load.js';
import { absolute, compared, median, type Row } from './report.js';

const TIMED_IMPORT = `
  const started = performance.now();
  await import('gc-guard/client');
  console.log(performance.now() - started);`;

export async function library(bench: Bench): Promise<Row[]> {
  const { sandbox, widget } = await bench.stage();
  const { apiVersion, kind, group, resource: plural } = widget;
  const namespace = await sandbox.objects.namespace('library');
  const owner = { ...referenceTo(await sandbox.objects.create(manifest(widget, namespace, 'a'))), namespace };
  const newConfig = () => {
    const config = new KubeConfig();
    config.loadFromFile(sandbox.kubeconfig);
    return config;
  };
  const config = newConfig();
  const plain = config.makeApiClient(CustomObjectsApi);
  const expecting = async (expected: string, reference: typeof owner, using = config) => {
    const { verdict, message } = await confirmAbsent(using, reference);
    check(verdict === expected, `confirmAbsent gave ${verdict}: ${message}`);
  };

  let serial = 0;
  const calls = {
    plain: () => plain.getNamespacedCustomObject({ group, version: 'v1', namespace, plural, name: 'a' }),
    alive: () => expecting('Alive', owner),
    gone: () => expecting('Gone', { ...absentOwner(widget, String(serial++)), namespace }),
    first: () => expecting('Alive', owner, newConfig()),
    served: () => waitUntilServed(config, { apiVersion, kind, namespace }),
    stable: () => waitUntilStable(config, { requireGuard: true }),
  };
  const arms = Object.keys(calls) as (keyof typeof calls)[];
  const times = await interleave(bench.size(200, 10), arms, (arm) => seconds(calls[arm]));
  const ms = (arm: keyof typeof calls) => median(times[arm]) * 1000;
  const { imports } = await interleave(bench.rounds(5), ['imports'], async () => {
    return Number(
      (await sandbox.run(process.execPath, ['--input-type=module', '--eval', TIMED_IMPORT])).stdout,
    );
  });
  return [
    compared('confirmAbsent, Alive', 'ms', [ms('alive')], ['a GET through client-node', [ms('plain')]]),
    absolute('confirmAbsent, Gone', ms('gone'), 'ms'),
    absolute('confirmAbsent, first call on a KubeConfig', ms('first'), 'ms'),
    absolute('waitUntilServed, already served', ms('served'), 'ms'),
    absolute('waitUntilStable, already stable', ms('stable'), 'ms'),
    absolute('Importing gc-guard/client', median(imports), 'ms'),
  ];
}
