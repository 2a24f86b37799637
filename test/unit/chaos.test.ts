import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { FAULTS } from '../chaos/faults.js';
import { check } from '../chaos/model.js';
import { KINDS, makePlan } from '../chaos/plan.js';

describe('the model', () => {
  const node = (name: string, ...owners: string[]) => ({ name, owners: owners.map((name) => ({ name })) });
  const nodes = [node('a'), node('b'), node('x', 'a', 'b'), node('y', 'x')];

  /** `cluster` lists the objects that exist as `name:owner,owner`; a `!` marks a terminating one. */
  function findings(deleted: object, cluster: string, excuse?: string) {
    const objects = cluster.split(' ').map((entry) => {
      const [, name, terminating, owners] = /^(\w*)(!?):?(.*)$/.exec(entry)!;
      const ownerReferences = owners ? owners.split(',').map((name) => ({ kind: 'Kind', name })) : [];
      return [name, { name, ownerReferences, deletionTimestamp: terminating }] as const;
    });
    const excuses = { overlooked: () => excuse === 'overlooked', forgot: () => excuse === 'forgot' };
    const result = check({ nodes, deleted: new Map(Object.entries(deleted)) }, new Map(objects), excuses);
    return Object.entries(result).flatMap(([kind, all]) => all.map((each) => `${kind} ${each[0]}`));
  }

  const cascade = { a: 'Background', b: 'Foreground' };
  const orphan = { a: 'Orphan', b: 'Orphan' };
  const mixed = { a: 'Orphan', b: 'Background' };

  test.each([
    ['nothing happened', {}, 'a b x:a,b y:x', []],
    ['a dependent of living owners is missing', {}, 'a b y:x', ['lost x', 'leaked y']],
    ['a dependent of living owners is terminating', {}, 'a b x!:a,b y:x', ['lost x', 'leaked y']],
    ['a reference to a living owner is missing', {}, 'a b x:a y:x', ['lost x']],
    ['one of two owners went', { a: 'Background' }, 'b x:b y:x', []],
    ['a reference to a dead owner stays', { a: 'Background' }, 'b x:a,b y:x', ['leaked x']],
    ['a cascade is complete', cascade, '', []],
    ['a cascade stopped halfway', cascade, 'y:x', ['leaked y']],
    ['a cascade orphaned', cascade, 'x y:x', ['leaked x']],
    ['an owner hangs', cascade, 'b!', ['leaked b']],
    ['orphans stay', orphan, 'x y:x', []],
    ['orphans went', orphan, '', ['lost x', 'lost y']],
    ['mixed deletions kept it', mixed, 'x y:x', []],
    ['mixed deletions took it', mixed, '', []],
    ['mixed deletions kept it, but not its dependent', mixed, 'x', ['lost y']],
    ['a pin is left', {}, 'a b x:a,b,pin y:x', ['marked x']],
    ['a twin is left', {}, 'a b x:a,b y:x,x', ['marked y']],
  ])('%s', (_name, deleted, cluster, expected) => {
    expect(findings(deleted, cluster)).toEqual(expected);
  });

  test('an excuse covers only its own case', () => {
    expect(findings(orphan, '', 'overlooked')).toEqual(['overlooked x']);
    expect(findings(cascade, 'y:x', 'forgot')).toEqual(['forgotten y']);
    expect(findings(cascade, 'y:x,pin', 'forgot')).toEqual(['leaked y', 'marked y']);
    for (const excuse of ['overlooked', 'forgot']) {
      expect(findings({}, 'a b x:a,b', excuse)).toEqual(['lost y']);
    }
  });
});

describe('a plan', () => {
  test('follows from its seed alone', () => {
    expect(makePlan(7, 30)).toEqual(makePlan(7, 30));
    expect(makePlan(7, 30).steps).not.toEqual(makePlan(8, 30).steps);
  });

  test('of 100 faults has every fault and every way to delete', () => {
    const { steps } = makePlan(1, 100);
    expect(new Set(steps.flatMap((step) => step.fault ?? []))).toEqual(new Set(Object.keys(FAULTS)));
    expect(new Set(steps.flatMap((step) => step.propagation ?? [])).size).toBe(3);
  });

  test('relies only on objects that exist, and gives no cluster-scoped object a namespaced owner', () => {
    const property = fc.property(fc.nat(), (seed) => {
      const { steps, finale } = makePlan(seed, 30);
      const existing = new Map();
      for (const step of [...steps, ...finale]) {
        if ('delete' in step) expect(existing.delete(step.delete)).toBe(true);
        if (!('create' in step)) continue;
        const { name, kind, owners } = step.create;
        const { namespaced } = KINDS[kind];
        for (const owner of owners) expect([false, namespaced]).toContain(existing.get(owner.name));
        existing.set(name, namespaced);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 20 });
  });
});
