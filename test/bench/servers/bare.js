// The limit for any webhook on Node: parse the review and allow it.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';

const { SSL_KEY_PATH, SSL_CERT_PATH, PORT } = process.env;

createServer({ key: readFileSync(SSL_KEY_PATH), cert: readFileSync(SSL_CERT_PATH) }, (request, response) => {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', () => {
    const { apiVersion, kind, request: review } = JSON.parse(Buffer.concat(chunks).toString());
    response.end(JSON.stringify({ apiVersion, kind, response: { uid: review.uid, allowed: true } }));
  });
}).listen(Number(PORT), '127.0.0.1');
