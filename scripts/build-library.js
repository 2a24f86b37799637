// Compiles the library exports into dist/lib.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { createRequire } from 'node:module';
import { build } from 'esbuild';

// An import would first scan all of TypeScript's source for its exports, which doubles this script's time.
const ts = createRequire(import.meta.url)('typescript');

const outdir = process.argv[2] ?? 'dist/lib';
const entries = ['src/client/index.ts', 'src/client/operator.ts'];
rmSync(outdir, { recursive: true, force: true });

await build({
  entryPoints: entries,
  outdir,
  outbase: 'src',
  bundle: true,
  // Both exports must share one set of connections.
  splitting: true,
  packages: 'external',
  platform: 'node',
  target: 'node20.19',
  format: 'esm',
  logLevel: 'warning',
});

// Declarations are made file by file, which needs no type check, and only as far as the public types reach.
const sources = new Set(entries);
for (const source of sources) {
  const { outputText, diagnostics } = ts.transpileDeclaration(readFileSync(source, 'utf8'), {
    fileName: source,
  });
  if (diagnostics.length > 0) throw new Error(ts.formatDiagnostics(diagnostics, ts.createCompilerHost({})));
  const target = path.join(outdir, path.relative('src', source)).replace(/\.ts$/, '.d.ts');
  mkdirSync(path.dirname(target), { recursive: true });
  writeFileSync(target, outputText);
  for (const { fileName } of ts.preProcessFile(outputText).importedFiles) {
    if (fileName.startsWith('.')) sources.add(path.join(path.dirname(source), fileName.replace(/js$/, 'ts')));
  }
}
