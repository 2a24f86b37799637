import { GUARD } from '../../src/api/names.js';
import { pathOf, WEBHOOK_CONFIGURATIONS } from '../../src/kube/paths.js';
import type { CustomKind } from '../../src/sandbox/custom-kind.js';
import type { Release } from '../../src/sandbox/release.js';
import { Sandbox, type SandboxOptions } from '../../src/sandbox/sandbox.js';
import { waitFor, type Patience } from '../../src/sandbox/wait.js';

export const PATIENT: Patience = { timeoutMs: 900_000, everyMs: 250 };

export const FAST_WRITES = '--write-qps=5000';

/** A control plane with the chart installed and one replica, which reaches the apiserver directly, and no GC. */
export interface Stage {
  sandbox: Sandbox;
  release: Release;
  widget: CustomKind;
}

/** What the measures share. One control plane runs at a time. */
export class Bench {
  private sandbox?: Sandbox;
  private shared?: Stage;

  constructor(
    private readonly smoke: boolean,
    private readonly forcedRounds?: number,
  ) {}

  size<T>(full: T, smoke: T): T {
    return this.smoke ? smoke : full;
  }

  rounds(full: number): number {
    return this.forcedRounds ?? this.size(full, 1);
  }

  /** A new control plane, with the controller manager stopped. */
  async fresh(options?: SandboxOptions): Promise<Sandbox> {
    await this.close();
    return (this.sandbox = await Sandbox.start({ kcm: false, ...options }));
  }

  /** The shared control plane, with a guard that has just started and is stable. */
  async stage(): Promise<Stage> {
    if (this.shared) await restart(this.shared.release);
    else {
      const sandbox = await this.fresh();
      const widget = await sandbox.defineKind();
      const server = sandbox.apiserver.url;
      const release = await sandbox.protect({ server, policy: { settle: '1s' } });
      this.shared = { sandbox, release, widget };
      await steady(release);
    }
    return this.shared;
  }

  async close(): Promise<void> {
    await this.sandbox?.close();
    this.sandbox = this.shared = undefined;
  }
}

export async function steady(release: Release): Promise<void> {
  await release.leader();
  await waitFor(
    'the windows to close',
    async () => (await release.guard.metric('gcguard_windows_open')) === 0,
  );
  await release.condition('ControlPlaneStable');
}

/** So that one measure's memory does not count in the next. */
export async function restart(release: Release): Promise<void> {
  await release.guard.stop();
  await release.start();
  await steady(release);
}

/** The webhook that the apiserver calls for the GC's deletions. */
export async function collectorWebhook({ api }: Sandbox) {
  type Webhook = { name: string; timeoutSeconds: number; clientConfig: { url: string; caBundle: string } };
  const { webhooks } = await api.get<{ webhooks?: Webhook[] }>(
    pathOf(WEBHOOK_CONFIGURATIONS, undefined, GUARD),
  );
  const webhook = webhooks?.find(({ name }) => name.startsWith('collector.'));
  if (!webhook) throw new Error('the guard has registered no webhook');
  const { url, caBundle } = webhook.clientConfig;
  return { url, ca: atob(caBundle), timeoutSeconds: webhook.timeoutSeconds };
}

/** Runs each arm once a round, starting with another each time, and gives the results by arm. */
export async function interleave<A extends string, T>(
  rounds: number,
  arms: A[],
  run: (arm: A, round: number) => Promise<T>,
): Promise<Record<A, T[]>> {
  const results = Object.fromEntries(arms.map((arm) => [arm, [] as T[]])) as Record<A, T[]>;
  for (let round = 0; round < rounds; round++) {
    for (const index of arms.keys()) {
      const arm = arms[(round + index) % arms.length];
      results[arm].push(await run(arm, round));
    }
  }
  return results;
}

export async function seconds(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** A figure from a run that did the wrong thing is worthless. */
export function check(condition: boolean, problem: string): void {
  if (!condition) throw new Error(problem);
}
