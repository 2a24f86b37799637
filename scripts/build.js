import { rmSync } from 'node:fs';
import { build } from 'esbuild';

const outdir = process.argv[2] ?? 'dist/cli';
rmSync(outdir, { recursive: true, force: true });

/** Leaves out the parts of two libraries that the command never calls, which would take a fifth of the guard's memory. */
const slim = {
  name: 'slim',
  setup({ onResolve, onLoad }) {
    const replacements = {
      // Its entry point also loads fetch, WebSocket, caches and mocks.
      undici: `export { default as Pool } from 'undici/lib/dispatcher/pool.js';
               export { default as ProxyAgent } from 'undici/lib/dispatcher/proxy-agent.js';`,
      // KubeConfig needs these two only to make client-node's own API clients.
      './gen/index.js': 'export let createConfiguration, ServerConfiguration;',
      'node-fetch': 'export let Headers;',
    };
    onResolve({ filter: /^undici$/ }, ({ path }) => ({ path, namespace: 'slim' }));
    onResolve({ filter: /^(\.\/gen\/index\.js|node-fetch)$/ }, ({ path, importer }) =>
      /client-node.dist.config\.js$/.test(importer) ? { path, namespace: 'slim' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'slim' }, ({ path }) => ({
      contents: replacements[path],
      resolveDir: '.',
    }));
  },
};

await build({
  plugins: [slim],
  entryPoints: { 'gc-guard': 'src/cli/main.ts' },
  outdir,
  outExtension: { '.js': '.mjs' },
  bundle: true,
  // Each command loads only its own chunks, which keeps the guard's memory down.
  splitting: true,
  minify: true,
  platform: 'node',
  target: 'node20.19',
  format: 'esm',
  // CommonJS dependencies call require() for Node's own modules.
  banner: {
    js: "import{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);",
  },
  logLevel: 'warning',
});
