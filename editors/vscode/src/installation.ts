// Find the server, or install the wheel that this extension carries into its own storage.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as vscode from 'vscode';
import { findProgram, findPython, runPython } from './python';

export type Command = [program: string, ...args: string[]];

const INSTALL = 'Install';
let installing: Thenable<void> | undefined;

/** The server's command, or nothing if the user declines to install it. */
export async function serverCommand(
  context: vscode.ExtensionContext,
): Promise<Command | undefined> {
  if (process.platform !== 'linux') {
    throw new Error('Valgrind needs Linux. Open this folder in WSL, over SSH or in a container.');
  }
  const settings = vscode.workspace.getConfiguration('valgrind');
  const configured = settings.get<string>('serverPath', '');
  const found = await findProgram(configured || 'valgrind-lsp');
  if (found) return [found];
  if (configured) {
    throw new Error(
      `${configured} was not found. Correct or remove the setting valgrind.serverPath.`,
    );
  }

  const wheel = await carriedWheel(context);
  const servers = join(context.globalStorageUri.fsPath, 'servers');
  const home = join(
    servers,
    createHash('sha256')
      .update(await readFile(wheel))
      .digest('hex')
      .slice(0, 12),
  );
  const python = join(home, 'bin', 'python');
  const finished = join(home, 'finished');
  if (!existsSync(finished) || !existsSync(python)) {
    const base = await findPython(settings.get('pythonPath', ''));
    // Someone who agreed to an earlier version's server is not asked about its update.
    if (!existsSync(servers) && !(await agreesToInstall())) return undefined;
    installing ??= vscode.window.withProgress(
      { location: vscode.ProgressLocation.Notification, title: 'Installing the Valgrind server' },
      async () => {
        await rm(servers, { recursive: true, force: true });
        await mkdir(servers, { recursive: true });
        await runPython(base, '-m', 'venv', home);
        await runPython(python, '-m', 'pip', 'install', '--quiet', '--no-input', wheel);
        await writeFile(finished, '');
      },
    );
    try {
      await installing;
    } finally {
      installing = undefined;
    }
  }
  return [python, '-I', '-m', 'valgrind_lsp'];
}

async function carriedWheel(context: vscode.ExtensionContext): Promise<string> {
  const folder = context.asAbsolutePath('dist');
  const wheel = (await readdir(folder)).find((name) => name.endsWith('.whl'));
  if (!wheel) throw new Error('This extension was packaged without its server. Install it again.');
  return join(folder, wheel);
}

async function agreesToInstall(): Promise<boolean> {
  const question =
    "Valgrind needs its language server. Install it in this extension's own storage? " +
    'That downloads the Python packages it depends on.';
  return (await vscode.window.showInformationMessage(question, INSTALL, 'Not now')) === INSTALL;
}
