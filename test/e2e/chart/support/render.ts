import { execFile } from 'node:child_process';
import { devNull } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { loadAll } from 'js-yaml';
import { binary, CHART } from '../../support/index.js';

export const ROOT = path.join(CHART, '..', '..');
export const HELMS = ['3.19.0', '4.2.0'] as const;
export const execute = promisify(execFile);

/** Every optional part of the chart. */
export const ALL_PARTS = {
  serviceMonitor: { enabled: true },
  prometheusRule: { enabled: true },
  dashboard: { enabled: true },
  networkPolicy: { enabled: true },
  flowSchema: { enabled: true },
  certificates: { certManager: { enabled: true } },
};

/** `helm template`, with no cluster. */
export async function renderText(values = {}, { helm = HELMS[0] as string, kubernetes = '1.34.0' } = {}) {
  const args = ['template', 'gc-guard', CHART, '-n', 'gc-guard', `--kube-version=${kubernetes}`];
  const running = execute(await binary('helm', helm), [...args, '--include-crds', '--values=-'], {
    env: { KUBECONFIG: devNull },
  });
  running.child.stdin.end(typeof values === 'string' ? values : JSON.stringify(values));
  return (await running).stdout;
}

export async function render(...args: Parameters<typeof renderText>) {
  const all = loadAll(await renderText(...args)).filter(Boolean);
  const find = (kind, name = 'gc-guard') =>
    all.find((each) => each.kind === kind && each.metadata.name === name);
  return { all, find };
}

export async function dashboardQueries() {
  const { find } = await render(ALL_PARTS);
  const { panels } = JSON.parse(find('ConfigMap', 'gc-guard-dashboard').data['gc-guard.json']);
  return panels.flatMap(({ targets }) => targets);
}
