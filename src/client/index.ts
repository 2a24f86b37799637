export type { KubeObject, ObjectMeta, OwnerReference } from '../kube/objects.js';
export type { Doubt, Verdict } from '../owners/verdict.js';
export { confirmAbsent } from './absent.js';
export { waitUntilServed } from './served.js';
export { waitUntilStable, type Stability, type StableOptions } from './stable.js';
export type { CallOptions, Kind, KubeConfigLike, Reference, ServedKind, WaitOptions } from './types.js';
export { watch, type WatchEvent, type WatchOptions } from './watch.js';
