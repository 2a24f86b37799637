// Copies the text of each Note into a ConfigMap, and deletes the ConfigMap with the Note.
// The import below is all that differs from an operator on '@dot-i/k8s-operator'.
import { fileURLToPath } from 'node:url';
import Operator, { ResourceEventType } from 'gc-guard/operator';

/** For `catch`: lets one HTTP status pass. */
const unless = (code) => (error) => {
  if (error.statusCode !== code) throw error;
};

class NoteOperator extends Operator {
  async init() {
    const crd = fileURLToPath(new URL('crd.yaml', import.meta.url));
    const { group, versions, plural } = await this.registerCustomResourceDefinition(crd);
    await this.watchResource(group, versions[0].name, plural, (event) => this.reconcile(event));
  }

  async reconcile({ type, meta, object }) {
    const name = `note-${meta.name}`;
    if (type === ResourceEventType.Deleted) {
      await this.k8sApi.deleteNamespacedConfigMap(name, meta.namespace).catch(unless(404));
    } else {
      const { generation } = object.metadata;
      if (object.status?.observedGeneration === generation) return;
      const copy = {
        metadata: { name, labels: { 'example.com/note': 'true' } },
        data: { text: object.spec?.text ?? '' },
      };
      const created = await this.k8sApi.createNamespacedConfigMap(meta.namespace, copy).catch(unless(409));
      if (!created) await this.k8sApi.replaceNamespacedConfigMap(name, meta.namespace, copy);
      await this.patchResourceStatus(meta, { observedGeneration: generation });
    }
    this.logger.info(`${type} ${meta.namespace}/${meta.name}`);
  }
}

const operator = new NoteOperator(console);
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => operator.stop());
await operator.start();
