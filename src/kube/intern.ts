import { LRUCache } from 'lru-cache';

const known = new LRUCache<string, string>({ max: 2000 });

/** One copy of a string that tens of thousands of watched objects repeat, such as a namespace. */
export function intern<T extends string | undefined>(text: T): T {
  if (text === undefined) return text;
  if (!known.has(text)) known.set(text, text);
  return known.get(text) as T;
}
