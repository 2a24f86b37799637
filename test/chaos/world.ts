import type { Kind } from '../../src/sandbox/objects.js';
import type { Release } from '../../src/sandbox/release.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import { SCENARIOS, type ScenarioName, type Setting } from '../../src/sandbox/scenarios.js';
import { CollectorLog } from './collector-log.js';
import type { KindName } from './plan.js';

const RBAC = 'rbac.authorization.k8s.io/v1';

export interface World {
  sandbox: Sandbox;
  /** Missing in the control run. */
  release?: Release;
  settings: Record<ScenarioName, Setting>;
  kinds: Record<KindName, Kind & { spec?: object }>;
  log: CollectorLog;
}

/** Every scenario's API, as kinds for one workload. */
export async function buildWorld(sandbox: Sandbox): Promise<World> {
  const prepared = Object.entries(SCENARIOS).map(async ([name, { prepare }]) => [
    name,
    await prepare(sandbox),
  ]);
  const [entries, clusterwidget] = await Promise.all([
    Promise.all(prepared),
    sandbox.defineKind({ kind: 'ClusterWidget', scope: 'Cluster' }),
  ]);
  const settings: World['settings'] = Object.fromEntries(entries);
  const kinds = {
    configmap: { apiVersion: 'v1', kind: 'ConfigMap' },
    role: { apiVersion: RBAC, kind: 'Role' },
    clusterrole: { apiVersion: RBAC, kind: 'ClusterRole' },
    widget: settings['version-unserved'].kind,
    clusterwidget,
    claim: { ...settings['mixed-versions'].kind, spec: settings['mixed-versions'].spec },
    'recreated-gadget': settings['apiservice-recreated'].kind,
    'restarted-gadget': settings['apiserver-restart'].kind,
    'cold-gadget': settings['aggregated-cold-start'].kind,
    'cold-clustergadget': settings['aggregated-cold-start'].extension!.clusterGadget,
  };
  const log = new CollectorLog(sandbox.kcm);
  await sandbox.kcm.start();
  return { sandbox, settings, kinds, log };
}

export async function protect(world: World): Promise<void> {
  world.release = await world.sandbox.protect({ replicas: 2, policy: { settle: '2s' } });
}
