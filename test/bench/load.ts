/**
 * The load generator: HTTP/1.1 over keep-alive TLS with one review in flight per connection, as the apiserver sends
 * them through a Service. It patches a counter into a prepared request and writes that to the socket, and reads
 * without a stream, so little but TLS and the system calls is left. Every answer is checked for its status, its UID and its decision.
 */
import { once } from 'node:events';
import { connect, type TLSSocket } from 'node:tls';
import { GC_USER } from '../../src/api/names.js';

/** Stands for the review's number wherever it appears in a review. */
export const COUNTER = '############';

export interface Target {
  url: string;
  ca: string;
}

export interface Load {
  review: object;
  allowed: boolean;
  connections: number;
  seconds?: number;
  reviews?: number;
}

export interface Outcome {
  reviews: number;
  perSecond: number;
  p99Ms: number;
  slowestMs: number;
  generatorMicros: number;
}

let counter = 0;

/** The GC deleting a ConfigMap. */
export function deletionReview(namespace: string, owner: object, dataBytes = 200) {
  const kind = { group: '', version: 'v1', kind: 'ConfigMap' };
  const resource = { group: '', version: 'v1', resource: 'configmaps' };
  const name = `dependent-${COUNTER}`;
  const uid = `00000000-0000-4000-8000-${COUNTER}`;
  const time = '2025-01-01T00:00:00Z';
  const fieldsV1 = {
    'f:data': { '.': {}, 'f:text': {} },
    'f:metadata': { 'f:ownerReferences': { '.': {} } },
  };
  const managedFields = [{ manager: 'bench', operation: 'Update', apiVersion: 'v1', time, fieldsV1 }];
  return {
    kind: 'AdmissionReview',
    apiVersion: 'admission.k8s.io/v1',
    request: {
      uid: `11111111-0000-4000-8000-${COUNTER}`,
      kind,
      resource,
      requestKind: kind,
      requestResource: resource,
      name,
      namespace,
      operation: 'DELETE',
      userInfo: {
        username: GC_USER,
        groups: ['system:serviceaccounts', 'system:serviceaccounts:kube-system', 'system:authenticated'],
      },
      object: null,
      oldObject: {
        kind: 'ConfigMap',
        apiVersion: 'v1',
        metadata: {
          name,
          namespace,
          uid,
          resourceVersion: '1',
          creationTimestamp: time,
          ownerReferences: [owner],
          managedFields,
        },
        data: { text: 'x'.repeat(dataBytes) },
      },
      dryRun: false,
      options: {
        kind: 'DeleteOptions',
        apiVersion: 'meta.k8s.io/v1',
        preconditions: { uid },
        propagationPolicy: 'Background',
      },
    },
  };
}

/** The body of a complete reply, or nothing while more is to come. */
function bodyOf(reply: string): string | undefined {
  const start = reply.indexOf('\r\n\r\n') + 4;
  if (start < 4) return undefined;
  if (!reply.startsWith('HTTP/1.1 200')) throw new Error(`a review got ${reply.slice(0, 500)}`);
  const length = /content-length: (\d+)/i.exec(reply)?.[1];
  if (length) return reply.length - start >= Number(length) ? reply.slice(start) : undefined;
  if (!reply.endsWith('\r\n0\r\n\r\n')) return undefined;
  return reply
    .slice(start)
    .split('\r\n')
    .filter((_, line) => line % 2 === 1)
    .join('');
}

export async function sendReviews({ url, ca }: Target, load: Load): Promise<Outcome> {
  const { hostname, port, host, pathname } = new URL(url);
  const body = JSON.stringify(load.review);
  const head = `POST ${pathname}?timeout=10s HTTP/1.1\r\nHost: ${host}\r\nContent-Type: application/json\r\n`;
  const text = `${head}Content-Length: ${body.length}\r\n\r\n${body}`;
  const offsets = [...text.matchAll(new RegExp(COUNTER, 'g'))].map(({ index }) => index);
  const latencies: number[] = [];
  let unsent = load.reviews ?? Infinity;

  const drive = (socket: TLSSocket, until: number) =>
    new Promise<void>((resolve, reject) => {
      const request = Buffer.from(text);
      let [number, reply, sentAt] = ['', '', 0];
      const send = () => {
        sentAt = performance.now();
        if (sentAt >= until || unsent-- <= 0) return resolve();
        number = String(++counter).padStart(COUNTER.length, '0');
        for (const offset of offsets) request.write(number, offset, 'latin1');
        socket.write(request);
      };
      socket.on('error', reject).on('close', () => reject(new Error(`${host} closed a connection`)));
      socket.on('reply', (part: string) => {
        try {
          const answer = bodyOf((reply += part));
          if (answer === undefined) return;
          latencies.push(performance.now() - sentAt);
          const { response } = JSON.parse(answer);
          if (!response.uid.endsWith(number) || response.allowed !== load.allowed) {
            throw new Error(`review ${number} should have allowed=${load.allowed}, and got ${answer}`);
          }
          reply = '';
          send();
        } catch (error) {
          reject(error);
        }
      });
      send();
    });

  const buffer = Buffer.alloc(16_384);
  const sockets = Array.from({ length: load.connections }, () => {
    const callback = (length: number) => socket.emit('reply', buffer.toString('latin1', 0, length)) || true;
    const options = { host: hostname, port: Number(port), ca, onread: { buffer, callback } };
    const socket: TLSSocket = connect(options).setNoDelay();
    return socket;
  });
  const giveUp = () => sockets.forEach((socket) => socket.destroy(new Error(`${host} stopped answering`)));
  const watchdog = setTimeout(giveUp, ((load.seconds ?? 0) + 120) * 1000);
  try {
    await Promise.all(sockets.map((socket) => once(socket, 'secureConnect')));
    const [started, cpu] = [performance.now(), process.cpuUsage()];
    await Promise.all(sockets.map((socket) => drive(socket, started + (load.seconds ?? Infinity) * 1000)));
    const seconds = (performance.now() - started) / 1000;
    const { user, system } = process.cpuUsage(cpu);
    const sorted = Float64Array.from(latencies).sort();
    return {
      reviews: sorted.length,
      perSecond: sorted.length / seconds,
      p99Ms: sorted[Math.floor(sorted.length * 0.99)],
      slowestMs: sorted[sorted.length - 1],
      generatorMicros: (user + system) / sorted.length,
    };
  } finally {
    clearTimeout(watchdog);
    for (const socket of sockets) socket.destroy();
  }
}

/** A reference to an owner that does not exist: the same one each time, or with `COUNTER` a new one a review. */
export function absentOwner({ apiVersion, kind }: { apiVersion: string; kind: string }, id = '0'.repeat(12)) {
  return { apiVersion, kind, name: `absent-${id}`, uid: `22222222-0000-4000-8000-${id}` };
}
