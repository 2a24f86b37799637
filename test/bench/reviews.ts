/**
 * Reviews sent straight to each server over 20 connections, in rounds that take the servers in turn, after a warm-up.
 * Each is the GC deleting a ConfigMap whose owner, a custom object, does not exist, and must be allowed.
 * - Cached: every review names the same owner. Pepr's policy approves without looking.
 * - One lookup each: every review names a new owner. The apiserver's own count of 404s must grow by one a review.
 *   Pepr reads as an administrator, which spares it the token check, RBAC and fair queuing that the guard pays for.
 * - RSS: one guard takes both loads, and is compared after each with the Pepr process that took only that one.
 */
import { parseMetrics } from '../../src/sandbox/guard.js';
import { check, collectorWebhook, interleave, type Bench } from './bench.js';
import { absentOwner, COUNTER, deletionReview, sendReviews } from './load.js';
import { absolute, compared, median, type Row } from './report.js';
import { PEPR_VERSION, startRivals, type Server } from './rivals.js';
import { usage } from './usage.js';

const CONNECTIONS = 20;
const PEPR = `Pepr ${PEPR_VERSION}`;

export async function reviews(bench: Bench): Promise<Row[]> {
  const { sandbox, release, widget } = await bench.stage();
  const namespace = await sandbox.objects.namespace('reviews');
  const rivals = await startRivals(sandbox, absentOwner(widget));
  const servers = { ...rivals, guard: { daemon: release.guard, ...(await collectorWebhook(sandbox)) } };

  const notFounds = async () =>
    parseMetrics((await sandbox.api.send({ path: '/metrics', accept: 'text/plain' })).text)
      .filter(
        ({ name, labels }) =>
          name === 'apiserver_request_total' && labels.group === widget.group && labels.code === '404',
      )
      .reduce((sum, { value }) => sum + value, 0);

  async function run(server: Server, lookups: boolean) {
    const review = deletionReview(namespace, absentOwner(widget, lookups ? COUNTER : undefined));
    const before = { notFounds: lookups ? await notFounds() : 0, ...usage(server.daemon) };
    const outcome = await sendReviews(server, {
      review,
      allowed: true,
      connections: CONNECTIONS,
      seconds: bench.size(3, 0.5),
    });
    const { cpuSeconds, rssMiB } = usage(server.daemon);
    if (lookups) {
      const made = (await notFounds()) - before.notFounds;
      check(
        made >= outcome.reviews,
        `${server.daemon.name} made ${made} lookups for ${outcome.reviews} reviews`,
      );
    }
    return { ...outcome, rssMiB, cpuMicros: ((cpuSeconds - before.cpuSeconds) * 1e6) / outcome.reviews };
  }

  async function race<A extends keyof typeof servers>(arms: A[], lookups: boolean) {
    for (const arm of arms) await run(servers[arm], lookups);
    const results = await interleave(bench.rounds(arms.length + 1), arms, (arm) =>
      run(servers[arm], lookups),
    );
    return (arm: A, field: keyof Awaited<ReturnType<typeof run>>) =>
      results[arm].map((result) => result[field]);
  }

  const cached = await race(['guard', 'pepr', 'bare'], false);
  const looked = await race(['guard', 'peprLookup'], true);
  await Promise.all(Object.values(rivals).map(({ daemon }) => daemon.kill()));

  const last = (values: number[]) => values.slice(-1);

  const versus = (of, rival) => (measure, field, unit, limit?) =>
    compared(
      measure,
      unit,
      of('guard', field),
      [rival === 'bare' ? 'bare node:https' : PEPR, of(rival, field)],
      limit,
    );
  const [pepr, bare, peprLookup] = [
    versus(cached, 'pepr'),
    versus(cached, 'bare'),
    versus(looked, 'peprLookup'),
  ];
  return [
    pepr('Reviews, verdict cached', 'perSecond', '/s', { atLeast: 3 }),
    pepr('… p99', 'p99Ms', 'ms', { atMost: 1 / 3 }),
    pepr('… CPU a review', 'cpuMicros', 'µs'),
    bare('… against the limit', 'perSecond', '/s'),
    bare('… CPU a review, against the limit', 'cpuMicros', 'µs'),
    absolute("… the load generator's own CPU a review", median(cached('guard', 'generatorMicros')), 'µs'),
    compared('… RSS after', 'MiB', last(cached('guard', 'rssMiB')), [PEPR, last(cached('pepr', 'rssMiB'))], {
      atMost: 0.4,
    }),
    peprLookup('Reviews, one lookup each', 'perSecond', '/s', { atLeast: 2 }),
    peprLookup('… p99', 'p99Ms', 'ms'),
    peprLookup('… CPU a review', 'cpuMicros', 'µs'),
    compared(
      '… RSS after',
      'MiB',
      last(looked('guard', 'rssMiB')),
      [PEPR, last(looked('peprLookup', 'rssMiB'))],
      {
        atMost: 0.4,
      },
    ),
  ];
}
