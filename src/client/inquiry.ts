import type { Connection } from '../kube/connection.js';
import type { Discovery } from '../kube/discovery.js';
import type { OwnerReference } from '../kube/objects.js';
import { Witness } from '../owners/evidence.js';
import { Lookups } from '../owners/lookups.js';
import { judge, type Evidence, type Verdict } from '../owners/verdict.js';
import type { KindHistory } from './history.js';
import type { Reference } from './types.js';

/** Verdicts from live reads and, where those cannot prove an absence, from what running watches have seen. */
export class Inquiry {
  readonly histories = new Set<KindHistory>();
  private readonly witness: Witness;
  private readonly lookups: Lookups;
  private gathering = 0;

  constructor(connection: Connection, discovery: Discovery) {
    this.witness = new Witness(connection, discovery);
    this.lookups = new Lookups({ gather: (reference, namespace) => this.gather(reference, namespace) });
  }

  /** A lookup can outlast the deadline of its verdict. */
  get busy(): boolean {
    return this.gathering > 0;
  }

  /** Never rejects. */
  async verdict({ apiVersion, kind, name, namespace, uid }: Reference): Promise<Verdict> {
    const reference = { apiVersion, kind, name, uid: uid ?? '' };
    // A name, unlike a UID, can come back at any moment, so its lookup is neither shared nor remembered.
    return uid ? this.lookups.verdict(reference, namespace) : judge(await this.gather(reference, namespace));
  }

  private async gather(reference: OwnerReference, namespace: string | undefined): Promise<Evidence> {
    this.gathering++;
    try {
      const evidence = await this.witness.gather(reference, namespace);
      if (!reference.uid) {
        const uid = evidence.reads.find((read) => read.outcome === 'found')?.uid ?? '';
        evidence.reference = { ...reference, uid };
      }
      // Who may not read APIServices is held to the stricter rule, the one for aggregated APIs.
      const unsure = typeof evidence.origin === 'object' && evidence.origin.doubt === 'Forbidden';
      for (const history of this.histories) {
        if (!history.covers(reference, namespace)) continue;
        const informed: Evidence = {
          ...evidence,
          origin: unsure ? 'aggregated' : evidence.origin,
          history: await history.recall(reference, namespace, judge(evidence)),
        };
        if (judge(informed).verdict === 'Gone') return informed;
      }
      return evidence;
    } finally {
      this.gathering--;
    }
  }
}
