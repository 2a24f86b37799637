import pMap from 'p-map';
import { isPin } from '../api/marks.js';
import type { OwnerReference } from '../kube/objects.js';
import { configMap, manifest, referenceTo, type Manifest, type Propagation, type Stored } from './objects.js';
import type { Sandbox } from './sandbox.js';
import { SCENARIOS, type ScenarioName, type Setting } from './scenarios.js';
import { Trigger } from './trigger.js';
import { waitFor, type Patience } from './wait.js';

export interface PlayOptions {
  /** How many dependents. Default 20. */
  count?: number;
  /** How many owners share them. Default: one each. */
  owners?: number;
  /** Default: a ConfigMap with that one reference. */
  dependent?: (namespace: string, name: string, reference: OwnerReference) => Manifest;
}

/** One run of a scenario, in a namespace of its own. The caller may act between any two steps. */
export class Play {
  private constructor(
    private readonly sandbox: Sandbox,
    readonly setting: Setting,
    private readonly trigger: Trigger,
    readonly namespace: string,
    readonly owners: Stored[],
    /** As they were created. Dependent `i` belongs to owner `i % owners.length`. */
    readonly dependents: Stored[],
  ) {}

  /** Creates the owners' API, the owners and the dependents. Nothing is wrong yet. */
  static async stage(sandbox: Sandbox, name: ScenarioName, options: PlayOptions = {}): Promise<Play> {
    const {
      count = 20,
      owners: ownerCount = count,
      dependent = (ns, id, ref) => configMap(ns, id, [ref]),
    } = options;
    const { objects } = sandbox;
    const setting = await SCENARIOS[name].prepare(sandbox);
    const { kind, spec, referenceVersion: apiVersion = kind.apiVersion } = setting;
    const namespace = await objects.namespace(name);
    const owners = await objects.createAll(
      Array.from({ length: ownerCount }, (_, i) => ({ ...manifest(kind, namespace, `owner-${i}`), spec })),
    );
    const dependents = await objects.createAll(
      Array.from({ length: count }, (_, i) => {
        const reference = referenceTo(owners[i % ownerCount] as Stored, {
          apiVersion,
          blockOwnerDeletion: true,
        });
        return dependent(namespace, `dependent-${i}`, reference);
      }),
    );
    const trigger = await Trigger.of(sandbox, kind, namespace);
    return new Play(sandbox, setting, trigger, namespace, owners, dependents);
  }

  /** How often the GC was told that a living owner is absent, up to the end of `begin`. */
  get falseAnswers(): number {
    return this.trigger.falseAnswers;
  }

  /** Restarts the controller manager and begins the fault. Resolves when the GC has acted on what it was told. */
  begin(): Promise<void> {
    return this.setting.begin(this.trigger);
  }

  /** Resolves when the owners are served again. The GC still remembers what it was told. */
  end(): Promise<void> {
    return this.setting.end();
  }

  /** The dependents that exist and are not terminating, as they are now. */
  async survivors(): Promise<Stored[]> {
    const kinds = new Map(this.dependents.map((each) => [`${each.apiVersion}/${each.kind}`, each]));
    const uids = new Set(this.dependents.map(({ metadata }) => metadata.uid));
    const lists = await pMap(kinds.values(), (each) =>
      this.sandbox.objects.list(each, each.metadata.namespace),
    );
    return lists.flat().filter(({ metadata }) => uids.has(metadata.uid) && !metadata.deletionTimestamp);
  }

  async lost(): Promise<number> {
    return this.dependents.length - (await this.survivors()).length;
  }

  /** Resolves when every dependent carries a pin. */
  async pinned(): Promise<void> {
    await waitFor('the dependents to be pinned', async () => {
      return (await this.survivors()).every(({ metadata }) => metadata.ownerReferences?.some(isPin));
    });
  }

  async deleteOwners(propagation?: Propagation): Promise<void> {
    await pMap(this.owners, (owner) => this.sandbox.objects.delete(owner, propagation), { concurrency: 16 });
  }

  /** Resolves when no dependent is left. */
  async collected(patience?: Patience): Promise<void> {
    const check = async (): Promise<true> => {
      const { length } = await this.survivors();
      if (length > 0) throw new Error(`${length} are left`);
      return true;
    };
    await waitFor('the dependents to be collected', check, patience);
  }
}
