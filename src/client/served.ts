import { METADATA_LIST } from '../kube/connection.js';
import { hasCode, messageOf } from '../kube/errors.js';
import { checkKind, collectionOf, locate, nameOf } from './kind.js';
import { poll } from './poll.js';
import type { Kind, KubeConfigLike, ServedKind, WaitOptions } from './types.js';

const LIST_MS = 5000;

/**
 * Waits until discovery lists the kind and a list of it works: some time after its CRD is added, or its APIService
 * is back. A caller who may not list the kind gets discovery's word alone.
 */
export async function waitUntilServed(
  kubeConfig: KubeConfigLike,
  wanted: Kind,
  options: WaitOptions = {},
): Promise<ServedKind> {
  checkKind(wanted);
  const { apiVersion } = wanted;
  return poll(
    kubeConfig,
    options,
    `${nameOf(wanted)} in ${apiVersion}`,
    async ({ connection, discovery }) => {
      try {
        const found = await locate(discovery, wanted);
        await connection
          .get(collectionOf(found, wanted), {
            // A new kind's watch cache answers 429 until it is filled. A list with a limit would go round it.
            query: { fieldSelector: 'metadata.name=gc-guard-no-such-object' },
            accept: METADATA_LIST,
            deadlineMs: LIST_MS,
            signal: options.signal,
          })
          .catch((error: unknown) => {
            // The selector is not supported, the caller may not list, or nobody may.
            if (!hasCode(error, 400, 403, 405) && found.verbs.includes('list')) throw error;
          });
        return { apiVersion, kind: found.kind, resource: found.resource, namespaced: found.namespaced };
      } catch (error) {
        return messageOf(error);
      }
    },
  );
}
