import * as z from 'zod/mini';
import type { KubeObject } from '../kube/objects.js';
import { apiGroup, conditions, duration, explain, listOf, text, time, userName } from './fields.js';

/** On windows that the guard made: `detected` or `breaker`. People's windows have none. */
export const ORIGIN_LABEL = 'gcguard.io/origin';

export const WINDOW_CAUSES = [
  'Declared',
  'Breaker',
  'GuardStarted',
  'ApiserverNotReady',
  'ConnectionLost',
  'ApiserverRestarted',
  'Unauthorized',
  'APIServiceUnavailable',
  'APIServiceDeleted',
  'WatchBroken',
  'CRDNotEstablished',
  'VersionUnserved',
  'GroupRemoved',
] as const;
export type WindowCause = (typeof WINDOW_CAUSES)[number];

export const windowSpec = z.object({
  reason: z.optional(explain('Why "not found" is not to be trusted.', text(1024))),
  groups: z.optional(explain('The API groups concerned. Default: the whole cluster.', listOf(apiGroup, 256))),
  user: z.optional(explain('Hold only the deletions of this identity, and affect nothing else.', userName)),
  start: z.optional(
    explain('When the window opens. Default: when it is created.', time, { format: 'date-time' }),
  ),
  duration: z.optional(
    explain('How long it stays open before it settles. Default: until it is deleted.', duration),
  ),
});

export const windowStatus = z.object({
  phase: z.optional(z.enum(['Pending', 'Open', 'Settling', 'Closed'])),
  cause: z.optional(explain('The first signal that opened the window.', z.string())),
  scope: z.optional(explain('What it concerns, in words.', z.string())),
  openedAt: z.optional(time),
  settlingAt: z.optional(time),
  closedAt: z.optional(time),
  pins: z.optional(explain('How many dependents that the window concerns are pinned.', z.int())),
  observedGeneration: z.optional(z.int()),
  conditions: z.optional(conditions),
});

export type WindowStatus = z.infer<typeof windowStatus>;
export type WindowPhase = NonNullable<WindowStatus['phase']>;

/** A declared window has the condition `Pinned`, which is True once every pin that it calls for is in place. */
export interface RestartWindow extends KubeObject {
  spec?: z.infer<typeof windowSpec>;
  status?: WindowStatus;
}
