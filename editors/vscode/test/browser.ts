// Chromium with no way out of this machine, and reports made by the real command line.
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Browser, chromium } from 'playwright-core';
import which from 'which';

export const REPOSITORY = resolve(__dirname, '../../..');
export const PYTHON = process.env.PYTHON ?? join(REPOSITORY, '.venv/bin/python');
export const PATIENCE_MS = 1000 * Number(process.env.TEST_PATIENCE_SECONDS ?? 180);

export function launchChromium(): Promise<Browser> {
  return chromium.launch({
    executablePath: which.sync('chromium'),
    args: [
      ...['--disable-background-networking', '--disable-component-update', '--disable-sync'],
      ...['--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
    ],
  });
}

export class Reports {
  private readonly home = mkdtempSync(join(tmpdir(), 'reports-'));
  readonly folder = join(this.home, 'project');

  write(name: string, text: string): void {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }

  /** The address of the page that `valgrind-lsp` writes when given these words. */
  page(...words: string[]): string {
    return pathToFileURL(this.written('html', words)).href;
  }

  /** The path of the JSON result. */
  result(...words: string[]): string {
    return this.written('json', words);
  }

  private written(format: string, words: string[]): string {
    const output = join(mkdtempSync(join(this.home, 'page-')), `report.${format}`);
    const homes = { XDG_CACHE_HOME: `${this.home}/cache`, XDG_STATE_HOME: `${this.home}/state` };
    const { status, stderr } = spawnSync(
      PYTHON,
      ['-m', 'valgrind_lsp', ...words, '--format', format, '--output', output],
      { cwd: this.folder, env: { ...process.env, ...homes, OMP_NUM_THREADS: '1' } },
    );
    if (status !== 0 && status !== 1) throw new Error(stderr.toString());
    return output;
  }

  remove(): void {
    rmSync(this.home, { recursive: true, force: true });
  }
}
