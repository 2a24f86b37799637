import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isCollector } from '../../src/admission/collector.js';
import { BadRequest, parseReview } from '../../src/admission/review.js';
import { parseRoute, routePath } from '../../src/admission/routes.js';
import { added, parseTally, recent, total } from '../../src/admission/tally.js';
import { GC_USER, SHARED_USER } from '../../src/api/names.js';

const deletion = { operation: 'DELETE', uidPrecondition: true, propagation: 'Background', expiredJob: false };

test.each([
  [GC_USER, { ...deletion, uidPrecondition: false }, true],
  ['admin', deletion, false],
  [SHARED_USER, deletion, true],
  [SHARED_USER, { operation: 'UPDATE' }, true],
  [SHARED_USER, { ...deletion, uidPrecondition: false }, false],
  [SHARED_USER, { ...deletion, propagation: undefined }, false],
  [SHARED_USER, { ...deletion, propagation: 'Foreground' }, true],
  [SHARED_USER, { ...deletion, expiredJob: true }, true],
  [SHARED_USER, { ...deletion, expiredJob: true, propagation: 'Foreground' }, false],
])('%s with %j is the collector: %s', (user, change, expected) => {
  expect(isCollector({ user, change })).toBe(expected);
});

test('only the registered path routes', () => {
  const token = 'ab'.repeat(20);
  const route = { webhook: 'collector', policy: 'my.policy' };
  const path = routePath(route, token);
  for (const url of [path, `${path}?timeout=10s`, `/prefix${path}`])
    expect(parseRoute(url, token)).toEqual(route);
  for (const url of [
    '/',
    `${path}0`,
    path.slice(0, -1),
    routePath(route, 'cd'.repeat(20)),
    path.replace('collector', 'other'),
  ]) {
    expect(parseRoute(url, token)).toBeUndefined();
  }
  expect(parseRoute(path, undefined)).toBeUndefined();
});

test('any other JSON is a bad request', () => {
  fc.assert(
    fc.property(fc.jsonValue(), (request) => {
      expect(() =>
        parseReview(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request })),
      ).toThrow(BadRequest);
    }),
    { seed: 1 },
  );
});

test('a tally counts all of the period, and at most a twentieth more', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(400), { minLength: 1, maxLength: 200 }), (gaps) => {
      let [tally, now] = [[], 0];
      const times = gaps.map((gap) => {
        tally = parseTally(JSON.stringify(added(tally, 1, 1000, (now += gap))));
        return now;
      });
      const within = (ms) => times.filter((time) => time > now - ms).length;
      expect(total(recent(tally, 1000, now))).toBeGreaterThanOrEqual(within(1000));
      expect(total(recent(tally, 1000, now))).toBeLessThanOrEqual(within(1050));
      expect(tally.length).toBeLessThanOrEqual(22);
    }),
    { seed: 1 },
  );
});
