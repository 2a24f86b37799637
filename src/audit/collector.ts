/** A model of the garbage collector: what it makes of references, and what it then does. No I/O. */
import { parseApiVersion } from '../kube/paths.js';
import { judgePresent, type Doubt, type Evidence } from '../owners/verdict.js';

/** Since 1.20 the GC compares a reference's name, kind and namespace with the owner's. Before, only the UID counted. */
export const STRICT_MINOR = 20;

/** What the GC gets when it looks an owner up. Unlike a verdict, it asks only the reference's version and believes any 404. */
export type Sight =
  | 'found'
  | 'foreground'
  | 'orphan'
  | 'missing'
  /** A 404 while its discovery cache still has the version, and `unmappable` afterwards. */
  | 'unserved'
  | 'unmappable'
  | 'wrong-scope'
  | 'failing'
  /** Our own lookup failed in a way that says nothing about the GC's. */
  | 'hidden';

const SIGHT_BY_DOUBT: Record<Doubt, Sight> = {
  InvalidReference: 'unmappable',
  KindNotServed: 'unmappable',
  InvalidScope: 'wrong-scope',
  UnprovenNotFound: 'unserved',
  ServerError: 'failing',
  Timeout: 'failing',
  Unauthorized: 'hidden',
  Forbidden: 'hidden',
  Expired: 'hidden',
  Throttled: 'hidden',
  Unreachable: 'hidden',
};

export function sightOf({ reference, reads: [own] }: Evidence): Sight {
  if (!own) return 'hidden';
  // The GC puts a name such as "a/b" into its URL as it is, and gets a 404.
  const badName =
    own.outcome === 'failed' && own.doubt === 'InvalidReference' && parseApiVersion(own.apiVersion);
  if (badName) return 'missing';
  if (own.outcome === 'failed') return SIGHT_BY_DOUBT[own.doubt];
  if (own.outcome === 'absent' || own.uid !== reference.uid) return 'missing';
  const { reason } = judgePresent(own);
  return reason === 'Foreground' ? 'foreground' : reason === 'Orphan' ? 'orphan' : 'found';
}

export interface Prediction {
  action: 'Keep' | 'Delete' | 'Strip' | 'Leak' | 'DeleteOrLeak' | 'StripOrLeak' | 'Wait' | 'Unknown';
  /** Completes "The garbage collector ...". */
  message: string;
}

/** What the GC does at its next look at a dependent, given its sight of each owner. */
export function predict(sights: readonly Sight[], pinned: boolean, minor: number): Prediction {
  const any = (...wanted: Sight[]): boolean => sights.some((sight) => wanted.includes(sight));
  // Orphaning follows the graph and looks nothing up, so not even a pin stops it.
  if (any('orphan')) return { action: 'Strip', message: 'removes the reference to the orphaning owner' };
  // One failed lookup ends the whole attempt, whatever the other owners say.
  if (pinned) return { action: 'Keep', message: 'neither deletes nor changes the object while it is pinned' };
  // Before 1.20 the deletion of the UID counts, whatever else the reference says.
  const leaks = `never collects the object${minor < STRICT_MINOR ? ', unless it sees the owner being deleted' : ''}`;
  if (any('unmappable') || (any('wrong-scope') && minor >= STRICT_MINOR)) {
    return { action: 'Leak', message: `cannot look an owner up, so it ${leaks}` };
  }
  if (any('failing')) {
    return { action: 'Wait', message: "retries until the owner's API answers, and believes any 404 from it" };
  }
  if (any('hidden')) return { action: 'Unknown', message: 'acts on an owner that you could not read' };

  const [action, deed] = any('found')
    ? (['Strip', 'removes the reference and keeps the object for its other owner'] as const)
    : (['Delete', 'deletes the object'] as const);
  if (any('unserved')) {
    const message = `${deed} if it still remembers the version; otherwise it ${leaks}`;
    return { action: `${action}OrLeak`, message };
  }
  if (any('missing', 'foreground', 'wrong-scope')) {
    return {
      action,
      message: `${deed} at its next look, which a restart of kube-controller-manager can bring`,
    };
  }
  return {
    action: 'Keep',
    message:
      sights.length > 0 ? 'keeps the object while an owner exists' : 'ignores an object without owners',
  };
}
