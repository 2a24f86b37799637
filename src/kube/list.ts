import { METADATA_LIST, type Connection } from './connection.js';
import type { KubeObject } from './objects.js';

export interface ListOptions {
  /** Ask for metadata alone, so that no Secret's data is transferred. */
  metadataOnly?: boolean;
  labelSelector?: string;
  fieldSelector?: string;
  /** Default 500. */
  pageSize?: number;
  signal?: AbortSignal;
}

export interface Page<T> {
  items: T[];
  resourceVersion: string;
}

/** A consistent list, page by page. Rejects with a 410 when its snapshot is compacted away before the last page. */
export async function* pages<T = KubeObject>(
  connection: Connection,
  path: string,
  { metadataOnly, labelSelector, fieldSelector, pageSize = 500, signal }: ListOptions = {},
): AsyncGenerator<Page<T>> {
  let next: string | undefined;
  do {
    const page = await connection.get<{
      items: T[] | null;
      metadata?: { resourceVersion?: string; continue?: string };
    }>(path, {
      query: { limit: String(pageSize), continue: next, labelSelector, fieldSelector },
      accept: metadataOnly ? METADATA_LIST : undefined,
      deadlineMs: 60_000,
      signal,
    });
    next = page.metadata?.continue;
    yield { items: page.items ?? [], resourceVersion: page.metadata?.resourceVersion ?? '' };
  } while (next);
}

export async function list<T = KubeObject>(
  connection: Connection,
  path: string,
  options?: ListOptions,
): Promise<T[]> {
  const all: T[][] = [];
  for await (const { items } of pages<T>(connection, path, options)) all.push(items);
  return all.flat();
}
