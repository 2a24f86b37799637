/** Names what is wrong with an owner reference. No I/O. */
import { isKind } from '../kube/discovery.js';
import type { OwnerReference } from '../kube/objects.js';
import { groupOf } from '../kube/paths.js';
import { judge, type Evidence } from '../owners/verdict.js';
import { sightOf } from './collector.js';
import type { Identity } from './objects.js';
import type { Deprecation } from './versions.js';

const FIX = 'Run gc-guard audit --fix, and correct whatever writes the reference.';

/** Each kind of finding, and how to mend it when the UID proves no correction. */
const REMEDIES = {
  InvalidReference: 'Correct the reference or remove it.',
  KindNotServed:
    "Install the owner's API again. If it is gone for good, remove the reference or delete the object.",
  VersionUnserved: 'Serve the version again, or point the reference at a served one.',
  VersionDeprecated: 'Move the object to another owner before the version is removed.',
  NamespacedOwner: 'Remove the reference, and let a controller or finalizer clean the object up.',
  WrongNamespace: "Remove the reference, or move the object to its owner's namespace.",
  WrongName: FIX,
  WrongKind: FIX,
  OwnerMissing: 'To keep the object, remove the reference. Otherwise delete the object.',
  OwnerRecreated:
    'If the new owner is the old one restored, put its UID in the reference. Otherwise delete the object.',
  OwnerUnavailable:
    "Repair the owner's API (kubectl get apiservices) or its conversion webhook before you upgrade.",
  PinLeftBehind: "Run gc-guard off, which repairs the garbage collector's memory before it lifts pins.",
} as const;

export type FindingType = keyof typeof REMEDIES;

export interface Problem {
  type: FindingType;
  detail: string;
  /** The reference as it should be. Set only when the UID was just read there. */
  fix?: OwnerReference;
}

export function remedyFor({ type, fix }: Problem): string {
  return fix ? FIX : REMEDIES[type];
}

export interface Facts {
  reference: OwnerReference;
  /** The dependent's. */
  namespace?: string;
  evidence: Evidence;
  /** The object that has the reference's UID, when it is not where the reference says. */
  bearer?: Identity;
  deprecation?: Deprecation;
}

function misplaced({ reference, namespace }: Facts, bearer: Identity, served: boolean): Problem {
  const { apiVersion, kind, name } = bearer;
  if (bearer.namespace && bearer.namespace !== namespace) {
    const type = namespace ? 'WrongNamespace' : 'NamespacedOwner';
    return { type, detail: `the UID belongs to ${kind} ${name} in namespace ${bearer.namespace}` };
  }
  const detail = `the UID belongs to ${apiVersion} ${kind} ${name}`;
  const sameKind = isKind(bearer, reference.kind);
  if (sameKind && served && groupOf(apiVersion) === groupOf(reference.apiVersion)) {
    return { type: 'WrongName', detail, fix: { ...reference, name } };
  }
  // A kind can also move to another group, as ReplicaSet did from extensions to apps.
  const type = sameKind && !served ? 'VersionUnserved' : 'WrongKind';
  return { type, detail, fix: { ...reference, apiVersion, kind, name } };
}

/** `undefined` for a sound reference, and `unchecked` when the lookup says nothing either way. */
export function diagnose(facts: Facts): Problem | 'unchecked' | undefined {
  const { reference, evidence, bearer, deprecation } = facts;
  const sight = sightOf(evidence);
  const { reason, message: detail } = judge(evidence);
  if (sight === 'hidden') return 'unchecked';
  if (sight === 'foreground' || sight === 'orphan') return undefined;
  if (sight === 'found') {
    if (!deprecation) return undefined;
    const { warning, successor } = deprecation;
    const fix = successor === undefined ? undefined : { ...reference, apiVersion: successor };
    return { type: 'VersionDeprecated', detail: warning, fix };
  }
  if (sight === 'failing') return { type: 'OwnerUnavailable', detail };

  const found = evidence.reads.find((read) => read.outcome === 'found');
  if (found?.uid === reference.uid) {
    return { type: 'VersionUnserved', detail, fix: { ...reference, apiVersion: found.apiVersion } };
  }
  if (bearer) return misplaced(facts, bearer, sight === 'missing');
  if (sight === 'wrong-scope') return { type: 'NamespacedOwner', detail };
  if (found) return { type: 'OwnerRecreated', detail: `the owner's name now belongs to UID ${found.uid}` };
  if (evidence.reads.some((read) => read.outcome === 'absent')) return { type: 'OwnerMissing', detail };
  if (sight === 'unserved') return { type: 'VersionUnserved', detail };
  return { type: reason === 'InvalidReference' ? 'InvalidReference' : 'KindNotServed', detail };
}
