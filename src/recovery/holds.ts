import { isPin } from '../api/marks.js';
import { METADATA } from '../kube/connection.js';
import { hasCode, messageOf, saysAbsent } from '../kube/errors.js';
import type { KubeObject } from '../kube/objects.js';
import { pathOf } from '../kube/paths.js';
import { WorkQueue } from '../kube/queue.js';
import { backoff } from '../kube/time.js';
import type { Cluster } from './context.js';
import { describeDependent, readDependent, type Dependent } from './dependent.js';
import type { Marker } from './marker.js';
import type { Why } from './plan.js';

/** Past either bound the hold is left to the GC's next attempt, which is refused again. */
const MAX_WAITING = 100_000;
const MAX_ATTEMPTS = 20;

/** Turns refusals into holds, after the reply has been sent. Every replica does this. */
export class HoldWriter {
  private readonly waiting = new Map<string, { dependent: Dependent; why: Why; attempts: number }>();
  private readonly queue: WorkQueue<string>;

  constructor(
    private readonly cluster: Cluster,
    private readonly marker: Marker,
    private readonly signal: AbortSignal,
  ) {
    this.queue = new WorkQueue(16, signal, (uid) => this.write(uid));
  }

  /** Whether holds are being written, not counting those that wait to be tried again. */
  get busy(): boolean {
    return this.queue.size > 0;
  }

  request(dependent: Dependent, why: Why): void {
    if (this.waiting.has(dependent.uid) || this.waiting.size >= MAX_WAITING) return;
    this.waiting.set(dependent.uid, { dependent, why, attempts: 0 });
    this.queue.add(dependent.uid);
  }

  private needsHold(dependent: Dependent, why: Why): boolean {
    return (
      !dependent.terminating &&
      !(dependent.held && dependent.references.some(isPin)) &&
      dependent.references.some(({ uid }) => uid === why.owner.uid) &&
      !this.cluster.namespaces.get(dependent.namespace)?.terminating
    );
  }

  private async write(uid: string): Promise<void> {
    const entry = this.waiting.get(uid);
    if (!entry) return;
    const { type, namespace, name } = entry.dependent;
    try {
      let { dependent } = entry;
      if (entry.attempts++ > 0) {
        const { metadata } = await this.cluster.connection.get<KubeObject>(pathOf(type, namespace, name), {
          accept: METADATA,
        });
        dependent = readDependent(type, metadata);
      }
      if (dependent.uid === uid && this.needsHold(dependent, entry.why))
        await this.marker.hold(dependent, entry.why, this.signal);
    } catch (error) {
      const absent = hasCode(error, 404) && saysAbsent(error.status, type, name);
      if (!absent && entry.attempts < MAX_ATTEMPTS)
        return this.queue.addAfter(uid, backoff(entry.attempts, 20, 5000));
      if (!absent)
        this.cluster.log.error('cannot write a hold', {
          dependent: describeDependent(entry.dependent),
          error: messageOf(error),
        });
    }
    this.waiting.delete(uid);
  }
}
