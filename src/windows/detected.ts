import type { WindowCause } from '../api/window.js';
import { progress, type Window } from './window.js';

/** Closed windows that wait to be recorded. */
const MAX_CLOSED = 100;

export interface Signal {
  cause: WindowCause;
  /** Missing for the whole cluster. */
  group?: string;
  /** Tells signals of one cause and scope apart. */
  source: string;
  detail: string;
}

/** What a detector may do. A raised signal holds its window open until it is cleared; a pulse does both at once. */
export interface Signals {
  raise(signal: Signal): void;
  clear(signal: Omit<Signal, 'detail'>): void;
  pulse(signal: Signal): void;
}

interface Episode {
  name: string;
  openedAt: number;
  quietAt?: number;
  raised: Set<string>;
  /** The first detail of each cause, in the order seen. */
  causes: Map<WindowCause, string>;
}

/** Turns this replica's signals into windows: one a scope, which a new signal extends until it has closed. */
export class DetectedWindows implements Signals {
  private readonly episodes = new Map<string | undefined, Episode>();
  private closed: Window[] = [];

  constructor(
    private readonly settleMs: () => number,
    private readonly changed: () => void,
  ) {}

  raise({ cause, group, source, detail }: Signal): void {
    this.expire();
    const openedAt = Date.now();
    const scope = group === undefined ? 'cluster' : group.slice(0, 200).replace(/[-.]+$/, '') || 'core';
    const episode: Episode = this.episodes.get(group) ?? {
      name: `${scope}-${openedAt.toString(36)}`,
      openedAt,
      raised: new Set(),
      causes: new Map(),
    };
    this.episodes.set(group, episode);
    if (episode.raised.has(`${cause}/${source}`)) return;
    episode.raised.add(`${cause}/${source}`);
    episode.quietAt = undefined;
    if (!episode.causes.has(cause)) episode.causes.set(cause, detail);
    this.changed();
  }

  clear({ cause, group, source }: Omit<Signal, 'detail'>): void {
    const episode = this.episodes.get(group);
    if (!episode?.raised.delete(`${cause}/${source}`)) return;
    if (episode.raised.size === 0) episode.quietAt = Date.now();
    this.changed();
  }

  pulse(signal: Signal): void {
    this.raise(signal);
    this.clear(signal);
  }

  /** The windows that have not closed, after those closed ones that have not been forgotten. */
  all(): Window[] {
    this.expire();
    return [...this.closed, ...[...this.episodes].map(([group, episode]) => this.view(group, episode))];
  }

  forget(name: string): void {
    this.closed = this.closed.filter((window) => window.name !== name);
  }

  private view(group: string | undefined, { name, openedAt, quietAt, causes }: Episode): Window {
    return {
      name,
      // A fault that falls into the guard's own start is the more telling cause.
      cause: [...causes.keys()].find((cause) => cause !== 'GuardStarted') ?? 'GuardStarted',
      reason: [...causes.values()].join('; ').slice(0, 1024),
      groups: group === undefined ? [] : [group],
      ...progress(openedAt, quietAt, this.settleMs(), Math.max(Date.now(), quietAt ?? openedAt)),
    };
  }

  private expire(): void {
    const settledBefore = Date.now() - this.settleMs();
    for (const [group, episode] of this.episodes) {
      if (episode.quietAt === undefined || episode.quietAt > settledBefore) continue;
      this.episodes.delete(group);
      this.closed = [...this.closed.slice(1 - MAX_CLOSED), this.view(group, episode)];
    }
  }
}
