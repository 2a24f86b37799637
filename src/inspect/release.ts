import { LRUCache } from 'lru-cache';
import pMap, { pMapSkip } from 'p-map';
import {
  describeOwner,
  isHeld,
  missingOwner,
  readHoldNote,
  readReferences,
  type MarksChange,
} from '../api/marks.js';
import { sightOf } from '../audit/collector.js';
import { rewrite } from '../audit/objects.js';
import type { Connection } from '../kube/connection.js';
import type { ObjectMeta, OwnerReference } from '../kube/objects.js';
import { groupOf } from '../kube/paths.js';
import type { Witness } from '../owners/evidence.js';
import { ownerKey } from '../owners/lookups.js';
import { judge, permits, type Evidence } from '../owners/verdict.js';
import type { Found } from './resolve.js';

export type Ending = 'delete' | 'keep';

/** The owners whose holds end. It goes by the references' own words, since their API may be gone. */
export interface OwnerFilter {
  group?: string;
  kind?: string;
  name?: string;
}

export interface Lookup {
  reference: OwnerReference;
  evidence: Evidence;
}

export interface Release extends Found {
  /** The references to give up. */
  ended: Lookup[];
  /** `Detach`: the object has other owners, which decide what becomes of it. */
  outcome: 'Delete' | 'Orphan' | 'Detach' | 'Refused';
  refusal?: string;
}

export function matches({ group, kind, name }: OwnerFilter, reference: OwnerReference): boolean {
  return (
    (group === undefined || group === groupOf(reference.apiVersion)) &&
    (kind === undefined || kind.toLowerCase() === reference.kind.toLowerCase()) &&
    (name === undefined || name === reference.name)
  );
}

/** Why a person may not let the GC have a dependent of this owner. */
export function objection({ reference, evidence }: Lookup): string | undefined {
  const verdict = judge(evidence);
  const owner = `${reference.kind} ${reference.name}`;
  if (verdict.verdict === 'Alive') return `${owner} is Alive: delete the owner itself, or use --keep`;
  if (verdict.verdict === 'Leaving' && !permits(verdict, 'delete'))
    return `${owner} is orphaning its dependents`;
  if (sightOf(evidence) === 'hidden') return `${owner} may be Alive: ${verdict.message}`;
  return undefined;
}

/** The references that a hold is about: those that the GC cannot follow, else the one in the note, else all. */
export function heldFor(metadata: ObjectMeta, lookups: Lookup[]): Lookup[] {
  const noted = readHoldNote(metadata)?.owner;
  const lost = lookups.filter(({ evidence }) => !['found', 'hidden'].includes(sightOf(evidence)));
  const named = lookups.filter(({ reference }) => describeOwner(reference) === noted);
  return [lost, named].find((chosen) => chosen.length > 0) ?? lookups;
}

/** While another real owner is left, the pin and the hold stay: only the leader can lift them safely. */
export function changeFor(
  metadata: ObjectMeta,
  ended: readonly OwnerReference[],
  ending: Ending,
): MarksChange {
  const uids = new Set(ended.map(({ uid }) => uid));
  const rest = (metadata.ownerReferences ?? []).filter(({ uid }) => !uids.has(uid));
  const seed = ended[0]?.uid ?? metadata.uid;
  const bait = ending === 'delete' ? [missingOwner(seed, !!metadata.namespace)] : [];
  if (readReferences(rest).real.length === 0) return { references: bait, hold: null };
  return { references: [...rest, ...bait.filter(({ uid }) => !rest.some((other) => other.uid === uid))] };
}

/** Shares one lookup between the dependents of an owner. */
function lookupsFor(
  witness: Witness,
  ttlMs: number,
): (reference: OwnerReference, namespace?: string) => Promise<Lookup> {
  const seen = new LRUCache<string, Promise<Evidence>>({ max: 10_000, ttl: ttlMs });
  return async (reference, namespace) => {
    const key = ownerKey(reference, namespace);
    const evidence = seen.get(key) ?? witness.gather(reference, namespace);
    if (!seen.has(key)) seen.set(key, evidence);
    return { reference, evidence: await evidence };
  };
}

export function planReleases(
  witness: Witness,
  held: Found[],
  ending: Ending,
  filter?: OwnerFilter,
): Promise<Release[]> {
  const lookUp = lookupsFor(witness, 60_000);
  const plan = async ({ object, metadata }: Found): Promise<Release | typeof pMapSkip> => {
    const { real } = readReferences(metadata.ownerReferences);
    const wanted = real.filter((reference) => !filter || matches(filter, reference));
    if (filter && wanted.length === 0) return pMapSkip;
    const lookups = await Promise.all(wanted.map((reference) => lookUp(reference, object.namespace)));
    const ended = filter ? lookups : heldFor(metadata, lookups);
    let refusal = ending === 'delete' ? ended.map(objection).find(Boolean) : undefined;
    if (ending === 'delete' && real.length === 0)
      refusal = 'it has no owner left: use --keep, or delete it yourself';
    const alone = ending === 'delete' ? 'Delete' : 'Orphan';
    const others = real.some(({ uid }) => !ended.some(({ reference }) => reference.uid === uid));
    return { object, metadata, ended, refusal, outcome: refusal ? 'Refused' : others ? 'Detach' : alone };
  };
  return pMap(held, plan, { concurrency: 16 });
}

/** Returns a function that carries one release out, unless the object or its owner has changed since it was shown. */
export function releaser(
  connection: Connection,
  witness: Witness,
  ending: Ending,
): (release: Release) => Promise<void> {
  const lookUp = lookupsFor(witness, 1000);
  const owners = ({ ownerReferences }: ObjectMeta): string =>
    readReferences(ownerReferences)
      .real.map((reference) => ownerKey(reference, undefined))
      .join();
  return ({ object, metadata: shown, ended }) =>
    rewrite(connection, object, async (metadata) => {
      if (!isHeld(metadata, object.resource.group)) throw new Error('it is no longer held');
      if (owners(metadata) !== owners(shown)) throw new Error('its owners have changed');
      const references = ended.map(({ reference }) => reference);
      for (const reference of ending === 'delete' ? references : []) {
        const refusal = objection(await lookUp(reference, object.namespace));
        if (refusal) throw new Error(refusal);
      }
      return changeFor(metadata, references, ending);
    });
}
