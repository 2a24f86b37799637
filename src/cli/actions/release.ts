import pMap from 'p-map';
import { describeOwner, isHeld } from '../../api/marks.js';
import { requireInstallation } from '../../audit/installation.js';
import { identify } from '../../audit/objects.js';
import type { Unchecked } from '../../audit/survey.js';
import { listHolds } from '../../inspect/holds.js';
import { planReleases, releaser, type OwnerFilter, type Release } from '../../inspect/release.js';
import { findType, parseTarget, resolveObject, type Found } from '../../inspect/resolve.js';
import { messageOf } from '../../kube/errors.js';
import { groupOf } from '../../kube/paths.js';
import { Witness } from '../../owners/evidence.js';
import { judge } from '../../owners/verdict.js';
import type { Format, InspectFlags } from '../inspect-flags.js';
import { columns, consent, note, noteUnchecked, paint, preview, progress, show } from '../terminal.js';
import { count, nameOf, printable } from '../text.js';
import { inCluster, type Session } from './session.js';

export interface ReleaseFlags extends InspectFlags {
  owner?: string;
  kind?: string;
  group?: string;
  delete?: boolean;
  keep?: boolean;
  dryRun?: boolean;
  yes?: boolean;
}

const OUTCOMES = {
  Delete: 'the garbage collector deletes the object, and what it owns',
  Orphan: 'the object stays, without an owner',
  Detach: 'the object loses this owner, and its other owners decide whether it stays',
};

interface Selection {
  held: Found[];
  unchecked: Unchecked[];
  filter?: OwnerFilter;
}

async function select(session: Session, words: string[], flags: ReleaseFlags): Promise<Selection> {
  const { connection, discovery, namespace, scope } = session;
  if (words.length > 0) {
    const found = await resolveObject(connection, discovery, parseTarget(words), namespace);
    if (!isHeld(found.metadata, found.object.resource.group))
      throw new Error(`${nameOf(identify(found.object))} is not held`);
    return { held: [found], unchecked: [] };
  }
  if (flags.group !== undefined) {
    const filter = { group: flags.group === 'core' ? '' : flags.group };
    return { ...(await listHolds(connection, discovery, scope)), filter };
  }

  const { type = '', name } = flags.owner
    ? parseTarget([flags.owner])
    : { type: flags.kind, name: undefined };
  const { found } = await findType(discovery, type);
  // Without discovery there are no plurals or short names, only the kind as the references spell it.
  const [kind, ...group] = type.split('.');
  const filter = { name, kind: found?.kind ?? kind, group: found?.group ?? (group.join('.') || undefined) };
  const local = name !== undefined && !flags.allNamespaces && found?.namespaced !== false;
  return { ...(await listHolds(connection, discovery, local ? { ...scope, namespace } : scope)), filter };
}

function planLines(format: Format, releases: Release[]): string[] {
  const rows = releases.map(({ object, ended, outcome }) => [
    object.namespace,
    nameOf(identify(object)),
    ended.map(({ reference }) => describeOwner(reference)).join(','),
    ended.map(({ evidence }) => judge(evidence).verdict).join(','),
    outcome,
    ended.map(({ evidence }) => judge(evidence).message).join('; '),
  ]);
  const legend = releases.map(
    ({ outcome, refusal = '' }) =>
      `${paint(outcome)}: ${outcome === 'Refused' ? printable(refusal) : OUTCOMES[outcome]}.`,
  );
  const header = ['NAMESPACE', 'HELD', 'OWNER', 'VERDICT', 'OUTCOME', 'DETAIL'];
  return [...columns(format, 1, [header, ...rows]), '', ...new Set(legend)];
}

export function runRelease(words: string[], flags: ReleaseFlags): Promise<void> {
  const choices = [words[0], flags.owner, flags.kind, flags.group].filter((choice) => choice !== undefined);
  if (choices.length !== 1 || !choices[0])
    throw new Error('name exactly one of KIND/NAME, --owner, --kind and --group');
  if (words.length > 0 && flags.allNamespaces)
    throw new Error('an object cannot be found by name across all namespaces');
  if (!flags.delete && !flags.keep) {
    throw new Error('choose --delete (let the garbage collector go on) or --keep (orphan the object)');
  }
  const ending = flags.delete ? 'delete' : 'keep';

  return inCluster(flags, async (session) => {
    const { connection, discovery } = session;
    const { held, unchecked, filter } = await select(session, words, flags);
    const witness = new Witness(connection, discovery);
    const releases = await planReleases(witness, held, ending, filter);
    const groups = new Set(
      releases.flatMap(({ ended }) => ended.map(({ reference }) => groupOf(reference.apiVersion))),
    );
    if (filter && groups.size > 1) {
      throw new Error(
        `${filter.kind} is a kind in several groups: write ${[...groups].map((group) => `${filter.kind}.${group}`).join(' or ')}`,
      );
    }
    if (releases.length > 0) preview(flags.output, planLines(flags.output, releases));
    noteUnchecked(flags.output, unchecked);

    const allowed = releases.filter(({ outcome }) => outcome !== 'Refused');
    const released = new Set<Release>();
    // Holds outlive an uninstall, so the guard's absence is an error only when there are none.
    if (releases.length === 0) await requireInstallation(connection);
    if (allowed.length === 0) note(releases.length > 0 ? 'Nothing was changed.' : 'No hold matches.');
    else if (await consent(`Release ${count(allowed.length, 'hold')}?`, flags)) {
      const carryOut = releaser(connection, witness, ending);
      const end = async (release: Release): Promise<void> => {
        try {
          await carryOut(release);
          progress(`Released ${released.add(release).size} of ${allowed.length}`);
        } catch (error) {
          note(`Could not release ${nameOf(identify(release.object))}: ${messageOf(error)}`);
        }
      };
      await pMap(allowed, end, { concurrency: 4 });
      note(`Released ${count(released.size, 'hold')}.`);
    }

    const data = releases.map((release) => ({
      dependent: identify(release.object),
      owners: release.ended.map(({ reference, evidence }) => ({ reference, ...judge(evidence) })),
      outcome: release.outcome,
      refusal: release.refusal,
      released: released.has(release),
    }));
    show(flags.output, { releases: data, unchecked }, () => []);
    return (flags.dryRun ? allowed.length : released.size) === releases.length ? 0 : 1;
  });
}
