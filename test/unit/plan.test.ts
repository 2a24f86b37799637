import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isMissingOwner, isPin, marksPatch, PIN, readReferences, twinOf } from '../../src/api/marks.js';
import { plan } from '../../src/recovery/plan.js';
import { Uids } from '../../src/recovery/uids.js';

const [a, b] = ['a', 'b'].map((name) => ({
  apiVersion: 'g/v1',
  kind: 'K',
  name,
  uid: name,
  blockOwnerDeletion: true,
}));
const why = { owner: a, verdict: 'Unknown', reason: 'Timeout', message: '' };
const STANDINGS = {
  pending: { state: 'pending' },
  orphaning: { state: 'orphaning' },
  foreground: { state: 'foreground' },
  gone: { state: 'gone' },
  blocked: { state: 'blocked', why, lasting: false },
  stuck: { state: 'blocked', why, lasting: true },
  unproven: { state: 'alive', collector: 'unproven' },
  clean: { state: 'alive', collector: 'clean' },
  poisoned: { state: 'alive', collector: 'poisoned', why },
};

function step({
  references,
  owners = {},
  held = false,
  terminating = false,
  namespace = 'ns',
  wantPin = false,
  twin,
  noted,
}) {
  const dependent = { namespace: namespace ?? undefined, references, held, terminating };
  return plan({ dependent, wantPin, twin, noted, standing: ({ name }) => STANDINGS[owners[name]] });
}

const show = (result) =>
  result &&
  `${result.action}: ${result.references.map((each) => (isPin(each) ? 'pin' : isMissingOwner(each) ? each.kind : each.name + (each.controller === false ? "'" : ''))).join(' ')}`.trim();

const hold = { references: [PIN, a], held: true };
const standing = { references: [a, PIN], wantPin: true };

test.each([
  ['nothing to do', { references: [a] }, undefined],
  ['a standing pin goes last', { references: [a], wantPin: true }, 'pin: a pin'],
  ['a standing pin rests', { ...standing, owners: { a: 'clean' } }, undefined],
  ['a standing pin rests while its owner is Unknown', { ...standing, owners: { a: 'stuck' } }, undefined],
  ['a poisoned standing pin becomes a hold', { ...standing, owners: { a: 'poisoned' } }, "hold: pin a a'"],
  ['an unwanted pin waits for the probe', { references: [a, PIN], owners: { a: 'unproven' } }, undefined],
  [
    'an unwanted pin that is stuck becomes a hold',
    { references: [a, PIN], owners: { a: 'stuck' } },
    'hold: pin a',
  ],
  ['a hold waits for the verdict', { ...hold, owners: { a: 'pending' } }, undefined],
  ['a hold never times out', { ...hold, owners: { a: 'stuck' }, noted: 'Timeout' }, undefined],
  ['a new obstacle is noted', { ...hold, owners: { a: 'stuck' }, noted: 'Other' }, 'note: pin a'],
  ['alive: twin at once', { ...hold, owners: { a: 'unproven' } }, "twin: pin a a'"],
  [
    'a twin is brief',
    { ...hold, references: [PIN, a, twinOf(a)], twin: 'early', owners: { a: 'poisoned' } },
    'untwin: pin a',
  ],
  ['poisoned: wait for the flush', { ...hold, twin: 'early', owners: { a: 'poisoned' } }, undefined],
  ['clean: twin again', { ...hold, twin: 'early', owners: { a: 'clean' } }, "twin: pin a a'"],
  [
    'then lift',
    { ...hold, references: [PIN, a, twinOf(a)], twin: 'final', owners: { a: 'clean' } },
    'lift: a',
  ],
  [
    'or leave the standing pin',
    { ...hold, wantPin: true, twin: 'final', owners: { a: 'clean' } },
    'lift: a pin',
  ],
  [
    'a hold that lost its pin gets it back',
    { references: [a], held: true, owners: { a: 'blocked' } },
    'pin: pin a',
  ],
  ['gone: swap', { ...hold, owners: { a: 'gone' } }, 'swap: ConfigMap'],
  ['gone, cluster-scoped: swap', { ...hold, namespace: null, owners: { a: 'gone' } }, 'swap: Namespace'],
  ['foreground keeps the reference', { ...standing, owners: { a: 'foreground' } }, 'swap: a ConfigMap'],
  ['orphan', { ...standing, owners: { a: 'orphaning' } }, 'lift:'],
  ['already orphaned: no dangling reference', { ...hold, references: [PIN] }, 'lift:'],
  [
    'one of two is gone',
    { ...hold, references: [PIN, a, b], owners: { a: 'gone', b: 'blocked' } },
    'strip: pin b',
  ],
  [
    'orphaned and gone: kept',
    { ...hold, references: [PIN, a, b], owners: { a: 'gone', b: 'orphaning' } },
    'lift:',
  ],
  ['terminating', { ...hold, terminating: true }, 'lift: a'],
])('%s', (_name, situation, expected) => {
  expect(show(step(situation))).toBe(expected);
});

