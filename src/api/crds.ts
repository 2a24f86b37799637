import * as z from 'zod/mini';
import { GROUP, GUARD, GUARD_POLICIES, RESTART_WINDOWS, VERSION } from './names.js';
import { policySpec, policyStatus } from './policy.js';
import { windowSpec, windowStatus } from './window.js';

interface Definition {
  kind: string;
  plural: string;
  shortName: string;
  description: string;
  spec: z.core.$ZodType;
  status: z.core.$ZodType;
  /** Name, type, JSONPath and priority; priority 1 shows only with `-o wide`. */
  columns: [string, string, string, number?][];
}

function structural(schema: z.core.$ZodType): object {
  return z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    override: ({ jsonSchema }) => {
      // Kubernetes has no propertyNames, and needs no bounds on a plain integer.
      delete jsonSchema.propertyNames;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
}

/** The Helm release that may upgrade the CRDs. */
export interface Release {
  name: string;
  namespace: string;
}

export interface CustomResourceDefinition {
  apiVersion: string;
  kind: string;
  metadata: { name: string; labels: Record<string, string>; annotations: Record<string, string> };
  spec: object;
}

function crd(
  release: Release,
  { kind, plural, shortName, description, spec, status, columns }: Definition,
): CustomResourceDefinition {
  const properties = { spec: structural(spec), status: structural(status) };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: `${plural}.${GROUP}`,
      labels: { 'app.kubernetes.io/name': GUARD, 'app.kubernetes.io/managed-by': 'Helm' },
      annotations: {
        'meta.helm.sh/release-name': release.name,
        'meta.helm.sh/release-namespace': release.namespace,
        // Deleting a CRD deletes people's policies, so no tool may do it in passing.
        'helm.sh/resource-policy': 'keep',
        'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
        'kustomize.toolkit.fluxcd.io/prune': 'disabled',
      },
    },
    spec: {
      group: GROUP,
      scope: 'Cluster',
      names: {
        kind,
        plural,
        singular: kind.toLowerCase(),
        shortNames: [shortName],
        categories: ['gc-guard'],
      },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: { status: {} },
          schema: { openAPIV3Schema: { type: 'object', description, properties } },
          additionalPrinterColumns: [...columns, ['Age', 'date', '.metadata.creationTimestamp']].map(
            ([name, type, jsonPath, priority]) => ({
              name,
              type,
              jsonPath,
              ...(priority ? { priority } : {}),
            }),
          ),
        },
      ],
    },
  };
}

const conditionPath = (type: string, field: string = 'status'): string =>
  `.status.conditions[?(@.type=="${type}")].${field}`;

/** The CustomResourceDefinitions, from the same schemas that give the types and the validation. */
export function customResourceDefinitions(
  release: Release = { name: GUARD, namespace: GUARD },
): CustomResourceDefinition[] {
  return [
    crd(release, {
      kind: 'GuardPolicy',
      plural: GUARD_POLICIES.resource,
      shortName: 'gpol',
      description: 'Which dependents gc-guard protects, and how. An empty spec is the safe default.',
      spec: policySpec,
      status: policyStatus,
      columns: [
        ['Mode', 'string', '.spec.mode'],
        ['Ready', 'string', conditionPath('Ready')],
        ['Verified', 'string', conditionPath('CollectorVerified')],
        ['Stable', 'string', conditionPath('ControlPlaneStable')],
        ['Message', 'string', conditionPath('Ready', 'message'), 1],
      ],
    }),
    crd(release, {
      kind: 'RestartWindow',
      plural: RESTART_WINDOWS.resource,
      shortName: 'rwin',
      description: 'A time in which the API\'s "not found" is not to be trusted.',
      spec: windowSpec,
      status: windowStatus,
      columns: [
        ['Phase', 'string', '.status.phase'],
        ['Cause', 'string', '.status.cause'],
        ['Scope', 'string', '.status.scope'],
        ['Opened', 'string', '.status.openedAt'],
        ['Closed', 'string', '.status.closedAt'],
        ['Pins', 'integer', '.status.pins'],
        ['Reason', 'string', '.spec.reason', 1],
      ],
    }),
  ];
}
