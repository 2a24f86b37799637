import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { missingOwner, PIN, TOOL_LABEL, twinOf } from '../../src/api/marks.js';
import { predict, sightOf } from '../../src/audit/collector.js';
import { diagnose } from '../../src/audit/diagnose.js';
import { Inventory } from '../../src/audit/inventory.js';
import { judge, permits } from '../../src/owners/verdict.js';

const reference = { apiVersion: 'example.com/v1', kind: 'Widget', name: 'blue', uid: 'u1' };
const at = (apiVersion) => ({
  found: (uid = 'u1', finalizers?) => ({
    apiVersion,
    outcome: 'found',
    uid,
    terminating: !!finalizers,
    finalizers: finalizers ?? [],
  }),
  absent: { apiVersion, outcome: 'absent' },
  failed: (doubt) => ({ apiVersion, outcome: 'failed', doubt, detail: doubt }),
});
const [own, other] = [at('example.com/v1'), at('example.com/v2')];
const bearer = (change) => ({ bearer: { ...reference, namespace: 'shop', ...change } });

describe('diagnose', () => {
  test.each([
    ['a live owner', [own.found()], {}, undefined],
    ['an owner deleted in the foreground', [own.found('u1', ['foregroundDeletion'])], {}, undefined],
    ['an orphaning owner', [own.found('u1', ['orphan'])], {}, undefined],
    ['an unparsable apiVersion', [at('a/b/c').failed('InvalidReference')], {}, 'InvalidReference'],
    ['an unknown kind', [own.failed('KindNotServed')], {}, 'KindNotServed'],
    ['an absent owner', [own.absent], {}, 'OwnerMissing'],
    [
      'an absent owner at an unserved version',
      [own.failed('UnprovenNotFound'), other.absent],
      {},
      'OwnerMissing',
    ],
    ['another UID under the name', [own.found('u2')], {}, 'OwnerRecreated'],
    ['a failing API', [own.failed('ServerError')], {}, 'OwnerUnavailable'],
    ['a failing conversion webhook', [own.failed('ServerError'), other.found()], {}, 'OwnerUnavailable'],
    ['a namespaced kind', [own.failed('InvalidScope')], { namespace: undefined }, 'NamespacedOwner'],
    [
      'a namespaced bearer',
      [own.absent],
      { namespace: undefined, ...bearer({ kind: 'Pod' }) },
      'NamespacedOwner',
    ],
    ['another namespace', [own.absent], bearer({ namespace: 'bank' }), 'WrongNamespace'],
    [
      'another namespace and name',
      [own.absent],
      bearer({ namespace: 'bank', name: 'red' }),
      'WrongNamespace',
    ],
    ['a last, deprecated version', [own.found()], { deprecation: { warning: 'old' } }, 'VersionDeprecated'],
  ])('%s has no fix', (_, reads, facts, type) => {
    const problem = diagnose({
      reference,
      namespace: 'shop',
      evidence: { reference, reads, origin: 'local' },
      ...facts,
    });
    expect(problem?.type).toBe(type);
    expect(problem?.fix).toBeUndefined();
  });

  test.each([
    [
      'an unserved version',
      [own.failed('UnprovenNotFound'), other.found()],
      {},
      'VersionUnserved',
      { apiVersion: 'example.com/v2' },
    ],
    [
      'a deprecated version',
      [own.found()],
      { deprecation: { warning: 'old', successor: 'example.com/v2' } },
      'VersionDeprecated',
      { apiVersion: 'example.com/v2' },
    ],
    [
      'a kind that moved',
      [own.failed('KindNotServed')],
      bearer({ apiVersion: 'new.io/v1' }),
      'VersionUnserved',
      { apiVersion: 'new.io/v1' },
    ],
    ['a wrong name', [own.absent], bearer({ name: 'red' }), 'WrongName', { name: 'red' }],
    ["a sibling's name", [own.found('u2')], bearer({ name: 'red' }), 'WrongName', { name: 'red' }],
    ['a wrong kind', [own.absent], bearer({ kind: 'Gadget' }), 'WrongKind', { kind: 'Gadget' }],
    [
      'a wrong group',
      [own.absent],
      bearer({ apiVersion: 'new.io/v1' }),
      'WrongKind',
      { apiVersion: 'new.io/v1' },
    ],
    [
      'a cluster-scoped bearer',
      [own.absent],
      bearer({ kind: 'Gadget', namespace: undefined }),
      'WrongKind',
      { kind: 'Gadget' },
    ],
  ])('%s is fixed from the UID', (_, reads, facts, type, change) => {
    const problem = diagnose({
      reference,
      namespace: 'shop',
      evidence: { reference, reads, origin: 'local' },
      ...facts,
    });
    expect(problem).toMatchObject({ type, fix: { ...reference, ...change } });
  });

  test.each(['Forbidden', 'Unauthorized', 'Throttled', 'Expired', 'Unreachable'])(
    '%s is neither clean nor a finding',
    (doubt) => {
      expect(diagnose({ reference, evidence: { reference, reads: [own.failed(doubt)] } })).toBe('unchecked');
    },
  );
});

