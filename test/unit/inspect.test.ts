import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { HOLD_ANNOTATION, isMissingOwner, missingOwner, PIN, twinOf } from '../../src/api/marks.js';
import { leadingFlagsLast } from '../../src/cli/cluster.js';
import { age, printable, table } from '../../src/cli/text.js';
import { protectionOf } from '../../src/inspect/protection.js';
import { changeFor, heldFor, objection } from '../../src/inspect/release.js';
import { matchType, parseTarget } from '../../src/inspect/resolve.js';
import { guardResponse } from '../../src/inspect/why.js';
import { specOf } from '../../src/inspect/windows.js';

const NOW = Date.parse('2030-01-01T12:00:00Z');
const policy = (spec = {}, ready = {}) => ({
  metadata: { name: 'default', generation: 2 },
  spec,
  status: { conditions: [{ type: 'Ready', status: 'True', observedGeneration: 2, ...ready }] },
});
const installed = {
  namespace: 'ops',
  leader: 'a',
  off: false,
  webhooks: ['collector.1.gcguard.io'],
  policies: [policy()],
};

describe('protection', () => {
  test.each([
    [{}, 34, true, /^by admission$/],
    [{ policies: [policy({ pin: 'Always' })] }, 34, true, /admission and standing pins/],
    [{ webhooks: [] }, 22, true, /^by standing pins$/],
    [{ webhooks: [], policies: [policy({ pin: 'Never' })] }, 22, false, /no policy pins/],
    [
      { leader: undefined },
      34,
      false,
      /no replica is renewing the Lease in namespace ops; guarded cleanup waits/,
    ],
    [{ off: true }, 34, false, /switched off/],
    [{ webhooks: undefined }, 34, false, /was deleted/],
    [{ webhooks: ['canary.gcguard.io'] }, 34, false, /no webhook for the garbage collector/],
    [{ policies: [] }, 34, false, /no GuardPolicy/],
    [{ policies: [policy({ mode: 'Audit' })] }, 34, false, /Audit mode/],
    [{ policies: [policy({}, { observedGeneration: 1 })] }, 34, false, /not yet seen the latest change/],
    [
      { policies: [policy({}, { status: 'False', message: 'add a rule' })] },
      34,
      false,
      /not ready: add a rule/,
    ],
  ])('%j on 1.%i is in force: %s', (change, minor, inForce, message) => {
    expect(protectionOf({ ...installed, ...change }, minor)).toMatchObject({
      inForce,
      message: expect.stringMatching(message),
    });
  });

  test("a dead guard's conditions are not shown as true", () => {
    const [state] = protectionOf({ ...installed, leader: undefined }, 34).policies;
    expect(state.conditions).toMatchObject([{ type: 'Ready', status: 'Unknown', reason: 'Stale' }]);
  });
});

const owner = (name) => ({ apiVersion: 'example.com/v1', kind: 'Widget', name, uid: `uid-${name}` });
const [a, b] = [owner('a'), owner('b')];
const lookup = (reference, read, origin = 'local') => ({
  reference,
  evidence: {
    reference,
    origin,
    reads: [{ apiVersion: reference.apiVersion, uid: reference.uid, detail: 'no', ...read }],
  },
});
const found = (finalizer?) => ({ outcome: 'found', terminating: !!finalizer, finalizers: [finalizer] });

describe('why', () => {
  const lost = (verdict, mode = 'Enforce') => ({
    reference: a,
    verdict,
    evidence: lookup(a, { outcome: 'absent' }).evidence.reads,
    policies: mode ? [{ mode }] : [],
  });
  test.each([
    [{}, { owners: [lost('Gone')] }, /^allows/],
    [{}, { owners: [lost('Unknown')] }, /^refuses that/],
    [{}, { owners: [lost('Unknown', 'Audit')] }, /only reports/],
    [{}, { owners: [lost('Unknown', null)] }, /does not guard/],
    [{ webhooks: [] }, { owners: [lost('Unknown')] }, /does not protect/],
    [{ leader: undefined }, { owners: [lost('Gone')] }, /apiserver refuses/],
    [{ leader: undefined }, { owners: [lost('Gone')], pinned: true }, /pin stays/],
  ])('case %#', (change, state, expected) => {
    expect(guardResponse({ ...installed, ...change }, { collector: { action: 'Delete' }, ...state })).toMatch(
      expected,
    );
  });
});

