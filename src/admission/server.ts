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

/** Calls back once. Nothing that outlives the call refers to the body, so a review that waits holds none of it. */
function readBody(request: IncomingMessage, large: PQueue, done: (body: Buffer | BadRequest) => void): void {
  if (Number(request.headers['content-length']) > MAX_REVIEW_BYTES) return done(tooLarge());
  let chunks: Buffer[] | undefined = [];
  let size = 0;
  let turn: 'none' | 'waiting' | (() => void) = 'none';

  const finish = (error?: BadRequest): void => {
    if (!chunks) return;
    const body = error ?? (chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks, size));
    chunks = undefined;
    clearTimeout(stall);
    done(body);
    if (typeof turn === 'function') turn();
  };
  const stall = setTimeout(() => {
    if (turn === 'waiting') stall.refresh();
    else finish(new BadRequest(408, 'the body stopped arriving'));
  }, STALL_MS);
  const takeTurn = (release: () => void): void => {
    if (!chunks) return release();
    turn = release;
    stall.refresh();
    request.resume();
  };

  request.on('data', (chunk: Buffer) => {
    if (!chunks) return;
    chunks.push(chunk);
    size += chunk.length;
    if (size <= SMALL_BYTES) return;
    if (size > MAX_REVIEW_BYTES) return finish(tooLarge());
    stall.refresh();
    if (turn !== 'none') return;
    turn = 'waiting';
    request.pause();
    void large.add(() => new Promise<void>(takeTurn));
  });
  request.on('end', finish);
  request.on('error', () => finish(cutShort()));
}

/** The webhook's HTTPS server. It has no certificate until `setSecureContext` gives it one. */
export function createAdmissionServer({ token, answer, metrics, log }: Reviewer): Server {
  const large = new PQueue({ concurrency: LARGE_AT_ONCE });

  const fail = (response: ServerResponse, error: unknown): void => {
    // An HTTP error is never an "allowed": the apiserver applies the webhook's failure policy.
    const { code, message } = error instanceof BadRequest ? error : { code: 500, message: 'internal error' };
    if (code === 500) log.error('a review failed', { error: messageOf(error) });
    metrics.badRequests.inc({ code });
    if (response.headersSent) return;
    response.writeHead(code, { 'content-type': 'text/plain', connection: 'close' }).end(`${message}\n`);
  };

  const reply = async (
    response: ServerResponse,
    route: Route,
    review: Review,
    started: number,
  ): Promise<void> => {
    try {
      const result = await answer(route, review);
      const body = serializeAnswer(review.uid, result);
      const length = String(Buffer.byteLength(body));
      response.writeHead(200, ['content-type', 'application/json', 'content-length', length]).end(body);
      metrics.reviewDuration.observe((performance.now() - started) / 1000);
      result.afterReply?.();
    } catch (error) {
      fail(response, error);
    }
  };

  const handle = (request: IncomingMessage, response: ServerResponse): void => {
    const started = performance.now();
    const route = parseRoute(request.url ?? '', token());
    if (!route) return fail(response, new BadRequest(404, 'not a registered webhook path'));
    if (request.method !== 'POST') return fail(response, new BadRequest(405, 'a review is sent with POST'));
    readBody(request, large, (body) => {
      try {
        if (body instanceof BadRequest) throw body;
        void reply(response, route, parseReview(body.toString()), started);
      } catch (error) {
        fail(response, error);
      }
    });
  };

  // Longer than the 90 s for which the apiserver keeps an idle connection, so that it never reuses one being closed.
  const options = {
    minVersion: 'TLSv1.2',
    keepAliveTimeout: 120_000,
    handshakeTimeout: 10_000,
    requestTimeout: 30_000,
  } as const;
  return createServer(options, handle);
}
