import { groupOf } from '../kube/paths.js';
import { pause } from '../kube/time.js';
import type { ControllerManager } from './controller-manager.js';
import type { Kind } from './objects.js';
import type { Exchange } from './proxy.js';
import type { Sandbox } from './sandbox.js';

/** Lets the GC work through the dependents' list, which it does in memory and so without a sign. */
const HEAD_START_MS = 500;

/**
 * Has the GC look at the owners while a fault lasts. In life that follows every start or failover of the controller
 * manager: a dependent that it sees before the owner makes it look the owner up. Requests are delayed, never changed.
 */
export class Trigger {
  /** Lookups that got 404, and lists of a cold server. */
  falseAnswers = 0;

  private constructor(
    private readonly kcm: ControllerManager,
    private readonly owners: { group: string; resource: string; namespace: string },
  ) {}

  static async of({ kcm, objects }: Sandbox, kind: Kind, namespace: string): Promise<Trigger> {
    const resource = (await objects.path(kind)).replace(/.*\//, '');
    return new Trigger(kcm, { group: groupOf(kind.apiVersion), resource, namespace });
  }

  /** Restarts the controller manager and holds its lookups of the owners until `fault` has run. */
  async atLookup(fault: () => unknown): Promise<void> {
    const { kcm } = this;
    await kcm.kill();
    const lookups = kcm.proxy.record((exchange) => this.isLookup(exchange));
    const dependents = kcm.proxy.record(({ path, watch }) => watch && path === '/api/v1/configmaps');
    const letList = kcm.proxy.inject((exchange) => this.isList(exchange), 'stall');
    const letLookUp = kcm.proxy.inject((exchange) => this.isLookup(exchange), 'stall');
    try {
      await kcm.spawn();
      await kcm.until('the GC to list the dependents', () => dependents.seen.length);
      await pause(HEAD_START_MS);
      letList();
      await kcm.until('the GC to look up an owner', () => lookups.seen.length);
      await fault();
      letLookUp();
      await this.acted();
      this.falseAnswers += lookups.seen.filter(({ code }) => code === 404).length;
    } finally {
      for (const undo of [lookups.stop, dependents.stop, letList, letLookUp]) undo();
    }
  }

  /** Runs `fault`, which must break the GC's watch of the owners, and lets the GC list them again. */
  async atRelist(fault: () => unknown): Promise<void> {
    const { kcm } = this;
    await kcm.restart();
    const { seen, stop } = kcm.proxy.record((exchange) => this.isList(exchange));
    try {
      await fault();
      await kcm.until('the GC to list the owners again', () => {
        const listed = seen.findIndex(({ watch, code }) => !watch && code === 200);
        return listed >= 0 && seen.slice(listed).some(({ watch }) => watch);
      });
      this.falseAnswers++;
      await this.acted();
    } finally {
      stop();
    }
  }

  /** The GC's queue is in order: one round takes it past the owners, and the next past their dependents. */
  private async acted(): Promise<void> {
    const { kcm } = this;
    const { seen, stop } = kcm.proxy.record(({ watch }) => !watch);
    try {
      await kcm.collecting();
      await kcm.collecting();
    } finally {
      stop();
    }
    await kcm.until("the answers to the GC's requests", () => seen.every(({ over }) => over));
  }

  private below({ path }: Exchange): string | undefined {
    const [, , group, , ...rest] = path.split('/');
    return group === this.owners.group ? rest.join('/') : undefined;
  }

  private isList(exchange: Exchange): boolean {
    return this.below(exchange) === this.owners.resource;
  }

  private isLookup(exchange: Exchange): boolean {
    const { namespace, resource } = this.owners;
    return (
      exchange.method === 'GET' && !!this.below(exchange)?.startsWith(`namespaces/${namespace}/${resource}/`)
    );
  }
}
