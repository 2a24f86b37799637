import { randomUUID } from 'node:crypto';
import { Agent, request } from 'undici';
import { webhooks } from './marks.js';

export function deletionReview(object, overrides = {}) {
  return {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: {
      uid: randomUUID(),
      operation: 'DELETE',
      kind: { group: '', version: 'v1', kind: 'ConfigMap' },
      resource: { group: '', version: 'v1', resource: 'configmaps' },
      userInfo: { username: 'system:serviceaccount:kube-system:generic-garbage-collector' },
      dryRun: true,
      oldObject: { ...object, metadata: { uid: randomUUID(), resourceVersion: '1', ...object.metadata } },
      ...overrides,
    },
  };
}

/** Reaches the collector's webhook as the apiserver does, from the registered URL and bundle. */
export async function collectorEndpoint(sandbox) {
  const { url, caBundle } = (await webhooks(sandbox)).find(({ name }) =>
    name.startsWith('collector.'),
  ).clientConfig;
  const ca = Buffer.from(caBundle, 'base64').toString();
  const dispatcher = sandbox.own(new Agent({ connect: { ca } }));
  const post = async (body, options = {}) => {
    const reply = await request(options.url ?? url, { method: 'POST', body, dispatcher, ...options });
    return { code: reply.statusCode, text: await reply.body.text() };
  };
  return { url, ca, post };
}

/** Returns a function that gives "allowed" or the refusal's message, for a dry-run deletion by the collector. */
export async function askCollector(sandbox, object) {
  const { post } = await collectorEndpoint(sandbox);
  return async () => {
    const { response } = JSON.parse((await post(JSON.stringify(deletionReview(object)))).text);
    return response.allowed ? 'allowed' : response.status.message;
  };
}
