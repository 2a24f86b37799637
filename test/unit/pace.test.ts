import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Pace } from '../../src/recovery/pace.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const DAY_MS = 86_400_000;

test.each([
  ['a small cluster', { pages: 65, objects: 300 }],
  ['many CRDs', { pages: 360, objects: 2000 }],
  ['many objects', { pages: 260, objects: 100_000 }],
])('scans of %s, wanted all day, stay within the rate', (_name, scanned) => {
  const pace = new Pace();
  let scans = 0;
  for (const end = Date.now() + DAY_MS; Date.now() < end; scans++) {
    pace.charge(scanned);
    vi.advanceTimersByTime(pace.waitMs);
  }
  const perSecond = (scans * 1000) / DAY_MS;
  expect(perSecond * scanned.pages).toBeLessThanOrEqual(2);
  expect(perSecond * scanned.objects).toBeLessThanOrEqual(100);
});

test('after a quiet time, a few scans need not wait', () => {
  const pace = new Pace();
  for (let scans = 0; scans < 5; scans++) pace.charge({ pages: 65, objects: 300 });
  expect(pace.waitMs).toBe(0);
});

test('no scan delays the next by more than half an hour', () => {
  const pace = new Pace();
  pace.charge({ pages: 10_000, objects: 5_000_000 });
  expect(pace.waitMs).toBeGreaterThan(0);
  expect(pace.waitMs).toBeLessThanOrEqual(1_800_000);
});
