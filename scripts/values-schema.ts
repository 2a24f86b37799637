import * as z from 'zod/mini';
import { duration, text } from '../src/api/fields.js';
import { policySpec } from '../src/api/policy.js';
import { LOG_LEVELS } from '../src/telemetry/log.js';

const flag = z.boolean();
const name = z.string().check(z.minLength(1));
const names = z.array(z.string()).check(z.minLength(1));
const strings = z.record(z.string(), z.string());
/** Passed on to Kubernetes, which validates it. */
const fragment = z.record(z.string(), z.unknown());
const fragments = z.array(fragment);
const between = (min: number, max: number) => z.int().check(z.minimum(min), z.maximum(max));
const port = between(1, 65535);
/** The container has no right to bind a lower one. */
const containerPort = between(1024, 65535);
const seconds = between(1, 365 * 86_400);
const rules = z.array(z.object({ apiGroups: names, resources: names }));

const values = z.object({
  // Helm adds `global` to a subchart's values, and a parent chart's condition is usually `enabled`.
  global: z.optional(fragment),
  enabled: z.optional(flag),
  policy: z.optional(policySpec),
  image: z.object({
    repository: name,
    tag: text(128, /^([A-Za-z0-9_][-A-Za-z0-9_.]*)?$/),
    digest: text(71, /^(sha256:[0-9a-f]{64})?$/),
    pullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']),
  }),
  imagePullSecrets: z.array(z.object({ name })),
  replicas: between(0, 100),
  logLevel: z.enum(LOG_LEVELS),
  writeQps: between(1, 10_000),
  shutdownDelaySeconds: between(0, 300),
  extraArgs: z.array(name),
  extraEnv: fragments,
  resources: z.optional(z.partial(z.object({ requests: fragment, limits: fragment }))),
  podSecurityContext: fragment,
  securityContext: fragment,
  priorityClassName: z.string(),
  nodeSelector: z.optional(strings),
  tolerations: fragments,
  affinity: fragment,
  topologySpreadConstraints: fragments,
  podDisruptionBudget: z.object({ enabled: flag, maxUnavailable: between(1, 100) }),
  commonLabels: strings,
  podLabels: strings,
  podAnnotations: strings,
  serviceAccount: z.object({ annotations: strings }),
  hostNetwork: flag,
  webhook: z.object({ port: containerPort, servicePort: port, annotations: z.optional(strings) }),
  metrics: z.object({ port: containerPort }),
  certificates: z.object({
    lifetime: duration,
    certManager: z.object({
      enabled: flag,
      issuerRef: z.partial(z.object({ name, kind: name, group: name })),
    }),
  }),
  rbac: z.object({ owners: rules, dependents: rules, deleteVerb: flag }),
  admissionPolicy: z.object({ enabled: flag }),
  crds: z.object({ upgrade: flag }),
  uninstall: z.object({ drainTimeout: duration }),
  networkPolicy: z.object({
    enabled: flag,
    webhookFrom: fragments,
    metricsFrom: fragments,
    apiserverTo: fragments,
    apiserverPorts: z.array(port).check(z.minLength(1)),
  }),
  flowSchema: z.object({ enabled: flag, priorityLevel: name, matchingPrecedence: between(2, 10_000) }),
  serviceMonitor: z.object({ enabled: flag, labels: strings, interval: duration }),
  prometheusRule: z.object({
    enabled: flag,
    labels: strings,
    alertLabels: strings,
    runbookUrl: name,
    holdAgeSeconds: seconds,
    windowAgeSeconds: seconds,
    certificateExpirySeconds: seconds,
  }),
  dashboard: z.object({ enabled: flag, labels: strings }),
});

function at(path: string, schema: object): object {
  return path.split('.').reduceRight((inner, key) => ({ properties: { [key]: inner } }), schema);
}

function implies(description: string, condition: object, consequence: object): object {
  return { description, if: condition, then: consequence };
}

const hasIssuer = at('certificates.certManager.issuerRef', { minProperties: 1 });

const consistency = [
  implies(
    "A NetworkPolicy does not apply on the host's network.",
    at('networkPolicy.enabled', { const: true }),
    at('hostNetwork', { const: false }),
  ),
  implies(
    'An issuer is used only with cert-manager, and has a name.',
    hasIssuer,
    at('certificates.certManager', {
      properties: { enabled: { const: true }, issuerRef: { required: ['name'] } },
    }),
  ),
  implies(
    'An image has a tag or a digest.',
    at('image.digest', { minLength: 1 }),
    at('image.tag', { const: '' }),
  ),
];

/** The chart's values.schema.json. Its `policy` comes from the same schema as the CRD. */
export function valuesSchema(): object {
  return { ...z.toJSONSchema(values, { target: 'draft-7' }), allOf: consistency };
}