describe('release', () => {
  test.each([
    [found(), /is Alive/],
    [found('example.com/wait'), /is Alive/],
    [found('orphan'), /orphaning/],
    [{ outcome: 'failed', doubt: 'Forbidden' }, /may be Alive/],
    [found('foregroundDeletion'), /^$/],
    [{ outcome: 'absent' }, /^$/],
    [{ outcome: 'failed', doubt: 'ServerError' }, /^$/],
  ])('--delete after the read %j meets the objection %s', (read, expected) => {
    expect(objection(lookup(a, read, 'aggregated')) ?? '').toMatch(expected);
  });

  test('a hold is about the owners that cannot be found, or else the one that its note names', () => {
    const note = JSON.stringify({ owner: 'example.com/v1/Widget/a', verdict: '', reason: '', since: '' });
    const chosen = (metadata, read) =>
      heldFor(metadata, [lookup(a, found()), lookup(b, read)]).map(({ reference }) => reference);
    expect(chosen({ annotations: { [HOLD_ANNOTATION]: note } }, { outcome: 'absent' })).toEqual([b]);
    expect(chosen({ annotations: { [HOLD_ANNOTATION]: note } }, found())).toEqual([a]);
    expect(chosen({}, found())).toEqual([a, b]);
  });

  const change = (ownerReferences, ending, namespace = 'shop') =>
    changeFor({ namespace, ownerReferences }, [a], ending);

  test('the last owner takes the pin and the hold with it', () => {
    expect(change([a, twinOf(a), PIN, missingOwner('x', true)], 'keep')).toEqual({
      references: [],
      hold: null,
    });
    expect(change([a, PIN], 'delete')).toEqual({ references: [missingOwner(a.uid, true)], hold: null });
    expect(change([a, PIN], 'delete', '').references).toMatchObject([{ kind: 'Namespace' }]);
  });

  test('with another owner left, the pin and the hold stay, and --keep never invites the collector', () => {
    fc.assert(
      fc.property(
        fc.shuffledSubarray([a, b, PIN], { minLength: 3 }),
        fc.constantFrom('keep', 'delete'),
        (references, ending) => {
          const result = change(references, ending);
          expect(result.hold).toBeUndefined();
          expect(result.references.filter((each) => !isMissingOwner(each))).toEqual(
            references.filter((each) => each !== a),
          );
          expect(result.references.some(isMissingOwner)).toBe(ending === 'delete');
        },
      ),
      { seed: 7 },
    );
  });
});

describe('arguments', () => {
  const resource = (group, version, kind, plural, shortNames = []) => ({
    group,
    version,
    kind,
    resource: plural,
    singular: kind.toLowerCase(),
    shortNames,
  });
  const resources = [
    resource('apps', 'v1', 'Deployment', 'deployments', ['deploy', 'widget']),
    resource('example.com', 'v2', 'Widget', 'widgets'),
    resource('example.com', 'v1', 'Widget', 'widgets'),
    resource('other.io', 'v1', 'Widget', 'widgets'),
  ];
  test.each([
    ['deploy', 0],
    ['Deployment', 0],
    ['deploy.apps', 0],
    ['widget', 1],
    ['widgets.v1.example.com', 2],
    ['Widget.other.io', 3],
    ['widgets.nowhere.io', -1],
  ])('the type %s', (type, index) => {
    expect(matchType(resources, type)).toBe(resources[index]);
  });

  test('an object is KIND/NAME or KIND NAME, and nothing else', () => {
    expect(parseTarget(['cm/a.b'])).toEqual({ type: 'cm', name: 'a.b' });
    expect(parseTarget(['cm', 'a.b'])).toEqual({ type: 'cm', name: 'a.b' });
    for (const words of [['cm'], ['cm/'], ['/a'], ['cm/a', 'cm/b'], ['cm', 'a', 'b']]) {
      expect(() => parseTarget(words)).toThrow(/KIND\/NAME/);
    }
  });

  test("connection flags may come before the command's name", () => {
    expect(leadingFlagsLast(['--context', 'a', '-n=b', 'window', 'list', '-o', 'json']).join(' ')).toBe(
      'window list -o json --context a -n=b',
    );
    expect(leadingFlagsLast(['--help'])).toEqual(['--help']);
  });

  test.each([
    [{ start: '10m' }, { start: '2030-01-01T12:10:00Z' }],
    [
      { start: '2030-01-02T01:00:00+02:00', duration: '1h' },
      { start: '2030-01-01T23:00:00Z', duration: '1h' },
    ],
    [{ groups: ['core', 'example.com'] }, { groups: ['', 'example.com'] }],
  ])('the window %j', (declaration, spec) => {
    expect(specOf(declaration, NOW)).toEqual(spec);
  });

  test.each([
    [{ start: '2030-01-02T01:00:00' }, /with its zone/],
    [{ start: '2030-02-30T01:00:00Z' }, /with its zone/],
    [{ start: '01/02/2030' }, /with its zone/],
    [{ start: '2029-01-01T00:00:00Z', duration: '1h' }, /over already/],
    [{ duration: '30' }, /not a duration/],
    [{ groups: ['example.com/v1'] }, /without a version/],
    [{ reason: 'x'.repeat(1025) }, /1024/],
  ])('the bad window %#', (declaration, message) => {
    expect(() => specOf(declaration, NOW)).toThrow(message);
  });
});

describe('text', () => {
  test('no text can drive the terminal, and JSON still reads back the same', () => {
    const unit = fc.constantFrom(
      'a',
      'é',
      '😀',
      '\\',
      '"',
      '\x1b',
      '\n',
      '\r',
      '\x7f',
      '\x9b',
      '\u202e',
      '\u2028',
    );
    fc.assert(
      fc.property(fc.string({ unit }), (text) => {
        expect(printable(text)).toMatch(/^[ -~é😀]*$/u);
        expect(JSON.parse(printable(JSON.stringify(text)))).toBe(text);
      }),
      { seed: 7 },
    );
  });

  test('colour and escapes do not shift columns', () => {
    const paint = (cell) => (cell === 'x' ? '<x>' : cell);
    expect(
      table(
        [
          ['NAME', 'N'],
          ['x', 0],
          ['\n', undefined],
        ],
        paint,
      ),
    ).toEqual(['NAME     N', '<x>        0', '\\u000a   -']);
  });

  test.each([
    [-5, '0s'],
    [0, '0s'],
    [45, '45s'],
    [200, '3m20s'],
    [3601, '1h'],
    [187_200, '2d4h'],
  ])('%i seconds ago is %s', (seconds, expected) => {
    expect(age(new Date(NOW - seconds * 1000).toISOString(), NOW)).toBe(expected);
  });
});
