import { LRUCache } from 'lru-cache';
import { settleMs } from '../api/policy.js';
import { CRDS_KEY, readJson } from '../api/state.js';
import { METADATA_LIST } from '../kube/connection.js';
import { hasCode, saysAbsent } from '../kube/errors.js';
import { list } from '../kube/list.js';
import type { OwnerReference } from '../kube/objects.js';
import { API_SERVICES, CRDS, groupOf, kindKey, pathOf } from '../kube/paths.js';
import { upsert } from '../kube/singleton.js';
import { judge, type Evidence, type History, type Verdict } from '../owners/verdict.js';
import type { ApiServiceObject } from '../windows/apis.js';
import type { Cluster } from './context.js';

/** How many deleted CRDs are remembered. */
const MAX_DELETED = 500;
/** The owners of a kind share one list for this long. */
const LIST_MS = 250;

/** The leader's verdicts, which add history to a live read: for aggregated owners, and for deleted CRDs. */
export class Proof {
  private readonly deletedCrds = new LRUCache<string, Promise<boolean>>({ max: 100, ttl: 1000 });
  private readonly lists = new Map<string, { at: number; since: Promise<number> }>();
  private ledger: Record<string, string | undefined>;

  constructor(private readonly cluster: Cluster) {
    this.ledger = readJson(cluster.state.current?.data?.[CRDS_KEY]);
  }

  /**
   * Stores which kinds CRDs serve. A kind that is in the list and has no CRD has lost it, even if that happened
   * while no replica was running.
   */
  async recordCrds(signal: AbortSignal): Promise<void> {
    const { apis, connection, state } = this.cluster;
    const current = new Map(
      apis
        .crds()
        .filter((crd) => crd.established)
        .map((crd) => [kindKey(crd.group, crd.kind), crd.name]),
    );
    const deleted = Object.entries(this.ledger).filter(([key]) => !current.has(key));
    // A kind may move to an extension server, whose APIService can then vanish while its objects live on.
    const aggregated = new Set(
      apis
        .apiServices()
        .filter((service) => service.aggregated)
        .map(({ group }) => group),
    );
    const entries = [...deleted.slice(-MAX_DELETED), ...[...current].sort()];
    this.ledger = Object.fromEntries(
      entries.filter(([key]) => !aggregated.has(key.slice(key.indexOf('.') + 1))),
    );
    const text = JSON.stringify(this.ledger);
    if (text !== state.current?.data?.[CRDS_KEY])
      await upsert(connection, state.address, { data: { [CRDS_KEY]: text } }, { signal });
  }

  /** `absentSince`: since when every lookup of this owner has ended in `AggregatedNotFound`. Never rejects. */
  async verdict(
    reference: OwnerReference,
    namespace: string | undefined,
    absentSince?: number,
  ): Promise<Verdict> {
    const { witness, windows, sightings, policies } = this.cluster;
    const group = groupOf(reference.apiVersion);
    let evidence: Evidence = await witness.gather(reference, namespace);
    const live = judge(evidence);
    if (live.verdict !== 'Unknown') return live;

    const deletionSeen = sightings.departure(reference.uid)?.deleted ?? false;
    const history: History = { windowOpen: true, deletionSeen, absenceSettled: false, crdDeleted: false };
    if (live.reason !== 'AggregatedNotFound')
      history.crdDeleted = await this.crdDeleted(group, reference.kind);
    else if (!deletionSeen) {
      // Time with an empty list does not count, or a store's first object would condemn those still loading.
      const since = Math.max(absentSince ?? Infinity, await this.populatedSince(group, reference.kind));
      history.absenceSettled = Date.now() - since >= settleMs(policies());
      // The store may have finished loading between the read and the list, so the read must come last.
      if (history.absenceSettled) evidence = await witness.gather(reference, namespace);
    }
    history.windowOpen = windows.concerning([group]) !== undefined;
    return judge({ ...evidence, history });
  }

  /** Since when every list of the kind has had an object; `Infinity` if the latest had none. */
  private populatedSince(group: string, kind: string): Promise<number> {
    const key = kindKey(group, kind);
    const last = this.lists.get(key);
    if (last && Date.now() - last.at < LIST_MS) return last.since;
    const since = Promise.all([last?.since, this.hasObjects(group, kind)]).then(
      ([before = Infinity, populated]) => (populated ? Math.min(before, Date.now()) : Infinity),
    );
    this.lists.set(key, { at: Date.now(), since });
    return since;
  }

  private async hasObjects(group: string, kind: string): Promise<boolean> {
    const { connection, discovery } = this.cluster;
    const [resource] = (await discovery.kind(group, kind)).resources;
    if (!resource) return false;
    return connection
      .get<{ items: unknown[] | null }>(pathOf(resource), {
        query: { limit: '1' },
        accept: METADATA_LIST,
        deadlineMs: 5000,
      })
      .then(
        ({ items }) => !!items?.length,
        () => false,
      );
  }

  private crdDeleted(group: string, kind: string): boolean | Promise<boolean> {
    const key = kindKey(group, kind);
    const name = this.ledger[key];
    if (
      typeof name !== 'string' ||
      this.cluster.apis.crds().some((crd) => kindKey(crd.group, crd.kind) === key)
    )
      return false;
    const checking = this.deletedCrds.get(key) ?? this.nothingServes(group, name).catch(() => false);
    if (!this.deletedCrds.has(key)) this.deletedCrds.set(key, checking);
    return checking;
  }

  private async nothingServes(group: string, crd: string): Promise<boolean> {
    const { connection } = this.cluster;
    const absent = await connection.get(pathOf(CRDS, undefined, crd)).then(
      () => false,
      (error: unknown) => hasCode(error, 404) && saysAbsent(error.status, CRDS, crd),
    );
    if (!absent) return false;
    const services = await list<ApiServiceObject>(connection, pathOf(API_SERVICES));
    return !services.some(({ spec }) => spec.group === group && spec.service);
  }
}
