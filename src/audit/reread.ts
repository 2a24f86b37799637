import pMap from 'p-map';
import type { Connection } from '../kube/connection.js';
import type { Resource } from '../kube/discovery.js';
import { pages } from '../kube/list.js';
import type { ObjectMeta } from '../kube/objects.js';
import { pathOf, resourceName } from '../kube/paths.js';
import { isAuditable, marksOf, type Marks } from './inventory.js';
import { patiently, readMetadata, type Located } from './objects.js';
import { reasonOf, type Unchecked } from './survey.js';

/** With more suspects than this in one resource, a list is cheaper than a GET for each. */
const FEW = 100;

/** The suspects that still exist and are not terminating. Those that cannot be read go to `unchecked`. */
export async function reread(
  connection: Connection,
  suspects: Iterable<Located>,
  unchecked: Unchecked[],
): Promise<Map<Located, Marks>> {
  const byResource = new Map<Resource, Map<string, Located>>();
  for (const suspect of suspects) {
    const group = byResource.get(suspect.resource) ?? new Map<string, Located>();
    byResource.set(suspect.resource, group.set(suspect.uid, suspect));
  }

  const current = new Map<Located, Marks>();
  for (const [resource, group] of byResource) {
    const keep = (metadata: ObjectMeta | undefined): void => {
      const suspect = metadata && isAuditable(metadata) && group.get(metadata.uid);
      if (suspect) current.set(suspect, marksOf(metadata));
    };
    const listAll = async (): Promise<void> => {
      const [first, ...others] = new Set([...group.values()].map(({ namespace }) => namespace));
      const path = pathOf(resource, others.length === 0 ? first : undefined);
      for await (const { items } of pages(connection, path, { metadataOnly: true })) {
        for (const { metadata } of items) keep(metadata);
      }
    };
    const getOne = async (suspect: Located): Promise<void> => keep(await readMetadata(connection, suspect));
    try {
      await (group.size > FEW ? patiently(listAll) : pMap(group.values(), getOne, { concurrency: 16 }));
    } catch (error) {
      unchecked.push({ what: resourceName(resource), reason: reasonOf(error) });
    }
  }
  return current;
}
