import pMap from 'p-map';
import { describeOwner, readReferences } from '../api/marks.js';
import type { Connection } from '../kube/connection.js';
import { pause } from '../kube/time.js';
import type { Witness } from '../owners/evidence.js';
import { ownerKey } from '../owners/lookups.js';
import { judge } from '../owners/verdict.js';
import { sightOf, type Sight } from './collector.js';
import { diagnose, type Problem } from './diagnose.js';
import type { Claim, Inventory, Marks } from './inventory.js';
import { identify, type Located } from './objects.js';
import { reread } from './reread.js';
import type { Unchecked } from './survey.js';
import type { Deprecation } from './versions.js';

/** How many times the grace period is granted to a GC that keeps collecting. */
const ROUNDS = 12;

export interface Suspect extends Claim {
  deprecation?: Deprecation;
}

export interface Examined {
  suspect: Suspect;
  sight: Sight;
  problem?: Problem;
}

export interface Confirming {
  connection: Connection;
  witness: Witness;
  inventory: Inventory;
  graceMs: number;
  unchecked: Unchecked[];
  progress: (text: string) => void;
}

export interface Confirmed {
  /** By `ownerKey`. */
  examined: Map<string, Examined>;
  dependents: Map<Located, Marks>;
}

async function examine({ witness, inventory, unchecked }: Confirming, suspect: Suspect): Promise<Examined> {
  const { reference } = suspect;
  const evidence = await witness.gather(reference, suspect.namespace);
  const sight = sightOf(evidence);
  const listed = sight === 'found' ? undefined : inventory.objects.get(reference.uid);
  let bearer = listed && identify(listed);
  if (bearer && sightOf(await witness.gather(bearer, bearer.namespace)) !== 'found') bearer = undefined;

  const problem = diagnose({ ...suspect, evidence, bearer });
  if (problem !== 'unchecked') return { suspect, sight, problem };
  const { reason, message } = judge(evidence);
  const what = `references to ${reference.apiVersion} ${reference.kind}`;
  unchecked.push({ what, reason: reason === 'Forbidden' ? 'forbidden' : message });
  return { suspect, sight };
}

/**
 * Lists are taken at different moments, and the GC needs time for the dependents of an owner that has just gone.
 * So a problem counts only if it is there in two lookups, with a period between them in which the GC collected none
 * of the suspects. `others` are read again along with them.
 */
export async function confirm(
  context: Confirming,
  suspects: Suspect[],
  others: Located[],
): Promise<Confirmed> {
  const { connection, graceMs, unchecked, progress } = context;
  const examined = new Map<string, Examined>();
  const lookUp = async (suspect: Suspect): Promise<void> => {
    const key = ownerKey(suspect.reference, suspect.namespace);
    const [before, now] = [examined.get(key)?.problem, await examine(context, suspect)];
    if (before && now.problem && now.problem.type !== before.type) {
      unchecked.push({ what: describeOwner(suspect.reference), reason: 'it changed during the audit' });
      now.problem = undefined;
    }
    examined.set(key, now);
  };
  const casesOf = ([{ namespace }, marks]: [Located, Marks]): Examined[] =>
    readReferences(marks.ownerReferences)
      .real.map((reference) => examined.get(ownerKey(reference, namespace)))
      .filter((entry): entry is Examined => !!entry?.problem);
  const dangles = (entry: [Located, Marks]): boolean =>
    casesOf(entry).some(({ sight }) => sight === 'missing');

  progress(`Looking up suspect owners (${suspects.length})`);
  await pMap(suspects, lookUp, { concurrency: 16 });
  const accused = [...examined.values()].flatMap(({ suspect, problem }) =>
    problem ? suspect.dependents : [],
  );
  let dependents = await reread(connection, [...accused, ...others], unchecked);

  for (let round = 1; dependents.size > 0; round++) {
    progress(`Waiting to read the suspects again (${dependents.size})`);
    const before = [...dependents].filter(dangles).length;
    await pause(graceMs);
    dependents = await reread(connection, dependents.keys(), unchecked);
    const dangling = [...dependents].filter(dangles);
    if (dangling.length === 0 || dangling.length >= before) break;
    if (round < ROUNDS) continue;
    unchecked.push({ what: `${dangling.length} objects`, reason: 'the garbage collector is still at work' });
    for (const [object] of dangling) dependents.delete(object);
    break;
  }

  const standing = new Set([...dependents].flatMap(casesOf).map(({ suspect }) => suspect));
  await pMap(standing, lookUp, { concurrency: 16 });
  return { examined, dependents };
}
