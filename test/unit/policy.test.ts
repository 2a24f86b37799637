import { expect, test } from 'vitest';
import { covers, guardsOwner } from '../../src/api/coverage.js';
import { durationMs } from '../../src/api/duration.js';
import { missingOwner, PIN } from '../../src/api/marks.js';
import { pinMode, settleMs } from '../../src/api/policy.js';
import { selects } from '../../src/api/selector.js';
import { ready } from '../../src/controller/conditions.js';

const policy = (spec) => ({ name: 'p', spec });
const owner = (apiVersion, kind = 'Widget') => ({ apiVersion, kind, name: 'n', uid: 'u' });

test.each([
  ['30s', 30_000],
  ['1h30m', 5_400_000],
  ['1.5s', 1500],
  ['250ms', 250],
  ['0s', 0],
])('%s is %i ms', (text, ms) => {
  expect(durationMs(text)).toBe(ms);
});

test.each(['', '30', '-1s', '1d', '1 s', 's'])('%j is no duration', (text) => {
  expect(() => durationMs(text)).toThrow('not a duration');
});

test.each([
  [undefined, owner('example.com/v1'), true],
  [undefined, owner('batch/v1beta1'), true],
  [undefined, owner('apps/v1'), false],
  [[], owner('v1'), false],
  [undefined, PIN, false],
  [[{ group: '' }], owner('v1'), true],
  [[{ group: '' }], missingOwner('seed', true), false],
  [[{ group: 'g', kinds: ['Widget'] }], owner('g/v2', 'widget'), true],
  [[{ group: 'g', kinds: ['Widget'] }], owner('g/v2', 'Gadget'), false],
  [[{ group: 'g', kinds: ['*'] }], owner('g/v2', 'Gadget'), true],
  [[{ group: 'g' }], owner('g.example.com/v1'), false],
])('owners %j guard %j: %s', (owners, reference, expected) => {
  expect(guardsOwner({ owners }, reference)).toBe(expected);
});

test.each([
  ['In', ['a'], [true, false, false]],
  ['NotIn', ['a'], [false, true, true]],
  ['Exists', undefined, [true, true, false]],
  ['DoesNotExist', undefined, [false, false, true]],
])('%s %j', (operator, values, expected) => {
  // A key that every JavaScript object inherits.
  const selector = { matchExpressions: [{ key: 'constructor', operator, values }] };
  expect([{ constructor: 'a' }, { constructor: 'b' }, {}].map((labels) => selects(selector, labels))).toEqual(
    expected,
  );
});

test.each([
  ['in a chosen namespace', { namespace: 'a', namespaceLabels: { team: 'a' } }, true],
  ['in another', { namespace: 'b' }, false],
  ["in the guard's own", { namespace: 'gc-guard', namespaceLabels: { team: 'a' } }, false],
  ['cluster-scoped', {}, true],
  ['a namespace, by its own labels', { resource: 'namespaces' }, false],
  ['a probe', { labels: { 'gcguard.io/tool': 'probe' } }, false],
])('a dependent %s', (_name, candidate, expected) => {
  const chosen = policy({ namespaceSelector: { matchLabels: { team: 'a' } } });
  expect(covers(chosen, { group: '', resource: 'configmaps', name: 'n', ...candidate }, 'gc-guard')).toBe(
    expected,
  );
});

test.each([
  [{}, 28, 'Never'],
  [{}, 27, 'Always'],
  [{ pin: 'Never' }, 18, 'Never'],
  [{ pin: 'Always', mode: 'Audit' }, 18, 'Never'],
])('%j on 1.%i pins %s', (spec, minor, expected) => {
  expect(pinMode(policy(spec), minor)).toBe(expected);
});

test('the longest settle applies', () => {
  expect(
    [[], [{ settle: '1s' }], [{ settle: '1s' }, {}], [{ settle: '1m' }, {}]].map((specs) =>
      settleMs(specs.map(policy)),
    ),
  ).toEqual([30_000, 1000, 30_000, 60_000]);
});

test.each([
  [{}, {}, 'True Protecting'],
  [{ mode: 'Audit' }, {}, 'True Auditing'],
  [{}, { registered: { state: 'pending' } }, undefined],
  [{}, { registered: { state: 'failed', message: 'no' } }, 'False RegistrationFailed'],
  [{}, { minor: 22, pinsPending: '3 pins' }, 'False Pinning'],
  [{}, { minor: 22, registered: { state: 'missing' } }, 'True Protecting'],
  [{ pin: 'Never' }, { minor: 22 }, 'False AdmissionUnsupported'],
  [{}, { prerequisites: { unknown: ['a'], missing: ['b'] } }, 'False MissingPermission'],
])('%j with %j is Ready: %s', (spec, protection, expected) => {
  const fine = {
    off: false,
    minor: 34,
    registered: { state: 'registered' },
    prerequisites: { unknown: [], missing: [] },
    census: { contested: 0 },
  };
  const condition = ready(policy(spec), { ...fine, ...protection });
  expect(condition && `${condition.status} ${condition.reason}`).toBe(expected);
});
