import { InvalidArgumentError, Option, type Command } from 'commander';
import { durationMs } from '../api/duration.js';
import { messageOf } from '../kube/errors.js';
import { withClusterFlags } from './cluster.js';

/** Parsers for the values of flags. Commander puts the flag's name before their messages. */

export function integerFrom(min: number, max: number): (text: string) => number {
  return (text) => {
    if (!/^\d+$/.test(text) || Number(text) < min || Number(text) > max)
      throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
    return Number(text);
  };
}

function durationFrom(min: string): (text: string) => number {
  return (text) => {
    try {
      if (durationMs(text) < durationMs(min)) throw new Error(`It must be at least ${min}`);
      return durationMs(text);
    } catch (error) {
      throw new InvalidArgumentError(`${messageOf(error)}.`);
    }
  };
}

/** Its value is in milliseconds. */
export function durationOption(flag: string, description: string, min: string, initial: string): Option {
  const parse = durationFrom(min);
  return new Option(`${flag} <duration>`, description).argParser(parse).default(parse(initial), initial);
}

export function objectName(text: string): string {
  if (!/^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/.test(text))
    throw new InvalidArgumentError('It must be a Kubernetes name: lower-case letters, digits, "-" and ".".');
  return text;
}

/** For the commands that address the guard's own installation. */
export function withGuardFlags(command: Command): Command {
  return withClusterFlags(command).option(
    '-n, --namespace <name>',
    "the guard's namespace",
    objectName,
    'gc-guard',
  );
}

/** Aborts at the first SIGINT or SIGTERM. A second one ends the process. */
export function untilInterrupted(): AbortSignal {
  const stop = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stop.abort());
  return stop.signal;
}
