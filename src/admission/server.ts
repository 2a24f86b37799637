import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import PQueue from 'p-queue';
import { messageOf } from '../kube/errors.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/metrics.js';
import { BadRequest, parseReview, serializeAnswer, type Answer, type Review } from './review.js';
import { parseRoute, type Route } from './routes.js';

/** An UPDATE carries the object twice. etcd stores up to 1.5 MiB, and JSON can take six bytes for each. */
export const MAX_REVIEW_BYTES = 32 * 1024 * 1024;
/** Larger bodies are read a few at a time, so that memory does not grow with the number of connections. */
const SMALL_BYTES = 64 * 1024;
const LARGE_AT_ONCE = 4;
/** For a body that stops arriving. */
const STALL_MS = 3000;

export interface Reviewer {
  token: () => string | undefined;
  answer: (route: Route, review: Review) => Answer | Promise<Answer>;
  metrics: Metrics;
  log: Log;
}

const tooLarge = (): BadRequest => new BadRequest(413, `a review may have at most ${MAX_REVIEW_BYTES} bytes`);
const cutShort = (): BadRequest => new BadRequest(400, 'the body is cut short');

function readReview(request: IncomingMessage, large: PQueue): Promise<Review> {
  return new Promise<string>((resolve, reject) => {
    if (Number(request.headers['content-length']) > MAX_REVIEW_BYTES) throw tooLarge();
    let chunks: Buffer[] = [];
    let size = 0;
    let waiting = false;
    let release: (() => void) | undefined;
    const stall = setTimeout(
      () => (waiting ? stall.refresh() : finish(new BadRequest(408, 'the body stopped arriving'))),
      STALL_MS,
    );
    let finished = false;
    const finish = (error?: BadRequest): void => {
      if (finished) return;
      finished = true;
      clearTimeout(stall);
      if (error) reject(error);
      else resolve((chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks, size)).toString());
      chunks = [];
      release?.();
    };
    request.on('data', (chunk: Buffer) => {
      if (finished) return;
      chunks.push(chunk);
      size += chunk.length;
      if (size <= SMALL_BYTES) return;
      if (size > MAX_REVIEW_BYTES) return finish(tooLarge());
      stall.refresh();
      if (release || waiting) return;
      waiting = true;
      request.pause();
      void large.add(
        () =>
          new Promise<void>((done) => {
            [release, waiting] = [done, false];
            if (finished) return done();
            stall.refresh();
            request.resume();
          }),
      );
    });
    request.on('end', finish);
    request.on('error', () => finish(cutShort()));
  }).then(parseReview);
}

/** The webhook's HTTPS server. It has no certificate until `setSecureContext` gives it one. */
export function createAdmissionServer({ token, answer, metrics, log }: Reviewer): Server {
  const large = new PQueue({ concurrency: LARGE_AT_ONCE });

  const handle = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const started = performance.now();
    try {
      const route = parseRoute(request.url ?? '', token());
      if (!route) throw new BadRequest(404, 'not a registered webhook path');
      if (request.method !== 'POST') throw new BadRequest(405, 'a review is sent with POST');
      const review = await readReview(request, large);
      const result = await answer(route, review);
      const body = serializeAnswer(review.uid, result);
      response
        .writeHead(200, [
          'content-type',
          'application/json',
          'content-length',
          String(Buffer.byteLength(body)),
        ])
        .end(body);
      metrics.reviewDuration.observe((performance.now() - started) / 1000);
      result.afterReply?.();
    } catch (error) {
      // An HTTP error is never an "allowed": the apiserver applies the webhook's failure policy.
      const { code, message } =
        error instanceof BadRequest ? error : { code: 500, message: 'internal error' };
      if (code === 500) log.error('a review failed', { error: messageOf(error) });
      metrics.badRequests.inc({ code });
      if (!response.headersSent)
        response.writeHead(code, { 'content-type': 'text/plain', connection: 'close' }).end(`${message}\n`);
    }
  };

  // Longer than the 90 s for which the apiserver keeps an idle connection, so that it never reuses one being closed.
  const options = {
    minVersion: 'TLSv1.2',
    keepAliveTimeout: 120_000,
    handshakeTimeout: 10_000,
    requestTimeout: 30_000,
  } as const;
  return createServer(options, (request, response) => void handle(request, response));
}
