import pMap from 'p-map';
import { isHeld, readHoldNote, readReferences, type HoldNote } from '../api/marks.js';
import { enforces } from '../api/policy.js';
import { predict, sightOf, type Prediction } from '../audit/collector.js';
import { coverageOf, readInstallation, type Installation } from '../audit/installation.js';
import { identify, locate, readMetadata, type Identity } from '../audit/objects.js';
import { reasonOf } from '../audit/survey.js';
import type { Connection } from '../kube/connection.js';
import { collectable, serverMinor, type Discovery } from '../kube/discovery.js';
import type { OwnerReference } from '../kube/objects.js';
import { apiVersionOf, groupOf } from '../kube/paths.js';
import { Witness } from '../owners/evidence.js';
import { judge, permits, type Evidence, type Read, type Verdict } from '../owners/verdict.js';
import { isRegistered } from './protection.js';
import type { Found } from './resolve.js';

/** Owners whose own owners are followed. Real chains are a handful long. */
const MAX_FOLLOWED = 200;

export type Owner = Verdict & {
  reference: OwnerReference;
  evidence: Read[];
  /** The policies that guard the reference. Missing when they could not be read. */
  policies?: { name: string; mode: 'Enforce' | 'Audit' }[];
  owners: Owner[];
  /** Why `owners` is left empty although the owner may have some. */
  omitted?: string;
};

export interface Explanation {
  object: Identity;
  pinned: boolean;
  held: boolean;
  hold?: HoldNote;
  owners: Owner[];
  collector: Prediction;
  /** Completes "The guard ...". */
  guard: string;
}

/** What the guard makes of the GC's next step. No I/O. */
export function guardResponse(
  installation: Installation,
  { pinned, held, owners, collector: { action } }: Omit<Explanation, 'guard' | 'object'>,
): string {
  if (pinned && !installation.leader) return 'is not running, so the pin stays';
  if (held) return "holds the object until its owner's fate is proven, or until gc-guard release";
  if (pinned) return 'lifts the pin when the owner is proven gone, or when no policy calls for it';
  if (installation.off) return 'is switched off';
  if (owners.some(({ policies }) => !policies))
    return 'may or may not guard it: its namespace could not be read';
  const guarded = owners.filter(({ policies }) => policies?.some(({ mode }) => mode === 'Enforce'));
  if (guarded.length === 0) {
    return owners.some(({ policies }) => policies?.length)
      ? 'only reports (Audit mode)'
      : 'does not guard it';
  }
  if (!isRegistered(installation)) return 'does not protect it now: there is neither a webhook nor a pin';
  if (!installation.leader) return 'is not running, so the apiserver refuses its collection';
  if (!/^(Delete|Strip)/.test(action)) return 'refuses its collection unless the owner is proven gone';
  const deed = action.startsWith('Delete') ? 'delete' : 'strip';
  // A strip leaves the references to owners that the GC finds alone.
  const affected = guarded.filter(
    ({ reference, evidence }) => sightOf({ reference, reads: evidence }) !== 'found',
  );
  return affected.every((owner) => permits(owner, deed))
    ? 'allows that'
    : 'refuses that, and holds the object';
}

export async function explain(
  connection: Connection,
  discovery: Discovery,
  subject: Found,
): Promise<Explanation> {
  const [minor, installation] = await Promise.all([
    serverMinor(connection),
    readInstallation(connection).catch(reasonOf),
  ]);
  const witness = new Witness(connection, discovery);
  const coverage = typeof installation === 'object' ? coverageOf(connection, installation) : undefined;
  const followed = new Set([subject.object.uid]);

  const policiesOf = async (
    { object, metadata }: Found,
    reference: OwnerReference,
  ): Promise<Owner['policies']> => {
    if (!installation) return [];
    const policies = await coverage?.(object, metadata.labels, reference).catch(() => undefined);
    return policies?.map((policy) => ({ name: policy.name, mode: enforces(policy) ? 'Enforce' : 'Audit' }));
  };

  const follow = async (
    { kind, name, uid }: OwnerReference,
    { reads }: Evidence,
    namespace: string | undefined,
  ): Promise<Pick<Owner, 'owners' | 'omitted'>> => {
    const found = reads.find((read) => read.outcome === 'found' && read.uid === uid);
    if (!found) return { owners: [] };
    if (followed.has(uid)) return { owners: [], omitted: 'shown elsewhere in this tree' };
    if (followed.add(uid).size > MAX_FOLLOWED) return { owners: [], omitted: 'too many to show' };
    try {
      const { resources } = await discovery.kind(groupOf(found.apiVersion), kind);
      const resource = resources.find((each) => apiVersionOf(each) === found.apiVersion) ?? resources[0];
      const metadata = resource && (await readMetadata(connection, { resource, namespace, name }));
      if (!resource || metadata?.uid !== uid) return { owners: [], omitted: 'it has just been deleted' };
      return { owners: await ownersOf({ object: locate(resource, metadata), metadata }) };
    } catch (error) {
      return { owners: [], omitted: reasonOf(error) };
    }
  };

  const ownersOf = (dependent: Found): Promise<Owner[]> =>
    pMap(
      readReferences(dependent.metadata.ownerReferences).real,
      async (reference) => {
        const { namespace } = dependent.object;
        const evidence = await witness.gather(reference, namespace);
        const policies = await policiesOf(dependent, reference);
        const above = await follow(reference, evidence, namespace);
        return { reference, ...judge(evidence), evidence: evidence.reads, policies, ...above };
      },
      { concurrency: 16 },
    );

  const { object, metadata } = subject;
  const owners = await ownersOf(subject);
  const { pinned, swapped } = readReferences(metadata.ownerReferences);
  const sights = owners.map(({ reference, evidence }) => sightOf({ reference, reads: evidence }));
  let collector = predict(swapped ? [...sights, 'missing'] : sights, pinned, minor);
  if (metadata.deletionTimestamp)
    collector = { action: 'Wait', message: 'leaves a terminating object to its finalizers' };
  if (collectable([object.resource]).length === 0)
    collector = { action: 'Keep', message: 'does not follow this resource' };

  const state = {
    pinned,
    held: isHeld(metadata, object.resource.group),
    hold: readHoldNote(metadata),
    owners,
    collector,
  };
  let guard = 'is not installed';
  if (typeof installation === 'string') guard = `could not be read: ${installation}`;
  else if (installation) guard = guardResponse(installation, state);
  return { object: identify(object), ...state, guard };
}
