import { pause } from '../../src/kube/time.js';
import { CONFIG_MAP, manifest } from '../../src/sandbox/objects.js';
import { DEFAULT_POLICY, type Release } from '../../src/sandbox/release.js';
import { waitFor } from '../../src/sandbox/wait.js';
import { FAULTS } from './faults.js';
import { check, type Findings } from './model.js';
import { describeStep, makePlan, type FaultStep, type Work } from './plan.js';
import { Workload } from './workload.js';
import type { World } from './world.js';

const FAULT_EVERY_MS = 300;
/** The GC's watches back off for up to a minute, and it looks for new kinds every 30 s. */
const RECOVERY_MS = 150_000;

export interface Outcome extends Findings {
  seed: number;
  faults: number;
  objects: number;
  /** Objects that the guard kept from the GC at least once. */
  refused: string[];
  /** Objects that were pinned when the faults ended. */
  pinned: string[];
  /** Objects that the GC had forgotten and a sweep found. */
  swept: string[];
  /** A replica that exited by itself, or a step that could not be carried out. */
  errors: string[];
  /** Every step, with its time. */
  steps: string[];
  /** The GC's requests about the objects in the findings. */
  requests: string[];
}

export function problemsOf({ lost, leaked, marked, errors }: Outcome): string[] {
  return Object.entries({ lost, leaked, marked, error: errors }).flatMap(([kind, all]) =>
    all.map((each) => `${kind}: ${each}`),
  );
}

export function describeFailure(outcome: Outcome): string {
  const { seed, faults, steps, requests } = outcome;
  const again = `Seed ${seed} failed. To run it again: npm run chaos -- --seed ${seed} --faults ${faults}`;
  return [
    'Steps:',
    ...steps,
    '',
    "The GC's requests:",
    ...requests,
    '',
    ...problemsOf(outcome),
    '',
    again,
  ].join('\n');
}

const clock = (at: number) => new Date(at).toISOString().slice(11, 23);

/** Forged 404s open no window, so one is declared. The leader's scan after it finds every kind of owner. */
async function untilLeaderWatches({ sandbox: { objects } }: World, release: Release, name: string) {
  await release.condition('ControlPlaneStable');
  const leader = await release.leader();
  const window = await objects.create({
    ...manifest({ ...DEFAULT_POLICY, kind: 'RestartWindow' }, undefined, name),
    spec: { reason: 'the faults are over' },
  });
  await release.condition('ControlPlaneStable', 'False');
  const scans = await leader.metric('gcguard_scans_total');
  await objects.delete(window);
  await waitFor('a scan', async () => (await leader.metric('gcguard_scans_total')) > scans, {
    timeoutMs: RECOVERY_MS,
  });
  await release.condition('ControlPlaneStable');
}

