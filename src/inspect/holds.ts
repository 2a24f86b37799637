import { HELD_LABEL, isHeld, UNLABELLED_GROUP } from '../api/marks.js';
import { locate } from '../audit/objects.js';
import { survey, undiscovered, type Scope, type Unchecked } from '../audit/survey.js';
import { METADATA_LIST, type Connection } from '../kube/connection.js';
import { collectable, type Discovery } from '../kube/discovery.js';
import type { KubeObject } from '../kube/objects.js';
import { pathOf } from '../kube/paths.js';
import type { Found } from './resolve.js';

/** Every held object, of any resource. */
export async function listHolds(
  connection: Connection,
  discovery: Discovery,
  scope: Scope,
): Promise<{ held: Found[]; unchecked: Unchecked[] }> {
  const served = await discovery.all();
  const held = new Map<string, Found>();
  const failed = await survey(collectable(served.resources), scope, 16, async (resource, namespace) => {
    const labelSelector = resource.group === UNLABELLED_GROUP ? undefined : `${HELD_LABEL}=true`;
    const { items } = await connection.get<{ items: KubeObject[] | null }>(pathOf(resource, namespace), {
      // From the apiserver's cache: a consistent list can mean decoding the whole resource from etcd.
      query: { labelSelector, resourceVersion: '0' },
      accept: METADATA_LIST,
    });
    for (const { metadata } of items ?? []) {
      if (isHeld(metadata, resource.group))
        held.set(metadata.uid, { object: locate(resource, metadata), metadata });
    }
  });
  return { held: [...held.values()], unchecked: [...undiscovered(served), ...failed] };
}
