// The state of the last run, in the status bar.
import * as vscode from 'vscode';
import { Status } from './protocol';
import { Server } from './server';

const ICONS: Record<Status['state'], string> = {
  absent: 'debug-disconnect',
  idle: 'beaker',
  running: 'sync~spin',
  asking: 'question',
  cancelled: 'circle-slash',
  clean: 'pass',
  findings: 'warning',
  stale: 'history',
  failed: 'error',
};
const CLICKS: Partial<Record<Status['state'], string>> = {
  absent: 'valgrind.restart',
  asking: 'notifications.showList',
  running: 'valgrind.showOutput',
  failed: 'valgrind.showOutput',
};

export function showStatus(server: Server): vscode.Disposable[] {
  const item = vscode.window.createStatusBarItem('valgrind.status', vscode.StatusBarAlignment.Left);
  item.name = 'Valgrind';

  function draw({ state, text, detail }: Status): void {
    item.text = `$(${ICONS[state]}) Valgrind${state === 'idle' ? '' : `: ${text}`}`;
    item.tooltip = detail.join('\n\n') || 'Save a file to check it';
    item.command = CLICKS[state] ?? 'valgrind.results.focus';
    item.backgroundColor =
      state === 'failed' ? new vscode.ThemeColor('statusBarItem.warningBackground') : undefined;
    void vscode.commands.executeCommand('setContext', 'valgrind.running', state === 'running');
  }

  draw({ state: 'absent', text: 'not started', detail: ['Click to start or install the server'] });
  item.show();
  return [item, server.statuses.event(draw)];
}
