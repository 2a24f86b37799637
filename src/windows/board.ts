import { EventEmitter } from 'node:events';
import { RESTART_WINDOWS } from '../api/names.js';
import { WINDOW_CAUSES, type RestartWindow } from '../api/window.js';
import type { Connection } from '../kube/connection.js';
import { pathOf } from '../kube/paths.js';
import { Bell } from '../kube/time.js';
import { watch, type Watch } from '../kube/watch.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/metrics.js';
import { DetectedWindows } from './detected.js';
import { concerns, describeScope, isActive, isDetected, readWindow, type Window } from './window.js';

/** Phases follow the clock, so they are worked out again this often. */
const TICK_MS = 250;
/** How long before a declared window starts its pins are placed. */
const PIN_LEAD_MS = 15 * 60_000;

/** Every window that this replica knows: those it detected itself, and those stored in the cluster. */
export class WindowBoard extends EventEmitter<{
  changed: [];
  /** It has begun to settle, or was ended while open. */
  quiet: [window: Window];
  closed: [window: Window];
}> {
  readonly detected: DetectedWindows;
  /** Open or settling. Stored windows come first, since people can look up their names. */
  active: readonly Window[] = [];
  /** Active, or about to start. */
  pinning: readonly Window[] = [];
  private readonly bell = new Bell();
  private watching?: Watch<RestartWindow>;
  private summary = '';

  constructor(
    private readonly settleMs: () => number,
    private readonly metrics: Metrics,
    private readonly log: Log,
  ) {
    super();
    this.detected = new DetectedWindows(settleMs, this.bell.ring);
  }

  /** Resolves once the stored windows are loaded. */
  start(connection: Connection, signal: AbortSignal): Promise<void> {
    this.watching = watch<RestartWindow>(connection, {
      path: pathOf(RESTART_WINDOWS),
      keep: (window) => window,
      signal,
      on: () => {
        this.summary = '';
        this.bell.ring();
      },
    });
    void (async () => {
      while (!signal.aborted) {
        this.refresh();
        await this.bell.wait(TICK_MS, signal);
      }
    })();
    return this.watching.synced.then(() => this.refresh());
  }

  stored(): { object: RestartWindow; window: Window }[] {
    const [settleMs, now] = [this.settleMs(), Date.now()];
    return [...(this.watching?.items.values() ?? [])].map((object) => ({
      object,
      window: readWindow(object, settleMs, now),
    }));
  }

  concerning(groups: readonly string[]): Window | undefined {
    return this.active.find((window) => concerns(window, groups));
  }

  private refresh(): void {
    const now = Date.now();
    const own = new Map(
      this.detected
        .all()
        .filter(isActive)
        .map((window) => [describeScope(window), window]),
    );
    const windows = this.stored().map(({ object, window }) => {
      // This replica's own view of the same fault is fresher than the record, which only lends its name.
      const same = isDetected(object) && isActive(window) && own.get(describeScope(window));
      if (!same) return window;
      own.delete(describeScope(window));
      return { ...same, name: window.name, openedAt: Math.min(same.openedAt, window.openedAt) };
    });
    windows.push(...own.values());

    const before = this.active;
    this.active = windows.filter(isActive);
    this.pinning = windows.filter(
      (window) => !window.user && window.phase !== 'Closed' && window.openedAt - PIN_LEAD_MS <= now,
    );
    this.report(before, now);

    const summary = JSON.stringify([this.active, this.pinning.length]);
    if (summary === this.summary) return;
    this.summary = summary;
    this.emit('changed');
  }

  private report(before: readonly Window[], now: number): void {
    for (const cause of WINDOW_CAUSES) {
      const starts = this.active.filter((window) => window.cause === cause).map(({ openedAt }) => openedAt);
      this.metrics.windowsOpen.set({ cause }, starts.length);
      this.metrics.windowOldestAge.set({ cause }, (now - Math.min(now, ...starts)) / 1000);
    }
    // A detected window may take its recorded name while it is open.
    const identity = (window: Window): string =>
      window.cause === 'Declared' || window.cause === 'Breaker'
        ? `name/${window.name}`
        : describeScope(window);
    const [was, is] = [new Set(before.map(identity)), new Set(this.active.map(identity))];
    for (const window of this.active.filter((window) => !was.has(identity(window)))) {
      const { name, cause, reason } = window;
      this.log.info('window opened', { window: name, cause, reason, scope: describeScope(window) });
    }
    const settling = new Map(before.map((window) => [identity(window), window.settlingAt]));
    for (const window of this.active)
      if (window.settlingAt && window.settlingAt !== settling.get(identity(window)))
        this.emit('quiet', window);
    for (const window of before.filter((window) => !is.has(identity(window)))) {
      if (window.phase === 'Open') this.emit('quiet', window);
      this.log.info('window closed', {
        window: window.name,
        cause: window.cause,
        scope: describeScope(window),
      });
      this.metrics.windowDuration.observe({ cause: window.cause }, (now - window.openedAt) / 1000);
      this.emit('closed', window);
    }
  }
}
