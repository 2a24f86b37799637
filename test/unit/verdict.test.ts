import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { saysAbsent } from '../../src/kube/errors.js';
import { Lookups } from '../../src/owners/lookups.js';
import { judge, permits } from '../../src/owners/verdict.js';

const reference = { apiVersion: 'g/v1', kind: 'K', name: 'n', uid: 'u' };
const found = (extra = {}) => ({
  apiVersion: 'g/v1',
  outcome: 'found',
  uid: 'u',
  terminating: false,
  finalizers: [],
  ...extra,
});
const absent = { apiVersion: 'g/v1', outcome: 'absent' };
const failed = (doubt) => ({ apiVersion: 'g/v1', outcome: 'failed', doubt, detail: doubt });
const leaving = (...finalizers) => found({ terminating: true, finalizers });
const history = (extra) => ({
  windowOpen: false,
  deletionSeen: false,
  absenceSettled: false,
  crdDeleted: false,
  ...extra,
});

test.each([
  ['found', { reads: [found()] }, 'Alive/Found'],
  ['finalizers alone do not make it leave', { reads: [found({ finalizers: ['orphan'] })] }, 'Alive/Found'],
  ['terminating behind another finalizer', { reads: [leaving('x')] }, 'Alive/Terminating'],
  [
    'through another version',
    { reads: [failed('UnprovenNotFound'), found({ apiVersion: 'g/v2' })] },
    'Alive/VersionUnserved',
  ],
  ['foreground', { reads: [leaving('x', 'foregroundDeletion')] }, 'Leaving/Foreground'],
  ['orphan', { reads: [leaving('orphan')] }, 'Leaving/Orphan'],
  ['both finalizers', { reads: [leaving('foregroundDeletion', 'orphan')] }, 'Leaving/Orphan'],
  ['absent', { reads: [absent], origin: 'local' }, 'Gone/NotFound'],
  ['another UID', { reads: [found({ uid: 'x' })], origin: 'local' }, 'Gone/Replaced'],
  [
    'absent, from an unknown server',
    { reads: [absent], origin: failed('Forbidden') },
    'Unknown/OriginUnknown',
  ],
  ['absent, aggregated', { reads: [absent], origin: 'aggregated' }, 'Unknown/AggregatedNotFound'],
  [
    'another UID, aggregated',
    { reads: [found({ uid: 'x' })], origin: 'aggregated' },
    'Unknown/AggregatedNotFound',
  ],
  [
    'aggregated, seen deleted',
    { reads: [absent], origin: 'aggregated', history: history({ deletionSeen: true }) },
    'Gone/DeletionSeen',
  ],
  [
    'aggregated, settled',
    { reads: [absent], origin: 'aggregated', history: history({ absenceSettled: true }) },
    'Gone/AbsenceSettled',
  ],
  [
    'aggregated, in a window',
    { reads: [absent], origin: 'aggregated', history: history({ deletionSeen: true, windowOpen: true }) },
    'Unknown/AggregatedNotFound',
  ],
  [
    'aggregated, one version silent',
    { reads: [absent, failed('Timeout')], origin: 'aggregated', history: history({ deletionSeen: true }) },
    'Unknown/AggregatedNotFound',
  ],
  [
    'a live read outranks history',
    { reads: [found()], history: history({ deletionSeen: true, crdDeleted: true }) },
    'Alive/Found',
  ],
  ['a kind that is not served', { reads: [failed('KindNotServed')] }, 'Unknown/KindNotServed'],
  [
    'its CRD was deleted',
    { reads: [failed('KindNotServed')], history: history({ crdDeleted: true }) },
    'Gone/CRDDeleted',
  ],
  [
    'its CRD was deleted, but the server fails',
    { reads: [failed('ServerError')], history: history({ crdDeleted: true }) },
    'Unknown/ServerError',
  ],
  ['no evidence', { reads: [], history: history({ crdDeleted: true }) }, 'Unknown/KindNotServed'],
])('%s', (_name, evidence, expected) => {
  const { verdict, reason } = judge({ reference, ...evidence });
  expect(`${verdict}/${reason}`).toBe(expected);
});

test.each([
  ['Alive', 'Terminating', false, false],
  ['Unknown', 'Timeout', false, false],
  ['Leaving', 'Orphan', false, true],
  ['Leaving', 'Foreground', true, true],
  ['Gone', 'NotFound', true, true],
])('%s (%s) permits delete: %s, strip: %s', (verdict, reason, remove, strip) => {
  expect(['delete', 'strip'].map((action) => permits({ verdict, reason }, action))).toEqual([remove, strip]);
});

test('without history, Gone takes a local answer that the owner is absent, and no sign of life', () => {
  const read = fc.constantFrom(
    found(),
    found({ uid: 'x' }),
    absent,
    ...['UnprovenNotFound', 'KindNotServed', 'Unauthorized', 'Timeout'].map(failed),
  );
  const origin = fc.constantFrom('local', 'aggregated', undefined, failed('Forbidden'));
  fc.assert(
    fc.property(fc.array(read, { maxLength: 4 }), origin, (reads, origin) => {
      const proven =
        origin === 'local' &&
        reads.some(({ outcome }) => outcome !== 'failed') &&
        !reads.some(({ uid }) => uid === 'u');
      expect(judge({ reference, reads, origin }).verdict === 'Gone').toBe(proven);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test.each([
  [{ reason: 'NotFound', details: { name: 'n', kind: 'ks', group: 'g' } }, true],
  [{ reason: 'NotFound', details: {} }, false],
  [{ reason: 'NotFound', details: { name: 'other', kind: 'ks', group: 'g' } }, false],
  [{ reason: 'NotFound', details: { name: 'n', kind: 'namespaces' } }, false],
  [{ reason: 'Forbidden', details: { name: 'n', kind: 'ks', group: 'g' } }, false],
  [undefined, false],
])('%j says absent: %s', (status, expected) => {
  expect(saysAbsent(status, { group: 'g', resource: 'ks' }, 'n')).toBe(expected);
});

describe('lookups', () => {
  afterEach(() => vi.useRealTimers());
  const answering = (read) => {
    const gather = vi.fn(async () => ({ reference, reads: [read], origin: 'local' }));
    return { gather, lookups: new Lookups({ gather }) };
  };

  test('concurrent callers share one read, and Alive is not remembered', async () => {
    const { gather, lookups } = answering(found());
    await Promise.all([1, 2, 3].map(() => lookups.verdict(reference, 'ns')));
    await lookups.verdict(reference, 'ns');
    expect(gather).toHaveBeenCalledTimes(2);
  });

  test('Gone is remembered for the whole reference and the namespace only', async () => {
    const { gather, lookups } = answering(absent);
    await lookups.verdict(reference, 'ns');
    await lookups.verdict(reference, 'ns');
    expect(gather).toHaveBeenCalledTimes(1);
    await lookups.verdict(reference, 'other');
    for (const field of ['apiVersion', 'kind', 'name', 'uid'])
      await lookups.verdict({ ...reference, [field]: 'x' }, 'ns');
    expect(gather).toHaveBeenCalledTimes(6);
  });

  test('a lookup that never ends is Unknown', async () => {
    vi.useFakeTimers();
    const verdict = new Lookups({ gather: () => new Promise(() => undefined) }).verdict(reference, 'ns');
    await vi.advanceTimersByTimeAsync(9000);
    expect(await verdict).toMatchObject({ verdict: 'Unknown', reason: 'Timeout' });
  });
});
