import { PIN, readReferences } from '../api/marks.js';
import type { Connection } from '../kube/connection.js';
import { collectable, serverMinor, type Discovery, type Resource, type Served } from '../kube/discovery.js';
import { pages } from '../kube/list.js';
import type { OwnerReference } from '../kube/objects.js';
import { pathOf, resourceName } from '../kube/paths.js';
import { Witness } from '../owners/evidence.js';
import { ownerKey } from '../owners/lookups.js';
import { predict, STRICT_MINOR, type Prediction } from './collector.js';
import { confirm, type Confirmed, type Suspect } from './confirm.js';
import { remedyFor, type FindingType, type Problem } from './diagnose.js';
import { Inventory, type Marks } from './inventory.js';
import type { Located } from './objects.js';
import { reasonOf, survey, undiscovered, type Scope, type Unchecked } from './survey.js';
import { troubledVersions } from './versions.js';

/** Together these bound how much JSON is in memory at once. */
const PAGE_SIZE = 1000;
const LISTS = 6;

export interface Finding extends Problem {
  dependent: Located;
  reference: OwnerReference;
  collector: Prediction;
  remedy: string;
}

export interface Report {
  objects: number;
  references: number;
  findings: Finding[];
  unchecked: Unchecked[];
}

export interface AuditOptions extends Scope {
  /** Check only the references of these resources. The others are still listed, as owners. */
  only?: Resource[];
  graceMs: number;
  progress: (text: string) => void;
}

const MISPLACED: FindingType[] = ['WrongName', 'WrongKind', 'WrongNamespace', 'NamespacedOwner'];

function outlook({ type }: Problem, now: Prediction, minor: number): Prediction {
  if (type === 'PinLeftBehind') return { action: 'Leak', message: 'never collects a pinned object' };
  if (type === 'VersionDeprecated' && now.action === 'Keep') {
    return {
      ...now,
      message: 'keeps the object for now; once the version is removed it deletes or leaks it',
    };
  }
  if (
    minor < STRICT_MINOR &&
    MISPLACED.includes(type) &&
    (now.action === 'Delete' || now.action === 'Strip')
  ) {
    // Its memory of absent owners is keyed by the UID alone.
    return {
      ...now,
      message: `${now.message}; before 1.20 it can then delete the owner's other dependents too`,
    };
  }
  return now;
}

function findingsOf(
  dependent: Located,
  marks: Marks,
  { examined }: Confirmed,
  strayPin: string | undefined,
  minor: number,
): Finding[] {
  const { real, pinned, swapped } = readReferences(marks.ownerReferences);
  const cases = real.map((reference) => ({
    reference,
    ...examined.get(ownerKey(reference, dependent.namespace)),
  }));
  const sights = cases.map(({ sight = 'found' }) => sight);
  const now = predict(swapped ? [...sights, 'missing'] : sights, pinned, minor);
  if (strayPin) cases.push({ reference: PIN, problem: { type: 'PinLeftBehind', detail: strayPin } });
  return cases.flatMap(({ reference, problem }) => {
    if (!problem) return [];
    // One lookup serves many dependents, whose `controller` and `blockOwnerDeletion` may differ.
    const { apiVersion, kind, name } = problem.fix ?? reference;
    const fix = problem.fix && { ...reference, apiVersion, kind, name };
    const collector = outlook(problem, now, minor);
    return { ...problem, fix, dependent, reference, collector, remedy: remedyFor(problem) };
  });
}

async function scan(
  connection: Connection,
  served: Served,
  options: AuditOptions,
): Promise<{ inventory: Inventory; unchecked: Unchecked[] }> {
  const only = options.only && new Set(options.only.map(resourceName));
  const inventory = new Inventory(served.resources);
  const failed = await survey(collectable(served.resources), options, LISTS, async (resource, namespace) => {
    const wanted = only?.has(resourceName(resource)) ?? true;
    const listing = pages(connection, pathOf(resource, namespace), {
      metadataOnly: true,
      pageSize: PAGE_SIZE,
    });
    for await (const { items } of listing) {
      // Emptied, or the page would stay reachable through the wait for the next and reach the old generation.
      for (let item; (item = items.pop());) inventory.add(resource, item.metadata, wanted);
      options.progress(`Listed ${inventory.objects.size} objects`);
    }
  });
  const unchecked = only ? failed.filter(({ what }) => only.has(what)) : [...undiscovered(served), ...failed];
  return { inventory, unchecked };
}

/** Finds the owner references that will make the GC delete or leak an object. It only reads. */
export async function audit(
  connection: Connection,
  discovery: Discovery,
  options: AuditOptions,
): Promise<Report> {
  const [served, minor] = await Promise.all([discovery.all(), serverMinor(connection)]);
  const { inventory, unchecked } = await scan(connection, served, options);

  const troubled = await troubledVersions(connection, inventory, served.resources);
  const suspects: Suspect[] = [];
  for (const claim of inventory.claims.values()) {
    const resource = inventory.mapping(claim.reference);
    const trouble = resource && troubled.get(resource);
    if (typeof trouble === 'object') suspects.push({ ...claim, deprecation: trouble });
    else if (trouble || !inventory.bearsOut(claim)) suspects.push(claim);
  }

  const pinsUnchecked = (error: unknown): undefined =>
    void unchecked.push({ what: 'pins', reason: reasonOf(error) });
  // Most clusters have no pins, and judging one takes the policies and their schema.
  const check =
    inventory.pinned.length > 0
      ? await (await import('./pins.js')).pinCheck(connection, minor).catch(pinsUnchecked)
      : undefined;
  const strayPin = async (object: Located, marks: Marks): Promise<string | undefined> =>
    readReferences(marks.ownerReferences).pinned ? check?.(object, marks).catch(pinsUnchecked) : undefined;
  const strays: Located[] = [];
  for (const [object, marks] of inventory.pinned) if (await strayPin(object, marks)) strays.push(object);

  const witness = new Witness(connection, discovery);
  const confirmed = await confirm(
    { ...options, connection, witness, inventory, unchecked },
    suspects,
    strays,
  );
  const findings: Finding[] = [];
  for (const [dependent, marks] of confirmed.dependents) {
    findings.push(...findingsOf(dependent, marks, confirmed, await strayPin(dependent, marks), minor));
  }

  const order = ({ dependent: { namespace = '', resource, name } }: Finding): string =>
    `${namespace} ${resourceName(resource)} ${name}`;
  return {
    objects: inventory.objects.size,
    references: inventory.references,
    findings: findings.sort((a, b) => Number(order(a) > order(b)) - Number(order(a) < order(b))),
    unchecked: [...new Map(unchecked.map((entry) => [`${entry.what} ${entry.reason}`, entry])).values()],
  };
}
