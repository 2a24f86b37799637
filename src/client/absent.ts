import type { Verdict } from '../owners/verdict.js';
import { call } from './session.js';
import type { CallOptions, KubeConfigLike, Reference } from './types.js';

/**
 * Asks the apiserver whether an object exists. Act on its absence only when the verdict is `Gone`.
 *
 * No failure of the cluster rejects: it gives `Unknown`, with the reason. An object of an aggregated API or of a
 * deleted CRD can be `Gone` only while a `watch` of its kind runs on the same `KubeConfig`.
 */
export async function confirmAbsent(
  kubeConfig: KubeConfigLike,
  reference: Reference,
  { signal }: CallOptions = {},
): Promise<Verdict> {
  for (const field of ['apiVersion', 'kind', 'name'] as const) {
    if (typeof reference?.[field] !== 'string') throw new TypeError(`the reference needs a ${field} string`);
  }
  // A UID of another type would match no object, and so report a live one as replaced.
  for (const field of ['namespace', 'uid'] as const) {
    if (typeof (reference[field] ?? '') !== 'string') {
      throw new TypeError(`the reference's ${field} must be a string`);
    }
  }
  const verdict = await call(kubeConfig, signal, ({ inquiry }) => inquiry.verdict(reference));
  if (verdict.reason === 'InvalidScope') {
    return { ...verdict, message: `${reference.kind} is namespaced, and the reference has no namespace` };
  }
  return { ...verdict };
}
