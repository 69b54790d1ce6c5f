// Makes dist/valgrind-lsp.vsix: the bundled extension, the server's wheel and the schema.
import { execFileSync } from 'node:child_process';
import { copyFileSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { env } from 'node:process';
import { createVSIX } from '@vscode/vsce';
import { build } from 'esbuild';

function hatchling(...words) {
  const python = env.PYTHON ?? resolve('../../.venv/bin/python');
  return execFileSync(python, ['-m', 'hatchling', ...words], { cwd: '../..', encoding: 'utf8' });
}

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
hatchling('build', '--target', 'wheel', '--directory', resolve('dist'));
await createVSIX({
  packagePath: 'dist/valgrind-lsp.vsix',
  version: hatchling('version').trim(), // The server's; the one in package.json is a placeholder.
  updatePackageJson: false,
  dependencies: false,
  allowMissingRepository: true,
  rewriteRelativeLinks: false,
});
