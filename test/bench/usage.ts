import { readdirSync, readFileSync } from 'node:fs';
import type { Daemon } from '../../src/sandbox/daemon.js';

/** Linux reports CPU time in hundredths of a second on every architecture. */
const TICKS_PER_SECOND = 100;

/** What a process has used, as the kernel counts it. */
export function usage(daemon: Daemon) {
  if (!daemon.pid) throw new Error(`${daemon.name} has exited:\n${daemon.tail()}`);
  const status = readFileSync(`/proc/${daemon.pid}/status`, 'utf8');
  const mib = (field: string) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) / 1024;
  const stat = readFileSync(`/proc/${daemon.pid}/stat`, 'utf8')
    .replace(/^.*\) /, '')
    .split(' ');
  return {
    rssMiB: mib('VmRSS'),
    peakMiB: mib('VmHWM'),
    cpuSeconds: (Number(stat[11]) + Number(stat[12])) / TICKS_PER_SECOND,
    descriptors: readdirSync(`/proc/${daemon.pid}/fd`).length,
  };
}
