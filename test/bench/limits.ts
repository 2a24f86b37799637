/**
 * The worst that the apiserver can send, each case to a new guard process. Memory is the process's peak RSS, against
 * the chart's limit, and the slowest answer is set against the registered timeout. For a stall, the apiserver is
 * stopped with SIGSTOP; each review then names another owner, and each must be refused.
 */
import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { CHART } from '../../src/sandbox/guard.js';
import { collectorWebhook, type Bench } from './bench.js';
import { absentOwner, COUNTER, deletionReview, sendReviews } from './load.js';
import { absolute, type Row } from './report.js';
import { usage } from './usage.js';

const MIB = 2 ** 20;

export async function limits(bench: Bench): Promise<Row[]> {
  const values = load(readFileSync(`${CHART}/values.yaml`, 'utf8')) as {
    resources: { limits: { memory: string } };
  };
  const limitMiB = Number(/^(\d+)Mi$/.exec(values.resources.limits.memory)?.[1]);
  const many = bench.size(500, 50);
  const rows: Row[] = [];
  for (const { title, bytes, connections, stalled } of [
    { title: `${many} reviews of 1 MiB, 20 at once`, bytes: MIB, connections: 20, stalled: false },
    { title: `${many} reviews at once, apiserver stalled`, bytes: 200, connections: many, stalled: true },
    {
      title: `${many} reviews of 1 MiB at once, apiserver stalled`,
      bytes: MIB,
      connections: many,
      stalled: true,
    },
  ]) {
    const { sandbox, release, widget } = await bench.stage();
    const webhook = await collectorWebhook(sandbox);
    const review = deletionReview('default', absentOwner(widget, COUNTER), bytes);
    await sendReviews(webhook, { review, allowed: true, connections: 1, reviews: 1 });
    if (stalled) void sandbox.apiserver.kill('SIGSTOP');
    const { slowestMs } = await sendReviews(webhook, {
      review,
      allowed: !stalled,
      connections,
      reviews: many,
    });
    rows.push(
      absolute(`${title}: slowest answer`, slowestMs / 1000, 's', { atMost: webhook.timeoutSeconds }),
      absolute('… peak RSS', usage(release.guard).peakMiB, 'MiB', { atMost: limitMiB }),
    );
    if (stalled) void sandbox.apiserver.kill('SIGCONT');
  }
  return rows;
}
