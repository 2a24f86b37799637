import type { KubeObject } from '../kube/objects.js';
import type { Change } from '../kube/watch.js';
import type { Verdict } from '../owners/verdict.js';
import { nameKey } from './history.js';
import type { WatchEvent } from './watch.js';

interface Entry<T> {
  object: T;
  /** Copied, because consumers may change the object. */
  uid: string;
  resourceVersion: string;
}

/** What the consumer of a watch has been told, and so which events it is owed. No I/O. */
export class Ledger<T extends KubeObject> {
  private readonly told = new Map<string, Entry<T>>();
  /** Names that the watch lost sight of, with the last reason given for not calling them deleted. */
  private readonly missing = new Map<string, Verdict['reason'] | undefined>();

  constructor(private readonly selective: boolean) {}

  /** The objects that need a verdict. */
  suspects(): T[] {
    return [...this.missing.keys()].flatMap((key) => this.told.get(key)?.object ?? []);
  }

  suspectAll(): void {
    for (const key of this.told.keys()) if (!this.missing.has(key)) this.missing.set(key, undefined);
  }

  change(change: Change<T>): WatchEvent<T>[] {
    if (change.type === 'synced') return [{ type: 'synced', missing: this.suspects() }];
    if (change.type === 'broken') return [{ type: 'broken', error: change.error as Error }];
    const { uid, value: object } = change;
    const key = nameKey(object.metadata);
    const before = this.told.get(key);

    if (change.type === 'applied') {
      const { resourceVersion } = object.metadata;
      this.told.set(key, { object, uid, resourceVersion });
      const back = this.missing.delete(key);
      if (!before) return [{ type: 'added', object }];
      if (before.uid === uid) {
        return before.resourceVersion === resourceVersion && !back ? [] : [{ type: 'modified', object }];
      }
      // Consumers go by name, so the old object's end must not arrive after its successor.
      return [
        { type: 'deleted', object: before.object },
        { type: 'added', object },
      ];
    }
    if (before?.uid !== uid) return [];
    if (change.type === 'deleted' && !this.selective) return this.end(key, 'deleted', object);
    this.missing.set(key, this.missing.get(key));
    return [];
  }

  /** Takes the verdict on a suspect, which may have come back while it was looked up. */
  judged(object: T, verdict: Verdict): WatchEvent<T>[] {
    const key = nameKey(object.metadata);
    if (!this.missing.has(key) || this.told.get(key)?.object !== object) return [];
    if (verdict.verdict === 'Gone') return this.end(key, 'deleted', object);
    if (verdict.verdict !== 'Unknown' && this.selective) return this.end(key, 'unmatched', object);
    if (this.missing.get(key) === verdict.reason) return [];
    this.missing.set(key, verdict.reason);
    return [{ type: 'unconfirmed', object, verdict }];
  }

  private end(key: string, type: 'deleted' | 'unmatched', object: T): WatchEvent<T>[] {
    this.told.delete(key);
    this.missing.delete(key);
    return [{ type, object }];
  }
}
