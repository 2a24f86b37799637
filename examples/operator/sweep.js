// Deletes the ConfigMaps of Notes that went while the operator was not running.
// Usage: node sweep.js NAMESPACE
import { CoreV1Api, KubeConfig } from '@kubernetes/client-node';
import { confirmAbsent, waitUntilStable } from 'gc-guard/client';

const namespace = process.argv[2] ?? 'default';
const kubeConfig = new KubeConfig();
kubeConfig.loadFromDefault();
const core = kubeConfig.makeApiClient(CoreV1Api);
const signal = AbortSignal.timeout(600_000);

await waitUntilStable(kubeConfig, { signal, onWait: (why) => console.log(`waiting: ${why}`) });

const { items } = await core.listNamespacedConfigMap({ namespace, labelSelector: 'example.com/note' });
for (const { metadata } of items) {
  const { name, uid, resourceVersion } = metadata;
  const note = { apiVersion: 'example.com/v1', kind: 'Note', namespace, name: name.replace(/^note-/, '') };
  const { verdict, message } = await confirmAbsent(kubeConfig, note, { signal });
  if (verdict === 'Gone') {
    await core.deleteNamespacedConfigMap({
      namespace,
      name,
      body: { preconditions: { uid, resourceVersion } },
    });
  }
  console.log(`${verdict === 'Gone' ? 'deleted' : 'kept'} ${name}: ${message}`);
}
