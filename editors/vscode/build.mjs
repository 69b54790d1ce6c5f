// Fills dist/ with the bundled extension, the server's wheel and the configuration's schema.
import { execFileSync } from 'node:child_process';
import { copyFileSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { env } from 'node:process';
import { build } from 'esbuild';

rmSync('dist', { recursive: true, force: true });
await build({
  entryPoints: ['src/extension.ts', 'test/*.test.ts', 'test/screenshots.ts'],
  entryNames: '[name]',
  outdir: 'dist',
  bundle: true,
  platform: 'node',
  external: ['vscode', 'playwright-core'],
});
copyFileSync('../../docs/valgrind-lsp.schema.json', 'dist/valgrind-lsp.schema.json');
execFileSync(
  env.PYTHON ?? resolve('../../.venv/bin/python'),
  ['-m', 'hatchling', 'build', '--target', 'wheel', '--directory', resolve('dist')],
  { cwd: '../..' },
);