/** Plays one seed in a namespace of its own: work under faults, a check, more deletions in calm, and a check. */
export async function playRound(world: World, seed: number, faults: number): Promise<Outcome> {
  const { sandbox, release, log } = world;
  const { kcm, objects } = sandbox;
  const plan = makePlan(seed, faults);
  const namespace = await objects.namespace(`chaos-${seed}`);
  const workload = new Workload(world, namespace);
  const steps: string[] = [];
  const errors: string[] = [];
  const note = (text: string) => steps.push(`${clock(Date.now())} ${text}`);
  const perform = async (work: Work) => {
    await workload.do(work);
    note(describeStep(work));
  };

  const busy = new Map<string, Promise<unknown>>();
  const inject = async (step: FaultStep) => {
    const { needs, run } = FAULTS[step.fault]!;
    await Promise.all(needs.map((need) => busy.get(need)));
    note(describeStep(step));
    const placeBait = () => perform({ create: step.bait! });
    const over = run({ ...world, ...step, namespace, placeBait }).then(
      () => note(`end of ${step.fault}`),
      (error) => errors.push(`${step.fault}: ${error.message}`),
    );
    for (const need of needs) busy.set(need, over);
  };

  /** Resolves when nothing is left to clear, at a loss, or when time is up. */
  const settle = async (excusing: boolean): Promise<Findings> => {
    const excuses = {
      overlooked: log.overlooked.bind(log),
      forgot: excusing ? log.forgot.bind(log) : () => false,
    };
    const look = async () => {
      // It exits when a fault hits its start.
      if (!kcm.pid) await kcm.spawn();
      const findings = check(workload, await workload.observe(), excuses);
      const tools = await objects.list(CONFIG_MAP, undefined, 'gcguard.io/tool');
      findings.marked.push(
        ...tools.map(({ metadata }) => `the guard's ${metadata.namespace}/${metadata.name} is left`),
      );
      findings.lost.push(...workload.lost);
      return findings;
    };
    // The lists of one look are not one snapshot, so a conclusion takes several that agree.
    for (let agreed = 0, last = '', deadline = Date.now() + RECOVERY_MS; ; await pause(300)) {
      const findings = await waitFor('the lists', look);
      const { lost, leaked, marked } = findings;
      const final = lost.length > 0 || leaked.length + marked.length === 0;
      agreed = final && lost[0] === last ? agreed + 1 : 0;
      last = lost[0]!;
      if (agreed === 3 || Date.now() > deadline) return findings;
    }
  };
  const clean = ({ lost, leaked, marked }: Findings) =>
    lost.length + leaked.length + marked.length + errors.length === 0;

  const setPin = async (pin: string) => {
    if (release)
      await waitFor('the policy to change', () => objects.patch(DEFAULT_POLICY, { spec: { pin } }));
    note(`pin: ${pin}`);
  };

  log.reset();
  await setPin(plan.pin);
  for (const anchor of plan.anchors) await perform({ create: anchor });
  let working: Promise<unknown> = Promise.resolve();
  for (const step of plan.steps) {
    if (errors.length > 0) break;
    if ('fault' in step) {
      await pause(FAULT_EVERY_MS);
      await inject(step);
    } else
      working = working
        .then(() => errors.length || perform(step))
        .catch((error) => errors.push(error.message));
  }
  await Promise.all([working, ...busy.values()]);
  for (const guard of release?.guards ?? [])
    if (!guard.pid) errors.push(`${guard.name} exited:\n${guard.tail()}`);

  note('the faults are over');
  const observed = await waitFor('the lists', () => workload.observe()).catch((error) => {
    // A fault that failed halfway is the likely cause.
    throw new Error([...errors, error.message].join('\n'));
  });
  for (const [name, { ownerReferences }] of observed) {
    if (ownerReferences?.some(({ kind }) => kind === 'Pin')) log.pinned.add(name);
  }
  await setPin('Never');
  let findings = await settle(true);
  if (clean(findings)) {
    note('recovered');
    if (release) {
      await untilLeaderWatches(world, release, namespace);
      const guarded = new Set(
        workload.nodes.filter(({ kind }) => kind !== 'configmap').map(({ name }) => name),
      );
      for (const name of (await workload.observe()).keys()) if (guarded.has(name)) log.watched.add(name);
    }
    const paths = await Promise.all(Object.values(world.kinds).map((kind) => objects.path(kind)));
    await kcm.until('the GC to watch every kind', () => {
      const open = [...log.watches].filter(({ code, over }) => code === 200 && !over);
      return paths.every((path) => open.some((watch) => watch.path === path));
    });
    await kcm.collecting();
    log.caughtUpAt = Date.now();
    for (const work of plan.finale) await perform(work);
    findings = await settle(true);
  }
  if (clean(findings) && findings.forgotten.length > 0) {
    note('restarting the controller manager for what it forgot');
    const { forgotten, overlooked } = findings;
    await kcm.restart();
    findings = { ...(await settle(false)), forgotten, overlooked };
  }
  note('done');

  const named = new Set(
    [...findings.lost, ...findings.leaked, ...findings.marked, ...findings.overlooked, ...findings.forgotten]
      .slice(0, 5)
      .flatMap((each) => each.split(' ')),
  );
  for (const { name, owners } of workload.nodes.toReversed()) {
    if (named.has(name)) for (const owner of owners) named.add(owner.name);
  }
  const requests = [...named]
    .flatMap((name) => log.about(name).slice(-30))
    .sort((a, b) => a.at - b.at)
    .map(
      ({ at, exchange: { method, path, code } }) => `${clock(at)} ${method} ${path} ${code ?? 'unanswered'}`,
    );
  const refused = workload.nodes.map(({ name }) => name).filter((name) => log.refused(name));
  return {
    ...findings,
    refused,
    pinned: [...log.pinned],
    swept: (release?.guards ?? [])
      .flatMap((guard) => guard.entries())
      .filter(({ reason, dependent }) => reason === 'Forgotten' && dependent.includes(`-${seed}-`))
      .map(({ dependent }) => dependent),
    seed,
    faults,
    objects: workload.nodes.length,
    errors,
    steps,
    requests,
  };
}
