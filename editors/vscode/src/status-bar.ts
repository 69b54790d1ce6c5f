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
  partial: 'watch',
  stale: 'history',
  failed: 'error',
};
const CLICKS: Partial<Record<Status['state'], string>> = {
  absent: 'valgrind.restart',
  asking: 'notifications.showList',
  running: 'valgrind.showOutput',
  failed: 'valgrind.showOutput',
};
const WHILE_LIVE = [
  {
    name: 'checkNow',
    text: '$(pulse) Check Now',
    tooltip: 'Show what the running program has leaked or cost so far',
  },
  {
    name: 'measureFromNow',
    text: '$(debug-restart) Measure From Now',
    tooltip: 'Leave out what the running program has done so far',
  },
];

export function showStatus(server: Server): vscode.Disposable[] {
  const item = vscode.window.createStatusBarItem('valgrind.status', vscode.StatusBarAlignment.Left);
  item.name = 'Valgrind';
  const buttons = WHILE_LIVE.map(({ name, text, tooltip }) => {
    const command = `valgrind.${name}`;
    const button = vscode.window.createStatusBarItem(command, vscode.StatusBarAlignment.Left);
    return Object.assign(button, { name: `Valgrind: ${name}`, text, tooltip, command });
  });

  function draw({ state, text, detail, live = false }: Status): void {
    item.text = `$(${ICONS[state]}) Valgrind${state === 'idle' ? '' : `: ${text}`}`;
    item.tooltip = detail.join('\n\n') || 'Save a file to check it';
    item.command = CLICKS[state] ?? 'valgrind.results.focus';
    item.backgroundColor =
      state === 'failed' ? new vscode.ThemeColor('statusBarItem.warningBackground') : undefined;
    const isRunning = live || state === 'running';
    void vscode.commands.executeCommand('setContext', 'valgrind.running', isRunning);
    for (const button of buttons) {
      if (live) button.show();
      else button.hide();
    }
  }

  draw({ state: 'absent', text: 'not started', detail: ['Click to start or install the server'] });
  item.show();
  return [item, ...buttons, server.statuses.event(draw)];
}
