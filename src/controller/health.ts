import { createServer, type Server } from 'node:http';
import type { Metrics } from '../telemetry/metrics.js';

/**
 * Serves /metrics, /healthz and /readyz. Neither probe depends on the apiserver being there, since that is when the
 * guard is needed. `unready` names what is missing, if anything.
 */
export function createHealthServer({ registry }: Metrics, unready: () => string | undefined): Server {
  return createServer((request, response) => {
    const send = (code: number, body: string, type: string = 'text/plain; charset=utf-8'): void =>
      void response.writeHead(code, { 'content-type': type }).end(body);
    switch (request.url?.split('?')[0]) {
      case '/metrics':
        return void registry.metrics().then(
          (text) => send(200, text, registry.contentType),
          () => send(500, 'cannot collect the metrics\n'),
        );
      case '/healthz':
        return send(200, 'ok\n');
      case '/readyz': {
        const missing = unready();
        return send(missing ? 503 : 200, `${missing ?? 'ok'}\n`);
      }
      default:
        return send(404, 'try /metrics, /healthz or /readyz\n');
    }
  });
}