test('no step drops a staying owner, unpins before a clean probe, or hands over an object with a staying owner', () => {
  const state = fc.constantFrom(...Object.keys(STANDINGS));
  const situation = fc.record({
    references: fc.constantFrom([PIN, a], [a, b, PIN], [PIN, a, b, twinOf(a)], [PIN, a, b]),
    owners: fc.record({ a: state, b: state }),
    held: fc.boolean(),
    wantPin: fc.boolean(),
    twin: fc.constantFrom(undefined, 'early', 'final'),
  });
  fc.assert(
    fc.property(situation, (given) => {
      const result = step(given);
      if (!result) return;
      const { real } = readReferences(given.references);
      const staying = real.filter(
        ({ name }) => !['gone', 'foreground', 'orphaning'].includes(given.owners[name]),
      );
      expect(result.references).toEqual(expect.arrayContaining(staying));
      if (result.references.some(isMissingOwner))
        expect(
          real
            .map(({ name }) => given.owners[name])
            .filter((each) => each !== 'gone' && each !== 'foreground'),
        ).toEqual([]);
      if (staying.length > 0 && !result.references.some(isPin)) {
        expect([given.twin, ...real.map(({ name }) => given.owners[name])]).toEqual([
          'final',
          ...real.map(() => 'clean'),
        ]);
      }
    }),
    { seed: 1, numRuns: 3000 },
  );
});

test("the user's own references are read back whole from beside a pin and twins", () => {
  const flag = fc.constantFrom(undefined, true, false);
  const reference = fc
    .record({ uid: fc.uuid(), controller: flag, blockOwnerDeletion: flag })
    .map((fields) => ({ ...a, ...fields }));
  fc.assert(
    fc.property(fc.uniqueArray(reference, { minLength: 1, selector: ({ uid }) => uid }), (real) => {
      expect(readReferences([PIN, ...real, ...real.map(twinOf)])).toEqual({
        real,
        pinned: true,
        twinned: true,
        swapped: false,
      });
      for (const each of real) expect(twinOf(each)).not.toEqual(each);
    }),
    { seed: 1 },
  );
  const twice = [a, { ...a, apiVersion: 'g/v2' }];
  expect(readReferences([PIN, ...twice]).real).toEqual(twice);
});

test('the stored form of a pin and a hold', () => {
  const note = { owner: 'g/v1/K/a', verdict: 'Alive', reason: 'Found', since: '2027-01-01T00:00:00Z' };
  expect(
    marksPatch(
      { group: '', resource: 'secrets' },
      { uid: 'u', resourceVersion: '7' },
      { references: [PIN], hold: note },
    ),
  ).toEqual({
    metadata: {
      uid: 'u',
      resourceVersion: '7',
      ownerReferences: [
        {
          apiVersion: 'pin.gcguard.io/v1',
          kind: 'Pin',
          name: 'gc-guard',
          uid: '67632d67-7561-4264-8070-696e00000001',
        },
      ],
      labels: { 'gcguard.io/held': 'true' },
      annotations: {
        'gcguard.io/hold':
          '{"owner":"g/v1/K/a","verdict":"Alive","reason":"Found","since":"2027-01-01T00:00:00Z"}',
      },
    },
  });
});

test("an owner's dependents behave as a set", () => {
  const change = fc.tuple(fc.constantFrom('add', 'delete'), fc.constantFrom('a', 'b', 'c'));
  fc.assert(
    fc.property(fc.array(change), (changes) => {
      const [uids, model] = [new Uids(), new Set()];
      for (const [method, uid] of changes) for (const each of [uids, model]) each[method](uid);
      expect([new Set(uids.values()), uids.empty]).toEqual([model, model.size === 0]);
    }),
    { seed: 1 },
  );
});
