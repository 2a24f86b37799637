import type { ChildProcess } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { messageOf } from '../kube/errors.js';
import { Hopeless, waitFor } from './wait.js';
import type { Workspace } from './workspace.js';

/** A long-running program that can be killed and started again. Its log spans all of its lives. */
export class Daemon {
  private child?: ChildProcess;
  /** How long `until` waits. */
  patienceMs = 120_000;
  /** The exit code of the latest life; `null` after a signal. */
  exited: Promise<number | null> = Promise.resolve(null);

  constructor(
    protected readonly workspace: Workspace,
    readonly name: string,
  ) {}

  /** Missing while it does not run. */
  get pid(): number | undefined {
    return this.child?.pid;
  }

  launch(file: string, args: string[], env?: NodeJS.ProcessEnv): void {
    if (this.child) throw new Error(`${this.name} is already running`);
    const child = (this.child = this.workspace.spawn(
      file,
      args,
      this.workspace.path(`${this.name}.log`),
      env,
    ));
    this.exited = new Promise<number | null>((resolve) => {
      child.once('exit', resolve).once('error', (error) => {
        this.workspace.write(`${this.name}.log`, error.message);
        resolve(null);
      });
    }).finally(() => (this.child = undefined));
  }

  /** Resolves with the exit code once the process is gone. */
  kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<number | null> {
    this.child?.kill(signal);
    return this.exited;
  }

  /** A graceful stop. */
  stop(): Promise<number | null> {
    return this.kill('SIGTERM');
  }

  log(): string {
    const file = this.workspace.path(`${this.name}.log`);
    return existsSync(file) ? readFileSync(file, 'utf8') : '';
  }

  tail(lines: number = 20): string {
    const last = this.log().trimEnd().split('\n').slice(-lines);
    return last
      .map((line) => (line.length > 600 ? `${line.slice(0, 200)} ... ${line.slice(-400)}` : line))
      .join('\n');
  }

  /** Waits for a condition that needs this program. A failure quotes its log. */
  async until(what: string, check: () => unknown): Promise<void> {
    try {
      await waitFor(
        what,
        () => {
          if (!this.child) throw new Hopeless(`${this.name} exited during the wait for ${what}`);
          return check();
        },
        { timeoutMs: this.patienceMs },
      );
    } catch (error) {
      throw new Error(`${messageOf(error)}\n${this.tail()}`);
    }
  }
}
