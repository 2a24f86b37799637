import type { ControllerManager } from '../../src/sandbox/controller-manager.js';
import type { Exchange } from '../../src/sandbox/proxy.js';
import type { Excuses } from './model.js';
import type { Node } from './plan.js';

interface Entry {
  at: number;
  exchange: Exchange;
  /** Of the controller manager, whose memory ends with it. */
  pid?: number;
  /** A fault that gives false 404s was in force. */
  duringLie: boolean;
}

const REFUSED = 403;

/** The GC's requests, as its proxy saw them, by the name of the object. */
export class CollectorLog implements Excuses {
  /** How many faults that give false 404s are in force. */
  lies = 0;
  /** From this time on the GC is known to have seen every object. */
  caughtUpAt = Infinity;
  readonly deletedAt = new Map<string, number>();
  /** Pinned when the faults ended, so the guard must repair their edges before it lifts the pin. */
  readonly pinned = new Set<string>();
  /** Guarded owners that existed when the leader was known to be watching, so it must see to their dependents. */
  readonly watched = new Set<string>();
  readonly watches = new Set<Exchange>();
  private readonly entries = new Map<string, Entry[]>();

  constructor(private readonly kcm: ControllerManager) {
    kcm.proxy.observe('request', (exchange) => {
      for (const watch of this.watches) if (watch.over) this.watches.delete(watch);
      if (exchange.watch) return void this.watches.add(exchange);
      const name = exchange.path.replace(/.*\//, '');
      if (!/-\d+-(\d+|anchor)$/.test(name)) return;
      this.entries.set(name, this.about(name));
      this.about(name).push({ at: Date.now(), exchange, pid: kcm.pid, duringLie: this.lies > 0 });
    });
  }

  reset(): void {
    this.caughtUpAt = Infinity;
    for (const record of [this.entries, this.deletedAt, this.pinned, this.watched]) record.clear();
  }

  about(name: string): Entry[] {
    return this.entries.get(name) ?? [];
  }

  refused(name: string): boolean {
    return this.about(name).some(({ exchange }) => exchange.code === REFUSED);
  }

  overlooked(dependent: Node, owner: string): boolean {
    const since = this.deletedAt.get(owner) ?? Infinity;
    const released = this.about(owner).find(({ at, exchange }) => at >= since && exchange.method === 'PATCH');
    const requests = this.about(dependent.name);
    const patches = requests.filter(({ exchange }) => exchange.method === 'PATCH' && exchange.code === 200);
    const deletion = requests.findLast(({ exchange }) => exchange.method === 'DELETE');
    if (!released || !deletion || deletion.at < released.at || patches.length >= dependent.owners.length)
      return false;
    return (
      since < this.caughtUpAt || this.dropped(dependent.name) || this.dropped(dependent.name, owner, since)
    );
  }

  forgot(name: string, owner?: string): boolean {
    if (owner === undefined) return this.dropped(name);
    return !this.watched.has(owner) && (this.dropped(name) || this.dropped(name, owner));
  }

  private dropped(name: string, owner = name, until = Infinity): boolean {
    const denial = this.about(owner).findLast(({ exchange, pid, duringLie }) => {
      return exchange.code === 404 && duringLie && pid === this.kcm.pid;
    });
    if (!denial || (owner !== name && this.pinned.has(name))) return false;
    return !this.about(name).some(
      ({ at, exchange }) => at > denial.at && at < until && exchange.code === REFUSED,
    );
  }
}
