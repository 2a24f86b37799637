// A global install runs `prepare` without having installed the build's own tools.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

if (!existsSync('node_modules/esbuild')) {
  execSync('npm ci --global=false --prefix=. --include=dev --ignore-scripts --no-audit', {
    stdio: 'inherit',
  });
}
