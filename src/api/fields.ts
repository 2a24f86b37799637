import * as z from 'zod/mini';
import { DURATION } from './duration.js';

/** Adds the description that `kubectl explain` shows, and any OpenAPI keywords that zod cannot express. */
export function explain<T extends z.core.$ZodType>(description: string, schema: T, extra: object = {}): T {
  const copy = z.clone(schema);
  z.globalRegistry.add(copy, { description, ...extra });
  return copy;
}

export function text(maxLength: number, pattern?: RegExp): z.ZodMiniString<string> {
  const bounded = z.string().check(z.maxLength(maxLength));
  return pattern ? bounded.check(z.regex(pattern, `must match ${pattern.source}`)) : bounded;
}

export function listOf<T extends z.core.$ZodType>(item: T, max: number): z.ZodMiniArray<T> {
  return z.array(item).check(z.maxLength(max));
}

export const duration = text(48, DURATION);
export const time = explain('An RFC 3339 time.', z.string(), { format: 'date-time' });
export const apiGroup = text(253, /^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$/);
export const userName = text(512).check(z.minLength(1));

export const conditions = explain(
  'The latest observations.',
  z.array(
    z.object({
      type: z.string(),
      status: z.enum(['True', 'False', 'Unknown']),
      reason: z.optional(z.string()),
      message: z.optional(z.string()),
      observedGeneration: z.optional(z.int()),
      lastTransitionTime: z.optional(time),
    }),
  ),
  { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] },
);
