import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { controlPlaneStable } from '../../src/controller/conditions.js';
import { DetectedWindows } from '../../src/windows/detected.js';
import { concerns, readWindow } from '../../src/windows/window.js';

beforeEach(() => vi.useFakeTimers({ now: 0 }));
afterEach(() => vi.useRealTimers());

const signal = (cause, group) => ({ cause, group, source: 's', detail: cause });
const detector = () =>
  new DetectedWindows(
    () => 1000,
    () => undefined,
  );
const phases = (windows) => windows.all().map(({ phase }) => phase);

test('a window is open while any signal stands, settles, and closes', () => {
  const windows = detector();
  windows.raise(signal('ConnectionLost'));
  windows.raise(signal('ApiserverNotReady'));
  windows.clear(signal('ConnectionLost'));
  vi.advanceTimersByTime(5000);
  expect(phases(windows)).toEqual(['Open']);
  windows.clear(signal('ApiserverNotReady'));
  vi.advanceTimersByTime(999);
  expect(phases(windows)).toEqual(['Settling']);
  vi.advanceTimersByTime(1);
  expect(windows.all()).toMatchObject([
    { phase: 'Closed', cause: 'ConnectionLost', openedAt: 0, settlingAt: 5000, closedAt: 6000 },
  ]);
});

test('a flapping API extends one window, and a later fault opens another', () => {
  const windows = detector();
  for (let flap = 0; flap < 50; flap++) {
    windows.pulse(signal('WatchBroken', 'g'));
    vi.advanceTimersByTime(900);
  }
  expect(phases(windows)).toEqual(['Settling']);
  vi.advanceTimersByTime(100);
  windows.raise(signal('WatchBroken', 'g'));
  expect(phases(windows)).toEqual(['Closed', 'Open']);
});

test("a fault during the guard's start is the window's cause", () => {
  const windows = detector();
  windows.pulse(signal('GuardStarted'));
  windows.pulse(signal('ConnectionLost'));
  expect(windows.all()).toMatchObject([{ cause: 'ConnectionLost', reason: 'GuardStarted; ConnectionLost' }]);
});

test('windows that nobody records do not pile up', () => {
  const windows = detector();
  for (let fault = 0; fault < 1000; fault++) {
    windows.pulse(signal('ConnectionLost'));
    vi.advanceTimersByTime(2000);
  }
  expect(windows.all()).toHaveLength(100);
});

const at = (seconds) => new Date(seconds * 1000).toISOString();
test.each([
  [{}, {}, 1e6, 'Open'],
  [{}, {}, 99, 'Open'],
  [{ start: at(200) }, {}, 199, 'Pending'],
  [{ start: at(200), duration: '1m' }, {}, 259, 'Open'],
  [{ start: at(200), duration: '1m' }, {}, 260, 'Settling'],
  [{ duration: '1m' }, {}, 190, 'Closed'],
  [{ duration: '1m' }, { phase: 'Closed', observedGeneration: 2 }, 170, 'Closed'],
  [{ duration: '1h' }, { phase: 'Closed', observedGeneration: 1 }, 170, 'Open'],
])('declared at 100 s with %j and status %j, at %i s it is %s', (spec, status, now, phase) => {
  const metadata = { name: 'w', creationTimestamp: at(100), generation: 2 };
  expect(readWindow({ metadata, spec, status }, 30_000, now * 1000).phase).toBe(phase);
});

test.each([
  [{ groups: [] }, true, 'False', 'False'],
  [{ groups: ['g'] }, true, 'True', 'False'],
  [{ groups: ['metrics.k8s.io'] }, false, 'True', 'True'],
  [{ groups: [], user: 'argo' }, false, 'True', 'True'],
])(
  '%j concerns group g: %s; stable by default: %s; for a policy that names g: %s',
  (scope, concerned, byDefault, naming) => {
    const window = { name: 'w', cause: 'Declared', phase: 'Open', ...scope };
    expect(concerns(window, ['g'])).toBe(concerned);
    expect(
      [{}, { owners: [{ group: 'g' }] }].map((spec) => controlPlaneStable(spec, [window]).status),
    ).toEqual([byDefault, naming]);
  },
);
