import { manifest, uniqueName, type Kind, type Manifest, type Objects } from './objects.js';
import { waitFor } from './wait.js';

export interface CustomKindOptions {
  /** Default: a new group. */
  group?: string;
  /** Default `Widget`. Its plural is the lower case and an "s". */
  kind?: string;
  /** The first is stored. Default: `v1` and `v1beta1`. */
  versions?: string[];
  scope?: 'Namespaced' | 'Cluster';
}

export interface CustomKind extends Kind {
  group: string;
  resource: string;
  crd: Manifest;
  /** Serves a version or stops serving it, and resolves when the apiserver does as told. */
  serve(version: string, served: boolean): Promise<void>;
}

/** Creates a CRD that takes any content, and resolves when it is served. */
export async function defineKind(objects: Objects, options: CustomKindOptions = {}): Promise<CustomKind> {
  const { group = `${uniqueName('crd')}.example.com`, kind = 'Widget' } = options;
  const { versions = ['v1', 'v1beta1'], scope = 'Namespaced' } = options;
  const resource = `${kind.toLowerCase()}s`;
  const specs = versions.map((name, index) => ({
    name,
    served: true,
    storage: index === 0,
    schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
    subresources: { status: {} },
  }));
  const definition = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };
  const crd = await objects.create({
    ...manifest(definition, undefined, `${resource}.${group}`),
    spec: { group, scope, names: { kind, plural: resource }, versions: specs },
  });
  const untilServed = async (version: string, served: boolean): Promise<void> => {
    const collection = { apiVersion: `${group}/${version}`, kind };
    await waitFor(`${collection.apiVersion} ${kind} to be served: ${served}`, async () => {
      return (await objects.serves(collection)) === served;
    });
  };
  for (const version of versions) await untilServed(version, true);
  return {
    apiVersion: `${group}/${versions[0]}`,
    kind,
    group,
    resource,
    crd,
    async serve(version, served) {
      for (const spec of specs) if (spec.name === version) spec.served = served;
      await waitFor('the CRD to be patched', () => objects.patch(crd, { spec: { versions: specs } }));
      await untilServed(version, served);
    },
  };
}
