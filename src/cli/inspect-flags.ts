import { Command, InvalidArgumentError, Option } from 'commander';
import { withClusterFlags, type ClusterFlags } from './cluster.js';

const FORMATS = ['table', 'wide', 'json', 'yaml'] as const;
export type Format = (typeof FORMATS)[number];

export interface InspectFlags extends ClusterFlags {
  output: Format;
  namespace?: string;
  allNamespaces?: boolean;
}

/** commander keeps the "=" of `-o=json`, which kubectl accepts. */
function shortValue(text: string): string {
  return text.replace(/^=/, '');
}

function parseFormat(text: string): Format {
  const format = FORMATS.find((each) => each === shortValue(text));
  if (!format) throw new InvalidArgumentError(`Choose one of ${FORMATS.join(', ')}.`);
  return format;
}

/** A command that talks to a cluster and prints a result. `more` ends its help. */
export function inspectCommand(name: string, description: string, more: string): Command {
  return withClusterFlags(new Command(name).description(description))
    .addOption(
      new Option('-o, --output <format>', `one of ${FORMATS.join(', ')}`)
        .argParser(parseFormat)
        .default('table'),
    )
    .addHelpText('after', more);
}

export function namespaceOption(description: string): Option {
  return new Option('-n, --namespace <name>', description).argParser(shortValue);
}

export function allNamespacesOption(description: string): Option {
  return new Option('-A, --all-namespaces', description).conflicts('namespace');
}
