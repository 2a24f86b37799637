// A Pepr module with one policy: allow at once, or, with LOOKUP set, only when the owner is not found.
import { createRequire } from 'node:module';

const { PEPR_HOME, PORT, LOOKUP } = process.env;
const { a, Capability, K8s, PeprModule } = createRequire(`${PEPR_HOME}/`)('pepr');

async function verify(request) {
  const { namespace, ownerReferences } = request.Raw.metadata;
  const [{ apiVersion, kind, name, uid }] = ownerReferences;
  const [group, version] = apiVersion.split('/');
  try {
    const owner = await K8s(a.GenericKind, { kindOverride: { group, version, kind } })
      .InNamespace(namespace)
      .Get(name);
    return owner.metadata.uid === uid ? request.Deny('the owner exists') : request.Approve();
  } catch (error) {
    const absent = error.status === 404 && error.data?.details?.name === name;
    return absent ? request.Approve() : request.Deny(`the lookup failed: ${error.status}`);
  }
}

const capability = new Capability({ name: 'bench', description: 'bench' });
capability
  .When(a.ConfigMap)
  .IsDeleted()
  .Validate(LOOKUP ? verify : (request) => request.Approve());

const pepr = {
  uuid: `bench-${PORT}`,
  onError: 'reject',
  webhookTimeout: 10,
  alwaysIgnore: { namespaces: [] },
};
// A bare port would bind every interface.
new PeprModule({ description: 'bench', pepr }, [capability], { deferStart: true }).start({
  host: '127.0.0.1',
  port: Number(PORT),
});
