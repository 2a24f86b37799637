import { hasCode, saysAbsent } from '../../src/kube/errors.js';
import type { ObjectMeta } from '../../src/kube/objects.js';
import { groupOf } from '../../src/kube/paths.js';
import { manifest, referenceTo, type Propagation, type Stored } from '../../src/sandbox/objects.js';
import { waitFor } from '../../src/sandbox/wait.js';
import type { Ledger } from './model.js';
import { KINDS, type Node, type Work } from './plan.js';
import type { World } from './world.js';

const PATIENCE = { timeoutMs: 120_000 };

/** Carries out the plan's work as an administrator, through whatever faults there are, and keeps the ledger. */
export class Workload implements Ledger {
  readonly nodes: Node[] = [];
  readonly deleted = new Map<string, Propagation>();
  /** Objects that were already gone when their turn came, which the end state could not show. */
  readonly lost: string[] = [];
  private readonly created = new Map<string, Stored>();

  constructor(
    private readonly world: World,
    private readonly namespace: string,
  ) {}

  do(work: Work): Promise<void> {
    return 'create' in work ? this.create(work.create) : this.delete(work.delete, work.propagation);
  }

  /** The metadata of this workload's objects, by name. */
  async observe(): Promise<Map<string, ObjectMeta>> {
    const { sandbox, kinds } = this.world;
    const lists = Object.entries(KINDS).map(([kind, { namespaced }]) => {
      return sandbox.objects.list(kinds[kind], namespaced ? this.namespace : undefined);
    });
    const ours = (await Promise.all(lists)).flat().filter(({ metadata }) => this.created.has(metadata.name));
    return new Map(ours.map(({ metadata }) => [metadata.name, metadata]));
  }

  private async create(node: Node): Promise<void> {
    const { sandbox, kinds, settings } = this.world;
    const { name, kind, owners } = node;
    const references = owners.map(({ name, block, beta }) => {
      const version = beta && { apiVersion: settings['version-unserved'].referenceVersion };
      return referenceTo(this.created.get(name)!, { blockOwnerDeletion: block, ...version });
    });
    const namespace = KINDS[kind].namespaced ? this.namespace : undefined;
    const object = { ...manifest(kinds[kind], namespace, name, references), spec: kinds[kind].spec };
    const attempt = () =>
      sandbox.objects.create(object).catch((error) => {
        // An earlier attempt got through, and its answer did not.
        if (hasCode(error, 409)) return sandbox.objects.get(object);
        throw error;
      });
    this.created.set(
      name,
      await waitFor(`the creation of ${name}`, () => this.warm() && attempt(), PATIENCE),
    );
    this.nodes.push(node);
  }

  private async delete(name: string, propagation: Propagation): Promise<void> {
    const { sandbox, log } = this.world;
    const object = this.created.get(name)!;
    const endpoint = { group: groupOf(object.apiVersion), resource: `${object.kind.toLowerCase()}s` };
    let attempts = 0;
    const attempt = async () => {
      attempts++;
      await sandbox.objects.delete(object, propagation).catch((error) => {
        if (!hasCode(error, 404) || !saysAbsent(error.status, endpoint, name) || !this.warm()) throw error;
        if (attempts === 1) this.lost.push(`${name} was deleted before its turn`);
      });
      return true;
    };
    log.deletedAt.set(name, Date.now());
    await waitFor(`the deletion of ${name}`, () => this.warm() && attempt(), PATIENCE);
    this.deleted.set(name, propagation);
  }

  private warm(): boolean {
    return !this.world.settings['aggregated-cold-start'].extension!.gadget.store.cold;
  }
}
