import type { ObjectMeta } from '../kube/objects.js';

/** Turns evidence about an owner reference into a verdict. No I/O. */

/** Why a lookup proved nothing. */
export type Doubt =
  /** The reference cannot address any object. */
  | 'InvalidReference'
  /** A namespaced owner of a cluster-scoped dependent. */
  | 'InvalidScope'
  /** Discovery does not list the kind. */
  | 'KindNotServed'
  /** A 404 that does not name the object. */
  | 'UnprovenNotFound'
  | 'Unauthorized'
  | 'Forbidden'
  | 'Expired'
  | 'Throttled'
  | 'ServerError'
  | 'Timeout'
  | 'Unreachable';

export type Verdict =
  | {
      verdict: 'Alive';
      /** `VersionUnserved`: found, but not through the version that the reference names. */
      reason: 'Found' | 'Terminating' | 'VersionUnserved';
      message: string;
    }
  | { verdict: 'Leaving'; reason: 'Foreground' | 'Orphan'; message: string }
  | {
      verdict: 'Gone';
      reason: 'NotFound' | 'Replaced' | 'DeletionSeen' | 'AbsenceSettled' | 'CRDDeleted';
      message: string;
    }
  | { verdict: 'Unknown'; reason: Doubt | 'AggregatedNotFound' | 'OriginUnknown'; message: string };

export interface Failed {
  outcome: 'failed';
  doubt: Doubt;
  detail: string;
}

/** One consistent GET of the owner's name. */
export type Read = { apiVersion: string } & (
  | { outcome: 'found'; uid: string; terminating: boolean; finalizers: string[] }
  | { outcome: 'absent' }
  | Failed
);

/** What only a process that has been watching can know. */
export interface History {
  windowOpen: boolean;
  /** The owner's server sent DELETED for this UID. */
  deletionSeen: boolean;
  /** The owner has been absent for the settle time, and a list of its kind is not empty. */
  absenceSettled: boolean;
  /** A CRD served the kind, and now neither a CRD nor an APIService does. */
  crdDeleted: boolean;
}

export interface Evidence {
  reference: { apiVersion: string; uid: string };
  /** In the order made. A reference that could not be looked up has one failed read. */
  reads: Read[];
  /** Who answered "absent": kube-apiserver itself (built-in and CRD kinds) or an extension server. */
  origin?: 'local' | 'aggregated' | Failed;
  history?: History;
}

const PRESENT = {
  found: { verdict: 'Alive', reason: 'Found', message: 'the owner exists' },
  terminating: {
    verdict: 'Alive',
    reason: 'Terminating',
    message: 'the owner exists, terminating behind finalizers',
  },
  orphan: {
    verdict: 'Leaving',
    reason: 'Orphan',
    message: 'the owner is being deleted and orphans its dependents',
  },
  foreground: {
    verdict: 'Leaving',
    reason: 'Foreground',
    message: 'the owner is being deleted in the foreground',
  },
} as const satisfies Record<string, Verdict>;

/** The verdict on an owner that was found. Equal verdicts are one object, since a watch keeps one for each owner. */
export function judgePresent({
  terminating,
  finalizers,
}: {
  terminating: boolean;
  finalizers: string[];
}): Verdict {
  if (!terminating) return PRESENT.found;
  // Should both finalizers ever be set, the one that keeps the dependents wins.
  if (finalizers.includes('orphan')) return PRESENT.orphan;
  return finalizers.includes('foregroundDeletion') ? PRESENT.foreground : PRESENT.terminating;
}

export function judgeMetadata({ deletionTimestamp, finalizers = [] }: ObjectMeta): Verdict {
  return judgePresent({ terminating: !!deletionTimestamp, finalizers });
}

function judgeAggregated({ reads, history }: Evidence): Verdict {
  if (history && !history.windowOpen && reads.every((read) => read.outcome !== 'failed')) {
    if (history.deletionSeen) {
      return { verdict: 'Gone', reason: 'DeletionSeen', message: "the owner's server reported its deletion" };
    }
    if (history.absenceSettled) {
      const message =
        'the owner stayed absent for the settle time while its server listed others of its kind';
      return { verdict: 'Gone', reason: 'AbsenceSettled', message };
    }
  }
  const message = 'an aggregated API does not find the owner, as it also would with an empty store';
  return { verdict: 'Unknown', reason: 'AggregatedNotFound', message };
}

function judgeAbsent(evidence: Evidence, read: Read): Verdict {
  const { origin } = evidence;
  if (origin === 'aggregated') return judgeAggregated(evidence);
  if (origin !== 'local') {
    const message = `the owner is not found, but its API may be aggregated: ${origin?.detail ?? 'not checked'}`;
    return { verdict: 'Unknown', reason: 'OriginUnknown', message };
  }
  return read.outcome === 'found'
    ? { verdict: 'Gone', reason: 'Replaced', message: `the owner's name now belongs to UID ${read.uid}` }
    : { verdict: 'Gone', reason: 'NotFound', message: 'the apiserver says that the owner does not exist' };
}

export function judge(evidence: Evidence): Verdict {
  const { reference, reads, history } = evidence;
  for (const read of reads) {
    if (read.outcome !== 'found' || read.uid !== reference.uid) continue;
    const present = judgePresent(read);
    if (present.verdict !== 'Alive' || read.apiVersion === reference.apiVersion) return present;
    const message = `the owner exists at ${read.apiVersion}, but cannot be read at ${reference.apiVersion}`;
    return { verdict: 'Alive', reason: 'VersionUnserved', message };
  }

  const absent = reads.find((read) => read.outcome !== 'failed');
  if (absent) return judgeAbsent(evidence, absent);

  const failures = reads.filter((read) => read.outcome === 'failed');
  const unserved = ({ doubt }: Failed): boolean => doubt === 'KindNotServed' || doubt === 'UnprovenNotFound';
  if (history?.crdDeleted && failures.length > 0 && failures.every(unserved)) {
    return {
      verdict: 'Gone',
      reason: 'CRDDeleted',
      message: "the owner's CustomResourceDefinition was deleted",
    };
  }
  const [first] = failures;
  return {
    verdict: 'Unknown',
    reason: first?.doubt ?? 'KindNotServed',
    message: first?.detail ?? 'nothing was read',
  };
}

/** Whether the GC may delete a dependent, or strip its reference, given this verdict on the owner. */
export function permits({ verdict, reason }: Verdict, action: 'delete' | 'strip'): boolean {
  return verdict === 'Gone' || (verdict === 'Leaving' && (action === 'strip' || reason === 'Foreground'));
}
