import { isDeepStrictEqual } from 'node:util';
import { API_VERSION, RESTART_WINDOWS } from '../api/names.js';
import { ORIGIN_LABEL, type RestartWindow, type WindowStatus } from '../api/window.js';
import type { Connection } from '../kube/connection.js';
import { ignore } from '../kube/errors.js';
import { stamped, timestamp } from '../kube/objects.js';
import { pathOf } from '../kube/paths.js';
import type { WindowBoard } from './board.js';
import { describeScope, isActive, isDetected, type Window } from './window.js';

/** Closed detected windows that are kept. Declared ones belong to the people who made them. */
export const HISTORY = 50;

export interface PinCount {
  pinned: number;
  /** Pins still to be placed; `undefined` while the dependents are being listed. */
  missing: number | undefined;
}

const stamp = (ms: number | undefined): string | undefined => (ms === undefined ? undefined : timestamp(ms));

function overlap(a: Window, b: Window): boolean {
  return (
    describeScope(a) === describeScope(b) &&
    a.openedAt < (b.closedAt ?? Infinity) &&
    b.openedAt < (a.closedAt ?? Infinity)
  );
}

/** The leader's writing of windows: it stores the detected ones, and keeps the status of all. */
export class WindowRecorder {
  /** The stored name of each window that this replica detected. */
  private readonly names = new Map<string, string>();

  constructor(
    private readonly connection: Connection,
    private readonly board: WindowBoard,
    private readonly pins: (window: Window) => PinCount,
    private readonly signal: AbortSignal,
  ) {}

  async record(): Promise<void> {
    const stored = this.board.stored();
    const records = stored.filter(({ object }) => isDetected(object));
    const unclaimed = (): typeof records => {
      const claimed = new Set(this.names.values());
      return records.filter(({ window }) => !claimed.has(window.name));
    };

    for (const window of this.board.detected.all()) {
      // An earlier leader may have recorded the same fault.
      const earlier = this.names.has(window.name)
        ? undefined
        : unclaimed().find((record) => overlap(record.window, window));
      const name = this.names.get(window.name) ?? earlier?.window.name ?? window.name;
      this.names.set(window.name, name);
      const record = records.find((candidate) => candidate.window.name === name);
      if (isActive(window) || record?.window.phase !== 'Closed')
        await this.store({ ...window, name }, record);
      else {
        this.board.detected.forget(window.name);
        this.names.delete(window.name);
      }
    }

    // What an earlier leader left open, and this replica never saw, settles from now.
    for (const { object, window } of unclaimed().filter((record) => isActive(record.window))) {
      const twice = this.board.detected.all().some((own) => isActive(own) && overlap(own, window));
      if (twice) await this.writeStatus(object, { ...window, phase: 'Closed', closedAt: Date.now() });
      else
        this.board.detected.pulse({
          cause: window.cause,
          group: window.groups[0],
          source: 'record',
          detail: window.reason,
        });
    }

    for (const { object, window } of stored) if (!isDetected(object)) await this.writeStatus(object, window);

    const closed = unclaimed().filter(({ window }) => window.phase === 'Closed');
    closed.sort((a, b) => (b.window.closedAt ?? 0) - (a.window.closedAt ?? 0));
    for (const { window } of closed.slice(HISTORY)) {
      await this.connection
        .delete(this.path(window.name), undefined, { signal: this.signal })
        .catch(ignore(404));
    }
  }

  private path(name?: string): string {
    return pathOf(RESTART_WINDOWS, undefined, name);
  }

  private async store(own: Window, record?: { object: RestartWindow; window: Window }): Promise<void> {
    const { signal } = this;
    if (!record) {
      const body = {
        apiVersion: API_VERSION,
        kind: 'RestartWindow',
        metadata: { name: own.name, labels: { [ORIGIN_LABEL]: 'detected' } },
        spec: { reason: own.reason, groups: own.groups, start: timestamp(own.openedAt) },
      };
      const created = await this.connection
        .create<RestartWindow>(this.path(), body, { signal })
        .catch(ignore(409));
      return created ? this.writeStatus(created, own) : undefined;
    }
    // A new leader's own start says less than the fault that its predecessor recorded.
    const { cause, reason } = own.cause === 'GuardStarted' && record.object.status ? record.window : own;
    if (reason !== record.window.reason)
      await this.connection.patch(this.path(own.name), { spec: { reason } }, { signal }).catch(ignore(404));
    await this.writeStatus(record.object, { ...own, cause, openedAt: record.window.openedAt });
  }

  private async writeStatus(object: RestartWindow, window: Window): Promise<void> {
    const { metadata, status: before = {} } = object;
    if (
      before.phase === 'Closed' &&
      window.phase === 'Closed' &&
      before.observedGeneration === metadata.generation
    )
      return;
    const { pinned, missing } =
      window.phase === 'Closed' ? { pinned: before.pins ?? 0, missing: 0 } : this.pins(window);
    const status: WindowStatus = {
      phase: window.phase,
      cause: window.cause,
      scope: describeScope(window),
      openedAt: window.phase === 'Pending' ? undefined : stamp(window.openedAt),
      settlingAt: stamp(window.settlingAt),
      closedAt: stamp(window.closedAt),
      pins: pinned,
      observedGeneration: metadata.generation,
    };
    if (window.cause === 'Declared') {
      const condition =
        missing === 0
          ? {
              status: 'True' as const,
              reason: 'PinsInPlace',
              message: 'Every pin that the policies call for is in place.',
            }
          : {
              status: 'False' as const,
              reason: 'Pinning',
              message: `${missing ?? 'Some'} dependents are not pinned yet. Pinning begins 15 minutes before the start.`,
            };
      status.conditions = [stamped({ type: 'Pinned', ...condition }, before.conditions, metadata.generation)];
    }
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(status)), before)) return;
    const patch = Object.fromEntries(Object.entries(status).map(([field, value]) => [field, value ?? null]));
    await this.connection
      .patch(`${this.path(metadata.name)}/status`, { status: patch }, { signal: this.signal })
      .catch(ignore(404));
  }
}
