import * as z from 'zod/mini';
import { explain, listOf, text } from './fields.js';

const NAME = '[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
const PREFIX = '[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*';
const KEY = new RegExp(`^(${PREFIX}[/])?${NAME}$`);
const labelValue = text(63, new RegExp(`^(${NAME})?$`));

const requirement = explain(
  'In and NotIn need values; Exists and DoesNotExist take none.',
  z
    .object({
      key: text(317, KEY),
      operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
      values: z.optional(listOf(labelValue, 256)),
    })
    .check(
      z.refine(
        ({ operator, values = [] }) => operator.endsWith('In') === values.length > 0,
        'In and NotIn need values; Exists and DoesNotExist take none',
      ),
    ),
  {
    anyOf: [
      { required: ['values'], properties: { operator: { enum: ['In', 'NotIn'] }, values: { minItems: 1 } } },
      { properties: { operator: { enum: ['Exists', 'DoesNotExist'] }, values: { maxItems: 0 } } },
    ],
  },
);

export const labelSelector = z.object({
  matchLabels: z.optional(
    // Only `readPolicy` checks the keys. A CEL rule could, but Helm and kubectl cannot apply one before 1.23.
    explain('Labels that must all be present.', z.record(text(317, KEY), labelValue), { maxProperties: 32 }),
  ),
  matchExpressions: z.optional(listOf(requirement, 32)),
});

export type LabelSelector = z.infer<typeof labelSelector>;
export type Labels = Record<string, string>;

export function isEmptySelector(selector: LabelSelector | undefined): boolean {
  return Object.keys(selector?.matchLabels ?? {}).length === 0 && !selector?.matchExpressions?.length;
}

export function selects(selector: LabelSelector | undefined, labels: Labels = {}): boolean {
  const valueOf = (key: string): string | undefined => (Object.hasOwn(labels, key) ? labels[key] : undefined);
  return (
    Object.entries(selector?.matchLabels ?? {}).every(([key, value]) => valueOf(key) === value) &&
    (selector?.matchExpressions ?? []).every(({ key, operator, values = [] }) => {
      const value = valueOf(key);
      if (operator === 'Exists' || operator === 'DoesNotExist')
        return (value !== undefined) === (operator === 'Exists');
      return (value !== undefined && values.includes(value)) === (operator === 'In');
    })
  );
}
