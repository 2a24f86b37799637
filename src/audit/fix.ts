import type { Connection } from '../kube/connection.js';
import type { Witness } from '../owners/evidence.js';
import { ownerKey } from '../owners/lookups.js';
import type { Finding } from './audit.js';
import { sightOf } from './collector.js';
import { rewrite } from './objects.js';

export type Fixable = Finding & Required<Pick<Finding, 'fix'>>;

export function isFixable(finding: Finding): finding is Fixable {
  return finding.fix !== undefined;
}

/** Corrects one reference and nothing else. The proof is taken again, since a person may be slow to say yes. */
export function applyFix(
  connection: Connection,
  witness: Witness,
  { dependent, reference, fix }: Fixable,
): Promise<void> {
  const wrong = ownerKey(reference, undefined);
  const { apiVersion, kind, name } = fix;
  return rewrite(connection, dependent, async ({ ownerReferences = [] }) => {
    if (!ownerReferences.some((each) => ownerKey(each, undefined) === wrong)) {
      throw new Error('its reference has changed since the audit');
    }
    if (sightOf(await witness.gather(fix, dependent.namespace)) !== 'found') {
      throw new Error('its owner can no longer be found');
    }
    return {
      references: ownerReferences.map((each) =>
        ownerKey(each, undefined) === wrong ? { ...each, apiVersion, kind, name } : each,
      ),
    };
  });
}
