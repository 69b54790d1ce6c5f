// The server's report in a panel. Opening a location is all that the page can ask for.
import { readFile } from 'node:fs/promises';
import * as vscode from 'vscode';
import * as protocol from './protocol';
import { requestedLine } from './requested-line';
import { reveal } from './results-view';
import { Server } from './server';

export function offerReport(server: Server): vscode.Disposable[] {
  let panel: vscode.WebviewPanel | undefined;
  let isRunning = false;
  let isBehind = false;
  let settling: NodeJS.Timeout | undefined;

  async function catchUp(): Promise<void> {
    if (!panel?.visible || !isBehind || isRunning || !server.running) return;
    isBehind = false;
    await load(panel);
  }

  async function load(shown: vscode.WebviewPanel): Promise<void> {
    const report = await server.running?.sendRequest(protocol.report, {});
    const html = report && (await readFile(report.path, 'utf8'));
    // VS Code leaves a page that has not changed as it is, with the reader's place in it.
    if (html && shown === panel) shown.webview.html = html;
  }

  function catchUpSoon(): void {
    clearTimeout(settling);
    settling = setTimeout(() => void catchUp(), 300);
  }

  async function show(): Promise<void> {
    if (!(await server.connect())) return;
    if (panel) return panel.reveal();
    panel = vscode.window.createWebviewPanel(
      'valgrind.report',
      'Valgrind Report',
      vscode.ViewColumn.Two,
      {
        enableScripts: true,
        enableForms: false,
        enableFindWidget: true,
        localResourceRoots: [],
        retainContextWhenHidden: true,
      },
    );
    panel.onDidDispose(() => (panel = undefined));
    panel.onDidChangeViewState(catchUpSoon);
    panel.webview.onDidReceiveMessage(open);
    isBehind = false;
    await load(panel);
  }

  return [
    vscode.commands.registerCommand('valgrind.showReport', show),
    server.statuses.event(({ state }) => {
      isRunning = state === 'running';
      catchUpSoon();
    }),
    server.changes.event(() => {
      isBehind = true;
      catchUpSoon();
    }),
    { dispose: () => void panel?.dispose() },
  ];
}

async function open(message: unknown): Promise<void> {
  const folders = (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => uri.fsPath);
  const wanted = await requestedLine(message, folders);
  if (!wanted) {
    vscode.window.setStatusBarMessage('Valgrind: that is not a file of this workspace', 5000);
    return;
  }
  const start = { line: wanted.line - 1, character: 0 };
  await reveal({ uri: vscode.Uri.file(wanted.path).toString(), range: { start, end: start } });
}