describe('the model of the garbage collector', () => {
  test.each([
    [[], 34, 'Keep'],
    [['found'], 34, 'Keep'],
    [['missing'], 34, 'Delete'],
    [['foreground'], 34, 'Delete'],
    [['orphan'], 34, 'Strip'],
    [['found', 'missing'], 34, 'Strip'],
    [['unserved'], 34, 'DeleteOrLeak'],
    [['found', 'unserved'], 34, 'StripOrLeak'],
    [['missing', 'unmappable'], 34, 'Leak'],
    [['missing', 'failing'], 34, 'Wait'],
    [['missing', 'hidden'], 34, 'Unknown'],
    [['wrong-scope'], 20, 'Leak'],
    [['wrong-scope'], 19, 'Delete'],
  ])('%j on 1.%i: %s', (sights, minor, action) => {
    expect(predict(sights, false, minor).action).toBe(action);
  });

  test('it believes a 404 that no verdict would', () => {
    const evidence = { reference, reads: [own.absent], origin: 'aggregated' };
    expect(sightOf(evidence)).toBe('missing');
    expect(permits(judge(evidence), 'delete')).toBe(false);
  });

  test('a pin or a live owner rules deletion out, in any order of owners', () => {
    const sight = fc.constantFrom(
      'found',
      'foreground',
      'orphan',
      'missing',
      'unserved',
      'unmappable',
      'wrong-scope',
      'failing',
      'hidden',
    );
    fc.assert(
      fc.property(fc.array(sight), fc.integer({ min: 18, max: 40 }), (sights, minor) => {
        expect(predict(sights, true, minor).action).not.toMatch(/Delete/);
        expect(predict([...sights, 'found'], false, minor).action).not.toMatch(/Delete/);
        expect(predict(sights.toReversed(), false, minor)).toEqual(predict(sights, false, minor));
      }),
      { seed: 7 },
    );
  });
});

describe('the inventory', () => {
  const widgets = {
    group: 'example.com',
    version: 'v2',
    resource: 'widgets',
    kind: 'Widget',
    namespaced: true,
  };
  const gadgets = { ...widgets, version: 'v1', resource: 'gadgets', kind: 'Gadget' };
  const inventoryOf = (...dependents) => {
    const inventory = new Inventory([widgets, { ...widgets, version: 'v1' }, gadgets]);
    inventory.add(widgets, { namespace: 'shop', name: 'blue', uid: 'u1' }, true);
    dependents.forEach((metadata, index) =>
      inventory.add(gadgets, { namespace: 'shop', name: 'd', uid: `d${index}`, ...metadata }, true),
    );
    return inventory;
  };

  test.each([
    [{}, 'shop', true],
    [{ kind: 'widget' }, 'shop', true],
    [{ apiVersion: 'example.com/v2' }, 'shop', true],
    [{ kind: 'WIDGET' }, 'shop', false],
    [{ kind: 'Gadget' }, 'shop', false],
    [{ apiVersion: 'example.com/v3' }, 'shop', false],
    [{ name: 'red' }, 'shop', false],
    [{ uid: 'u2' }, 'shop', false],
    [{}, 'bank', false],
    [{}, undefined, false],
  ])('a reference with %j from namespace %s is borne out: %s', (change, namespace, expected) => {
    expect(inventoryOf().bearsOut({ reference: { ...reference, ...change }, namespace })).toBe(expected);
  });

  test("counts an object once, and leaves out terminating objects and the guard's own marks", () => {
    const inventory = inventoryOf(
      { ownerReferences: [reference, twinOf(reference), PIN, missingOwner('seed', true)] },
      { ownerReferences: [reference], uid: 'd0' },
      { ownerReferences: [reference], deletionTimestamp: '2030-01-01T00:00:00Z' },
      { ownerReferences: [reference], labels: { [TOOL_LABEL]: 'probe' } },
    );
    expect([...inventory.claims.values()]).toMatchObject([{ reference, dependents: [{ uid: 'd0' }] }]);
    expect(inventory.references).toBe(1);
    expect(inventory.pinned).toHaveLength(1);
  });
});
