import type { RestartWindow } from '../../api/window.js';
import { requireInstallation } from '../../audit/installation.js';
import {
  awaitPins,
  closeWindow,
  isDeclared,
  listWindows,
  openWindow,
  readWindow,
  specOf,
  type Declaration,
} from '../../inspect/windows.js';
import { isDetected } from '../../windows/window.js';
import type { Format, InspectFlags } from '../inspect-flags.js';
import { columns, note, progress, show } from '../terminal.js';
import { age, count, printable } from '../text.js';
import { inCluster } from './session.js';

export interface OpenFlags extends InspectFlags, Omit<Declaration, 'groups'> {
  group?: string[];
  wait?: boolean;
  timeout: number;
}

export interface CloseFlags extends InspectFlags {
  all?: boolean;
}

export function windowLines(format: Format, windows: RestartWindow[]): string[] {
  return columns(format, 3, [
    ['WINDOW', 'PHASE', 'CAUSE', 'SCOPE', 'PINS', 'AGE', 'REASON', 'START', 'DURATION', 'CLOSED'],
    ...windows.map(({ metadata, spec = {}, status = {} }) => [
      metadata.name,
      status.phase,
      status.cause,
      status.scope,
      status.pins,
      age(status.openedAt ?? metadata.creationTimestamp),
      spec.reason,
      status.openedAt ?? spec.start,
      spec.duration,
      status.closedAt,
    ]),
  ]);
}

function said({ metadata }: RestartWindow, deed: string): string {
  return printable(`restartwindow.gcguard.io/${metadata.name} ${deed}`);
}

export function runOpen(name: string | undefined, flags: OpenFlags): Promise<void> {
  const spec = specOf({ ...flags, groups: flags.group }, Date.now());
  return inCluster(flags, async ({ connection }) => {
    const installation = await requireInstallation(connection);
    if (installation && (installation.off || !installation.leader)) {
      note(
        `Warning: the guard is ${installation.off ? 'switched off' : 'not running'}, so nothing acts on the window yet.`,
      );
    }

    const window = await openWindow(connection, name, spec);
    const result = flags.wait
      ? await awaitPins(connection, window.metadata.name, flags.timeout, progress)
      : window;
    const pinned = typeof result !== 'string';
    show(flags.output, pinned ? result : window, () => [said(window, 'declared')]);
    if (!pinned) note(`The pins are not in place: ${result}.`);
    else if (flags.wait) note(`${count(result.status?.pins ?? 0, 'pin')} in place.`);
    return pinned ? 0 : 1;
  });
}

export function runClose(names: string[], flags: CloseFlags): Promise<void> {
  if (names.length > 0 === !!flags.all) throw new Error('name the windows to close, or pass --all');
  return inCluster(flags, async ({ connection }) => {
    const windows = flags.all
      ? (await listWindows(connection)).filter((each) => isDeclared(each) && each.status?.phase !== 'Closed')
      : await Promise.all(
          [...new Set(names)].map((name) =>
            readWindow(connection, name.replace(/^restartwindow[^/]*\//, '')),
          ),
        );
    const detected = windows.find(isDetected);
    if (detected) {
      throw new Error(
        `the guard detected window ${detected.metadata.name}, and closes it once its cause has ended`,
      );
    }
    for (const window of windows) await closeWindow(connection, window);
    show(flags.output, { items: windows }, () => windows.map((window) => said(window, 'closed')));
    if (windows.length === 0) note('No declared window is open.');
    return 0;
  });
}

export function runList(flags: InspectFlags): Promise<void> {
  return inCluster(flags, async ({ connection }) => {
    const items = await listWindows(connection);
    show(flags.output, { items }, () => (items.length > 0 ? windowLines(flags.output, items) : []));
    if (items.length === 0) note('No windows.');
    return 0;
  });
}
