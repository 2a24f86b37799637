import { expect } from 'vitest';
import { configMap, manifest, referenceTo, uniqueName } from '../support/index.js';

/** Every way of really deleting an owner. Each case states its end, which must be the same with and without the guard. */

const CLUSTER_ROLE = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole' };
const blocking = (owner) => referenceTo(owner, { blockOwnerDeletion: true, controller: true });

export async function defineKinds(sandbox) {
  const [widget, clusterWidget] = await Promise.all([
    sandbox.defineKind(),
    sandbox.defineKind({ scope: 'Cluster' }),
  ]);
  return { widget, clusterWidget };
}

/** `armed` resolves when the dependents are protected, and the GC has seen them. */
export function cascades(
  sandbox,
  { widget, clusterWidget },
  armed = (dependents) => Promise.resolve(dependents),
) {
  const { objects } = sandbox;
  const ready = async (...dependents) => {
    await armed(dependents);
    await sandbox.kcm.collecting();
  };
  const ownersOf = async (object) =>
    (await objects.get(object))?.metadata.ownerReferences
      ?.filter(({ kind }) => kind !== 'Pin')
      .map(({ name }) => name);
  const unmarked = async (object) => {
    const { ownerReferences, labels, annotations } = (await objects.get(object)).metadata;
    return { ownerReferences, labels, annotations };
  };
  const family = async () => {
    const namespace = await objects.namespace();
    const owner = await objects.create(manifest(widget, namespace, 'owner'));
    const dependent = await objects.create(configMap(namespace, 'dependent', [blocking(owner)]));
    return { namespace, owner, dependent };
  };

  const cases = {
    async background() {
      const { owner, dependent } = await family();
      await ready(dependent);
      await objects.delete(owner, 'Background');
      await objects.gone(dependent);
    },

    async 'foreground, with grandchildren'() {
      const { namespace, owner, dependent } = await family();
      const child = await objects.create(manifest(widget, namespace, 'child', [blocking(owner)]));
      const last = configMap(namespace, 'grandchild', [blocking(child)]);
      const grandchild = await objects.create({
        ...last,
        metadata: { ...last.metadata, finalizers: ['example.com/wait'] },
      });
      await ready(dependent, child, grandchild);
      await objects.delete(owner, 'Foreground');
      await expect.poll(async () => (await objects.get(grandchild)).metadata.deletionTimestamp).toBeDefined();
      await objects.gone(dependent);
      expect(await objects.get(owner), 'the owner waits for its grandchild').toBeDefined();
      await objects.patch(grandchild, { metadata: { finalizers: null } });
      for (const object of [grandchild, child, owner]) await objects.gone(object);
    },

    async orphan() {
      const { owner, dependent } = await family();
      await ready(dependent);
      await objects.delete(owner, 'Orphan');
      await objects.gone(owner);
      await expect.poll(() => unmarked(dependent)).toEqual({});
    },

    async 'several owners'() {
      const namespace = await objects.namespace();
      const [first, second] = await objects.createAll(
        ['first', 'second'].map((name) => manifest(widget, namespace, name)),
      );
      const builtIn = await objects.create(configMap(namespace, 'built-in'));
      const dependent = await objects.create(
        configMap(
          namespace,
          'dependent',
          [first, builtIn, second].map((owner) => referenceTo(owner)),
        ),
      );
      await ready(dependent);
      await objects.delete(first);
      await expect.poll(() => ownersOf(dependent)).toEqual(['built-in', 'second']);
      await objects.delete(builtIn, 'Foreground');
      await expect.poll(() => ownersOf(dependent)).toEqual(['second']);
      await objects.delete(second);
      await objects.gone(dependent);
    },

    async 'namespace deletion'() {
      const { namespace, dependent } = await family();
      await ready(dependent);
      const object = manifest({ apiVersion: 'v1', kind: 'Namespace' }, undefined, namespace);
      await objects.delete(object);
      await objects.gone(object);
      expect(await objects.get(dependent)).toBeUndefined();
    },

    async 'an owner re-created under the same name'() {
      const { namespace, owner, dependent } = await family();
      await ready(dependent);
      await objects.delete(owner);
      const again = await objects.create(manifest(widget, namespace, 'owner'));
      const [late, adopted] = await objects.createAll([
        configMap(namespace, 'late', [referenceTo(owner)]),
        configMap(namespace, 'adopted', [referenceTo(again)]),
      ]);
      await objects.gone(dependent);
      await objects.gone(late);
      expect(await ownersOf(adopted)).toEqual(['owner']);
    },
  };

  for (const propagation of ['Background', 'Foreground', 'Orphan']) {
    cases[`a cluster-scoped owner and dependent, ${propagation}`] = async () => {
      const namespace = await objects.namespace();
      const owner = await objects.create(manifest(clusterWidget, undefined, uniqueName('owner')));
      const dependents = await objects.createAll([
        configMap(namespace, 'dependent', [blocking(owner)]),
        manifest(CLUSTER_ROLE, undefined, uniqueName('role'), [blocking(owner)]),
      ]);
      await ready(...dependents);
      await objects.delete(owner, propagation);
      await objects.gone(owner);
      for (const dependent of dependents) {
        if (propagation === 'Orphan') await expect.poll(() => unmarked(dependent)).toEqual({});
        else await objects.gone(dependent);
      }
    };
  }
  return cases;
}

/** Plays all the cases at once, and names those that fail. */
export async function playAll(cases) {
  const results = await Promise.allSettled(Object.values(cases).map((play) => play()));
  return Object.fromEntries(
    Object.keys(cases).flatMap((name, index) =>
      results[index].status === 'rejected' ? [[name, String(results[index].reason)]] : [],
    ),
  );
}
