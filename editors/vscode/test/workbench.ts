// Real VS Code (code-server) with the packaged extension, driven through Chromium.
import { ChildProcess, execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { Browser, Locator, Page } from 'playwright-core';
import which from 'which';
import { launchChromium, PATIENCE_MS, PYTHON, REPOSITORY } from './browser';

// Packaging empties this folder, so the first test after that installs the extension.
const EXTENSIONS = join(__dirname, 'extensions');

const QUIET_SETTINGS = {
  'workbench.startupEditor': 'none',
  'workbench.tips.enabled': false,
  'workbench.secondarySideBar.defaultVisibility': 'hidden',
  'workbench.enableExperiments': false,
  'chat.disableAIFeatures': true,
  'files.autoSave': 'off',
  'telemetry.telemetryLevel': 'off',
  'extensions.autoCheckUpdates': false,
  'extensions.autoUpdate': false,
  'extensions.ignoreRecommendations': true,
  'editor.minimap.enabled': false,
  'editor.autoClosingBrackets': 'never',
  'editor.quickSuggestions': { other: false },
  'terminal.integrated.gpuAcceleration': 'off',
};

export function example(name: string): string {
  return readFileSync(join(REPOSITORY, 'examples', name), 'utf8');
}

export interface Setup {
  files: Record<string, string>;
  settings?: object;
  /** Without it, the extension has to install its own. */
  serverOnPath?: boolean;
  /** Folders of `files` to open as a workspace of several, with its own settings. */
  workspace?: { folders: string[]; settings: object };
}

export class Workbench {
  readonly home = mkdtempSync(join(tmpdir(), 'vscode-'));
  readonly folder = join(this.home, 'project');
  page!: Page;
  private browser?: Browser;
  private process?: ChildProcess;

  async start(
    first: string,
    { files, settings, serverOnPath = true, workspace }: Setup,
  ): Promise<void> {
    for (const [name, text] of Object.entries(files)) this.write(name, text);
    this.write('../data/User/settings.json', JSON.stringify({ ...QUIET_SETTINGS, ...settings }));
    let opened = `folder=${this.folder}`;
    if (workspace) {
      const folders = workspace.folders.map((path) => ({ path }));
      this.write('both.code-workspace', JSON.stringify({ ...workspace, folders }));
      opened = `workspace=${this.folder}/both.code-workspace`;
    }
    const address = await this.serve(serverOnPath);
    this.browser = await launchChromium();
    this.page = await this.browser.newPage({ viewport: { width: 1400, height: 800 } });
    this.page.setDefaultTimeout(PATIENCE_MS);
    const file = `vscode-remote://${new URL(address).host}${this.folder}/${first}`;
    const payload = encodeURIComponent(JSON.stringify([['openFile', file]]));
    await this.page.goto(`${address}/?${opened}&payload=${payload}`);
    await this.status('Valgrind').waitFor();
  }

  async stop(): Promise<void> {
    await this.browser?.close();
    // The extension host and our server outlive the page, but not their process group.
    if (this.process?.pid) process.kill(-this.process.pid, 'SIGKILL');
    rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }

  write(name: string, text: string): void {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }

  async palette(command: string): Promise<void> {
    await this.page.keyboard.press('F1');
    await this.choose(`>${command}`, command);
  }

  async choose(typed: string, shown = typed): Promise<void> {
    await this.page.locator('.quick-input-box input').fill(typed);
    await this.page
      .locator('.quick-input-list .monaco-list-row', { hasText: shown })
      .first()
      .click();
  }

  async open(name: string): Promise<void> {
    await this.page.keyboard.press('F1');
    await this.choose(name);
    await this.page.locator('.tab.active', { hasText: name }).waitFor();
  }

  /** Puts the cursor at the end of the line that holds `text`. */
  async goTo(text: string): Promise<void> {
    await this.line(text).click({ position: { x: 2, y: 5 } });
    await this.page.keyboard.press('End');
  }

  async save(): Promise<void> {
    await this.page.locator('.tab.active').first().click();
    await this.page.keyboard.press('Control+s');
  }

  line(text: string): Locator {
    return this.page.locator('.editor-instance .view-line', { hasText: text }).first();
  }

  status(text: string): Locator {
    return this.page.locator('.statusbar-item[id$="valgrind.status"]', { hasText: text });
  }

  lens(text: string): Locator {
    return this.page.locator('.codelens-decoration a', { hasText: text }).first();
  }

  row(text: string | RegExp): Locator {
    return this.page.locator('.sidebar .monaco-list-row', { hasText: text }).first();
  }

  get popUps(): Locator {
    return this.page.locator('.notification-list-item-message');
  }

  /** On a busy machine, a click by position can miss a pop-up that is still sliding in. */
  async answer(name: string): Promise<void> {
    const button = this.page.locator('.notification-list-item .monaco-button', { hasText: name });
    await button.waitFor();
    await button.dispatchEvent('click');
  }

  async hover(target: Locator, expected: string): Promise<string> {
    const hover = this.page.locator('.monaco-hover:visible', { hasText: expected });
    await target.hover({ force: true });
    return hover.innerText();
  }

  /** The text above each squiggle, found by where both are drawn. */
  async underlined(severity: string): Promise<string[]> {
    await this.page.locator(`.squiggly-${severity}`).first().waitFor();
    return this.page.locator(`.squiggly-${severity}`).evaluateAll((squiggles) =>
      squiggles.map((squiggle) => {
        const { left, right, top, height } = squiggle.getBoundingClientRect();
        const [from, to] = [left + 1, right - 1].map((x) =>
          document.caretPositionFromPoint(x, top + height / 2),
        );
        const range = document.createRange();
        if (from && to) {
          range.setStart(from.offsetNode, from.offset);
          range.setEnd(to.offsetNode, to.offset);
        }
        return range.toString().replaceAll('\u00a0', ' ');
      }),
    );
  }

  private serve(serverOnPath: boolean): Promise<string> {
    const { home } = this;
    const codeServer = which.sync(
      process.env.CODE_SERVER ?? join(REPOSITORY, '.tools/code-server/bin/code-server'),
    );
    const python = dirname(PYTHON);
    const others = (process.env.PATH ?? '').split(delimiter).filter((folder) => folder !== python);
    const env = {
      ...process.env,
      PATH: [dirname(codeServer), ...(serverOnPath ? [python] : []), ...others].join(delimiter),
      EXTENSIONS_GALLERY: '{}',
      VSCODE_CLI: '1', // Or a login shell's PATH replaces this one.
      XDG_DATA_HOME: `${home}/share`,
      XDG_CACHE_HOME: `${home}/cache`,
      XDG_STATE_HOME: `${home}/state`,
    };
    const places = [
      '--config',
      `${home}/config.yaml`,
      '--user-data-dir',
      `${home}/data`,
      '--extensions-dir',
      EXTENSIONS,
    ];
    if (!existsSync(EXTENSIONS)) {
      const packaged = join(__dirname, 'valgrind-lsp.vsix');
      execFileSync(codeServer, [...places, '--install-extension', packaged], { env });
    }
    const flags = ['telemetry', 'update-check', 'workspace-trust', 'proxy'].map(
      (name) => `--disable-${name}`,
    );
    const child = spawn(
      codeServer,
      [...places, ...flags, '--auth', 'none', '--bind-addr', '127.0.0.1:0'],
      {
        env,
        detached: true,
        stdio: ['ignore', 'pipe', 'ignore'],
      },
    );
    this.process = child;
    return new Promise((found, failed) => {
      child.on('exit', () => failed(new Error('code-server ended')));
      child.stdout.on('data', (data: Buffer) => {
        const address = /http:\/\/127\.0\.0\.1:\d+/.exec(data.toString());
        if (address) found(address[0]);
      });
    });
  }
}

/** Runs `use` in a fresh VS Code, and leaves a picture of the screen if it fails. */
export async function withWorkbench(
  first: string,
  setup: Setup,
  use: (code: Workbench) => Promise<void>,
): Promise<void> {
  const code = new Workbench();
  try {
    await code.start(first, setup);
    await use(code);
  } catch (error) {
    await code.page?.screenshot({ path: join(__dirname, 'failure.png') });
    throw error;
  } finally {
    await code.stop();
  }
}
