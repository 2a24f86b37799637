/**
 * A work queue of keys. A key is queued once however often it is added, is never worked on twice at a time, and
 * runs again if it was added while being worked on. Urgent keys go first.
 */
export class WorkQueue<K> {
  private readonly urgent = new Lane<K>();
  private readonly normal = new Lane<K>();
  /** Keys being worked on, and whether to queue them again as urgent or not. */
  private readonly running = new Map<K, boolean | undefined>();
  private readonly timers = new Map<K, NodeJS.Timeout>();

  constructor(
    private readonly concurrency: number,
    private readonly signal: AbortSignal,
    /** Must not reject. */
    private readonly work: (key: K, urgent: boolean) => Promise<void>,
  ) {
    signal.addEventListener('abort', () => this.timers.forEach((timer) => clearTimeout(timer)));
  }

  /** Keys that are waiting or being worked on, not counting those that wait for a timer. */
  get size(): number {
    return this.urgent.keys.size + this.normal.keys.size + this.running.size;
  }

  add(key: K, urgent: boolean = false): void {
    if (this.running.has(key)) return void this.running.set(key, urgent || this.running.get(key) === true);
    if (urgent) {
      this.normal.keys.delete(key);
      this.urgent.keys.add(key);
    } else if (!this.urgent.keys.has(key)) this.normal.keys.add(key);
    this.fill();
  }

  /** Replaces any earlier timer for the key. */
  addAfter(key: K, ms: number): void {
    clearTimeout(this.timers.get(key));
    if (this.signal.aborted) return;
    const due = (): void => {
      this.timers.delete(key);
      this.add(key);
    };
    this.timers.set(key, setTimeout(due, ms));
  }

  private fill(): void {
    while (this.running.size < this.concurrency && !this.signal.aborted) {
      const lane = this.urgent.keys.size > 0 ? this.urgent : this.normal;
      if (lane.keys.size === 0) return;
      const key = lane.take();
      this.running.set(key, undefined);
      void Promise.resolve()
        .then(() => this.work(key, lane === this.urgent))
        .then(() => {
          const again = this.running.get(key);
          this.running.delete(key);
          if (again === undefined) this.fill();
          else this.add(key, again);
        });
    }
  }
}

class Lane<K> {
  readonly keys = new Set<K>();
  // A new iterator would skip over every deleted entry again, which makes draining a Set quadratic.
  private readonly cursor = this.keys.values();

  /** Only when there is a key: an iterator that has reached the end stays there. */
  take(): K {
    const key = this.cursor.next().value as K;
    this.keys.delete(key);
    return key;
  }
}
