import { isHeld, readReferences } from '../api/marks.js';
import { pinMode } from '../api/policy.js';
import type { Connection } from '../kube/connection.js';
import { coverageOf, readInstallation } from './installation.js';
import type { Marks } from './inventory.js';
import type { Located } from './objects.js';

/** Says why nothing will lift an object's pin, or `undefined` when a running guard looks after it. */
export type PinCheck = (object: Located, marks: Marks) => Promise<string | undefined>;

export async function pinCheck(connection: Connection, minor: number): Promise<PinCheck> {
  const installation = await readInstallation(connection);
  const coverage = installation && coverageOf(connection, installation);
  return async (object, marks) => {
    if (!coverage) return 'the guard is not installed';
    if (!installation.leader) return 'no replica of the guard is running';
    if (isHeld(marks, object.resource.group)) return undefined;
    if (installation.off) return 'the guard is switched off';
    for (const reference of readReferences(marks.ownerReferences).real) {
      const policies = await coverage(object, marks.labels, reference);
      if (policies.some((policy) => pinMode(policy, minor) !== 'Never')) return undefined;
    }
    return 'no policy calls for the pin';
  };
}
