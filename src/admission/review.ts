import * as z from 'zod/mini';
import type { OwnerReference } from '../kube/objects.js';
import { readDependent, type Dependent } from '../recovery/dependent.js';

const reference = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
  controller: z.optional(z.boolean()),
  blockOwnerDeletion: z.optional(z.boolean()),
});
const ownerReferences = z.optional(z.array(reference));
const strings = z.optional(
  z.custom<Record<string, string>>((value) => typeof value === 'object' && value !== null),
);

const schema = z.object({
  apiVersion: z.literal('admission.k8s.io/v1'),
  kind: z.literal('AdmissionReview'),
  request: z.object({
    uid: z.string().check(z.minLength(1)),
    operation: z.enum(['DELETE', 'UPDATE']),
    kind: z.object({ kind: z.string() }),
    resource: z.object({ group: z.string(), version: z.string(), resource: z.string() }),
    userInfo: z.object({ username: z.string() }),
    dryRun: z.nullish(z.boolean()),
    options: z.nullish(
      z.object({
        preconditions: z.nullish(z.object({ uid: z.nullish(z.string()) })),
        propagationPolicy: z.nullish(z.string()),
      }),
    ),
    oldObject: z.object({
      // A deletecollection has no `request.name`, so the object itself says which it is.
      metadata: z.object({
        name: z.string(),
        namespace: z.optional(z.string()),
        uid: z.string(),
        resourceVersion: z.optional(z.string()),
        creationTimestamp: z.nullish(z.string()),
        deletionTimestamp: z.optional(z.string()),
        labels: strings,
        annotations: strings,
        ownerReferences,
      }),
      spec: z.optional(z.unknown()),
      status: z.optional(z.unknown()),
    }),
    object: z.nullish(z.object({ metadata: z.object({ ownerReferences }) })),
  }),
});

/** What the guard needs of an AdmissionReview. The objects in it, Secret data included, are dropped here. */
export interface Review {
  uid: string;
  user: string;
  dryRun: boolean;
  dependent: Dependent;
  createdAt?: string;
  change:
    | { operation: 'DELETE'; uidPrecondition: boolean; propagation?: string; expiredJob: boolean }
    | { operation: 'UPDATE'; references: OwnerReference[] };
}

/** Why a request is turned away, and with which HTTP status. */
export class BadRequest extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

/** A Job that the TTL controller will delete. */
function hasTtlAndFinished(spec: unknown, status: unknown): boolean {
  const { ttlSecondsAfterFinished } = (spec ?? {}) as { ttlSecondsAfterFinished?: number };
  const { conditions } = (status ?? {}) as { conditions?: ({ type?: string; status?: string } | null)[] };
  return (
    ttlSecondsAfterFinished !== undefined &&
    Array.isArray(conditions) &&
    conditions.some(
      (condition) => condition?.status === 'True' && ['Complete', 'Failed'].includes(condition.type ?? ''),
    )
  );
}

export function parseReview(body: string): Review {
  let json: unknown;
  try {
    json = JSON.parse(body);
  } catch {
    // The parser's own message would quote the body.
    throw new BadRequest(400, 'the body is not JSON, or is cut short');
  }
  const parsed = schema.safeParse(json);
  if (!parsed.success) {
    const field = parsed.error.issues[0]?.path.join('.') || 'the body';
    throw new BadRequest(
      400,
      `not an admission.k8s.io/v1 review of a DELETE or UPDATE: ${field} is missing or invalid`,
    );
  }
  const { uid, operation, kind, resource, userInfo, dryRun, options, oldObject, object } =
    parsed.data.request;
  if (operation === 'UPDATE' && !object)
    throw new BadRequest(400, 'the review of an UPDATE has no request.object');

  const { creationTimestamp, resourceVersion = '', ...metadata } = oldObject.metadata;
  const isJob = resource.group === 'batch' && resource.resource === 'jobs';
  return {
    uid,
    user: userInfo.username,
    dryRun: dryRun ?? false,
    dependent: readDependent({ ...resource, kind: kind.kind }, { ...metadata, resourceVersion }),
    createdAt: creationTimestamp ?? undefined,
    change:
      operation === 'UPDATE'
        ? { operation, references: object?.metadata.ownerReferences ?? [] }
        : {
            operation,
            uidPrecondition: !!options?.preconditions?.uid,
            propagation: options?.propagationPolicy ?? undefined,
            expiredJob: isJob && hasTtlAndFinished(oldObject.spec, oldObject.status),
          },
  };
}

export interface Refusal {
  code: number;
  reason: string;
  message: string;
  details?: { retryAfterSeconds: number };
}

export interface Answer {
  /** Missing when the request is allowed. */
  refusal?: Refusal;
  /** Runs once the reply is on its way. */
  afterReply?: () => void;
}

export const ALLOWED: Answer = {};

export function serializeAnswer(uid: string, { refusal }: Answer): string {
  const response = refusal ? { uid, allowed: false, status: refusal } : { uid, allowed: true };
  return JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response });
}
