import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Ledger } from '../../src/client/ledger.js';

const GONE = { verdict: 'Gone', reason: 'NotFound', message: '' } as const;
const ALIVE = { verdict: 'Alive', reason: 'Found', message: '' } as const;
const UNKNOWN = { verdict: 'Unknown', reason: 'AggregatedNotFound', message: '' } as const;

const change = (type, uid = 'u1', resourceVersion = '1', name = 'a') => ({
  type,
  uid,
  previous: undefined,
  value: { metadata: { name, uid, resourceVersion } },
});

function play(selective, steps) {
  const ledger = new Ledger(selective);
  return steps
    .flatMap((step) =>
      step.verdict ? ledger.suspects().flatMap((object) => ledger.judged(object, step)) : ledger.change(step),
    )
    .map(({ type, object }) => `${type} ${object.metadata.uid}`);
}

describe('after an object was added', () => {
  test.each([
    ['a relist repeats nothing', false, [change('applied')], []],
    ['a new version is modified', false, [change('applied', 'u1', '2')], ['modified u1']],
    ['DELETED needs no lookup', false, [change('deleted')], ['deleted u1']],
    ['missing alone is no deletion', false, [change('missing')], []],
    ['missing and Gone is one deletion', false, [change('missing'), GONE, GONE], ['deleted u1']],
    ['one doubt is told once', false, [change('missing'), UNKNOWN, UNKNOWN], ['unconfirmed u1']],
    ['missing but Alive is no deletion', false, [change('missing'), ALIVE], ['unconfirmed u1']],
    [
      'an object that is back is no suspect',
      false,
      [change('missing'), change('applied'), GONE],
      ['modified u1'],
    ],
    [
      'a replaced object ends before its successor begins',
      false,
      [change('applied', 'u2'), change('missing'), GONE],
      ['deleted u1', 'added u2'],
    ],
    ['with a selector, DELETED and Alive is unmatched', true, [change('deleted'), ALIVE], ['unmatched u1']],
    ['with a selector, DELETED and Gone is deleted', true, [change('deleted'), GONE], ['deleted u1']],
  ])('%s', (_, selective, steps, events) => {
    expect(play(selective, [change('applied'), ...steps])).toEqual(['added u1', ...events]);
  });
});

test('a verdict that arrives after its object is back is dropped', () => {
  const ledger = new Ledger(false);
  ledger.change(change('applied'));
  ledger.change(change('missing'));
  const [suspect] = ledger.suspects();
  ledger.change(change('applied', 'u2'));
  ledger.change(change('missing', 'u2'));
  expect(ledger.judged(suspect, GONE)).toEqual([]);
});

test('a name is added only while free, and changed or ended only by its holder', () => {
  const step = fc.oneof(
    fc.constantFrom(GONE, ALIVE, UNKNOWN),
    fc
      .tuple(fc.constantFrom('applied', 'deleted', 'missing'), fc.constantFrom('u1', 'u2'), fc.nat(2))
      .map(([type, uid, version]) => change(type, uid, String(version))),
  );
  fc.assert(
    fc.property(fc.boolean(), fc.array(step, { maxLength: 30 }), (selective, steps) => {
      let holder;
      for (const [type, uid] of play(selective, steps).map((event) => event.split(' '))) {
        expect(holder).toBe(type === 'added' ? undefined : uid);
        holder = type === 'deleted' || type === 'unmatched' ? undefined : uid;
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});
