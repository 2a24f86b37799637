import { spawn, type ChildProcess, type ChildProcessByStdio } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import type { Writable } from 'node:stream';
import type { Ports } from './ports.js';

/**
 * Each line on its input lists the processes that now run. The input ends when the parent does, for whatever reason,
 * SIGKILL included, which no handler inside the parent could match.
 */
const REAPER = `
PATH=$PATH:/bin:/usr/bin
while read -r line; do pids=$line; done
[ -z "$pids" ] || kill -9 $pids
rm -rf "$1" || { sleep 1; rm -rf "$1"; }`;

export interface Outcome {
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  input?: string;
  env?: NodeJS.ProcessEnv;
  /** `false` resolves on any exit code. By default, all but 0 reject. */
  check?: boolean;
}

/** A temporary folder and the processes that work in it. Neither outlives this process. */
export class Workspace {
  readonly dir = mkdtempSync(path.join(tmpdir(), 'gc-guard-'));
  private readonly children = new Set<ChildProcess>();
  private readonly reaper: ChildProcessByStdio<Writable, null, null>;
  private closing?: Promise<void>;

  constructor(readonly ports: Ports) {
    // Detached, or Ctrl-C would reach it too.
    this.reaper = spawn('/bin/sh', ['-c', REAPER, 'gc-guard-reaper', this.dir], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
  }

  path(name: string): string {
    return path.join(this.dir, name);
  }

  /** Writes text as it is and anything else as JSON, and returns the path. */
  write(name: string, content: unknown): string {
    writeFileSync(this.path(name), typeof content === 'string' ? content : JSON.stringify(content), {
      mode: 0o600,
    });
    return this.path(name);
  }

  /** Starts a program whose output is appended to `log`. */
  spawn(file: string, args: string[], log: string, env?: NodeJS.ProcessEnv): ChildProcess {
    const output = openSync(log, 'a');
    try {
      return this.adopt(file, args, ['ignore', output, output], env);
    } finally {
      closeSync(output);
    }
  }

  /** Runs a program to its end. */
  async run(file: string, args: string[], { input, env, check = true }: RunOptions = {}): Promise<Outcome> {
    const child = this.adopt(file, args, ['pipe', 'pipe', 'pipe'], env);
    const outcome: Outcome = { code: null, stdout: '', stderr: '' };
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream]?.setEncoding('utf8').on('data', (text: string) => (outcome[stream] += text));
    }
    // A program may exit without reading its input.
    child.stdin?.on('error', () => undefined).end(input);
    [outcome.code] = (await once(child, 'close')) as [number | null];
    if (check && outcome.code !== 0) {
      const command = [path.basename(file), ...args].join(' ');
      throw new Error(`${command} exited with ${outcome.code}: ${(outcome.stderr || outcome.stdout).trim()}`);
    }
    return outcome;
  }

  close(): Promise<void> {
    return (this.closing ??= (async () => {
      await Promise.all(
        [...this.children].map((child) => child.kill('SIGKILL') && once(child, 'exit')) as Promise<unknown>[],
      );
      this.reaper.stdin.end();
      await once(this.reaper, 'exit');
      this.ports.release();
    })());
  }

  private adopt(
    file: string,
    args: string[],
    stdio: ('ignore' | 'pipe' | number)[],
    env?: NodeJS.ProcessEnv,
  ): ChildProcess {
    if (this.closing) throw new Error('the sandbox is closed');
    // Nothing that points at the user's own cluster, proxy or Helm state may reach a child.
    const inherited = Object.entries(process.env).filter(
      ([name]) => !/^(KUBE|HELM|ETCD)|_PROXY$/i.test(name),
    );
    const child = spawn(file, args, {
      stdio,
      env: {
        ...Object.fromEntries(inherited),
        HOME: this.dir,
        XDG_CACHE_HOME: undefined,
        XDG_CONFIG_HOME: undefined,
        XDG_DATA_HOME: undefined,
        ...env,
      },
    });
    if (child.pid === undefined) return child;
    const report = (): void => {
      this.reaper.stdin.write(`${[...this.children].map(({ pid }) => pid).join(' ')}\n`);
    };
    this.children.add(child);
    report();
    return child.once('exit', () => {
      this.children.delete(child);
      report();
    });
  }
}
