import * as vscode from 'vscode';
import manifest from '../package.json';
import { registerCommands } from './commands';
import { showHeat } from './heat';
import { offerReport } from './report-panel';
import { showResults } from './results-view';
import { Server } from './server';
import { showStatus } from './status-bar';
import { showTests } from './testing';

let server: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  server = new Server(context);
  context.subscriptions.push(
    ...registerCommands(server, context.workspaceState),
    ...showStatus(server),
    ...showResults(server),
    ...showTests(server),
    ...offerReport(server),
    ...showHeat(server, manifest.contributes.colors),
  );
  void server.connect();
}

export function deactivate(): Promise<void> | undefined {
  return server?.stop();
}
