import { beforeAll, expect, test } from 'vitest';
import { issueAuthority, issueLeaf } from '../../src/controller/issue.js';
import { due } from '../../src/controller/renewal.js';

const DAY = 86_400_000;
const lifetimeMs = 90 * DAY;
let fresh, rotating, foreignKey;

beforeAll(async () => {
  const [old, next] = [await issueAuthority(4 * lifetimeMs), await issueAuthority(4 * lifetimeMs)];
  const leaf = await issueLeaf(old, 'gc-guard.ns.svc', lifetimeMs);
  fresh = { 'ca.crt': old.cert, 'ca.key': old.key, 'tls.crt': leaf.cert, 'tls.key': leaf.key };
  rotating = { ...fresh, 'ca.crt': next.cert + old.cert, 'ca.key': next.key };
  foreignKey = next.key;
});

test.each([
  ['an empty Secret', () => ({}), {}, 'authority'],
  [
    'a damaged authority',
    () => ({ ...fresh, 'ca.crt': fresh['ca.crt'].replace(/\n.{8}/, '\n') }),
    {},
    'authority',
  ],
  ['a fresh set', () => fresh, {}, undefined],
  [
    'one saved with CRLF',
    () => Object.fromEntries(Object.entries(fresh).map(([key, pem]) => [key, pem.replaceAll('\n', '\r\n')])),
    {},
    undefined,
  ],
  ['a key of another certificate', () => ({ ...fresh, 'tls.key': foreignKey }), {}, 'leaf'],
  ['another host', () => fresh, { host: '127.0.0.1' }, 'leaf'],
  ['before two thirds of its life', () => fresh, { days: 59 }, undefined],
  ['after two thirds', () => fresh, { days: 61 }, 'leaf'],
  ['an ageing authority', () => fresh, { days: 226 }, 'authority'],
  ['a new authority that is not known yet', () => rotating, { days: 61 }, undefined],
  ['a new authority that is known', () => rotating, { bundleKnown: true }, 'leaf'],
  ['a new authority, and the leaf has expired', () => rotating, { days: 91 }, 'leaf'],
])('%s', (_name, material, { days = 0, ...circumstances }, expected) => {
  expect(
    due(material(), {
      host: 'gc-guard.ns.svc',
      lifetimeMs,
      bundleKnown: false,
      now: Date.now() + days * DAY,
      ...circumstances,
    }),
  ).toBe(expected);
});
