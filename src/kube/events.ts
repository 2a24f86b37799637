import { randomBytes } from 'node:crypto';
import PQueue from 'p-queue';
import type { Log } from '../telemetry/log.js';
import type { Connection } from './connection.js';
import { messageOf } from './errors.js';
import { timestamp } from './objects.js';
import { EVENTS, pathOf } from './paths.js';

/** Events are best effort: past this backlog they are dropped. */
const MAX_WAITING = 25_000;

export interface Subject {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  uid: string;
}

/** At most `qps` tasks a second, spread over the second. */
export function rateLimited(qps: number): PQueue {
  const intervalCap = Math.ceil(qps / 10);
  return new PQueue({ concurrency: 16, intervalCap, interval: (1000 * intervalCap) / qps });
}

export class Events {
  private readonly queue: PQueue;

  constructor(
    private readonly connection: Connection,
    private readonly log: Log,
    qps: number,
  ) {
    this.queue = rateLimited(qps);
  }

  record(subject: Subject, type: 'Normal' | 'Warning', reason: string, message: string): void {
    if (this.queue.size >= MAX_WAITING) return;
    const { apiVersion, kind, namespace, name, uid } = subject;
    const at = Date.now();
    void this.queue
      .add(() =>
        this.connection.create(pathOf(EVENTS, namespace ?? 'default'), {
          metadata: { name: `gc-guard.${randomBytes(10).toString('hex')}` },
          involvedObject: { apiVersion, kind, namespace, name, uid },
          type,
          reason,
          message: message.slice(0, 1000),
          source: { component: 'gc-guard' },
          firstTimestamp: timestamp(at),
          lastTimestamp: timestamp(at),
          count: 1,
        }),
      )
      .catch((error: unknown) =>
        this.log.debug('cannot record an Event', { reason, error: messageOf(error) }),
      );
  }

  get busy(): boolean {
    return this.queue.size + this.queue.pending > 0;
  }

  stop(): void {
    this.queue.clear();
  }
}
