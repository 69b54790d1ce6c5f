// The Valgrind view: the server's tree of findings and costs.
import * as vscode from 'vscode';
import { Location } from 'vscode-languageclient/node';
import * as protocol from './protocol';
import { Server } from './server';

const REVEAL = 'valgrind.reveal';
const ICONS: Record<string, [icon: string, colour?: string]> = {
  error: ['error', 'problemsErrorIcon.foreground'],
  warning: ['warning', 'problemsWarningIcon.foreground'],
  information: ['info', 'problemsInfoIcon.foreground'],
  hint: ['lightbulb'],
  file: ['file-code'],
  function: ['symbol-function'],
  library: ['library', 'disabledForeground'],
  stack: ['list-tree'],
  loop: ['sync'],
  hot: ['flame', 'valgrind.heat3'],
};
const STATES = {
  leaf: vscode.TreeItemCollapsibleState.None,
  open: vscode.TreeItemCollapsibleState.Expanded,
  closed: vscode.TreeItemCollapsibleState.Collapsed,
};

export function showResults(server: Server): vscode.Disposable[] {
  const redraws = new vscode.EventEmitter<void>();
  // VS Code delays a redraw. One that lands while the view first opens can leave a row empty.
  let isDrawn = false;
  const provider: vscode.TreeDataProvider<protocol.Row> = {
    onDidChangeTreeData: redraws.event,
    getChildren: (row) => {
      isDrawn = true;
      return server.running?.sendRequest(protocol.tree, { parent: row?.id });
    },
    getTreeItem: treeItem,
  };
  return [
    redraws,
    server.changes.event(() => {
      if (isDrawn) redraws.fire();
    }),
    vscode.window.createTreeView('valgrind.results', {
      treeDataProvider: provider,
      showCollapseAll: true,
    }),
    vscode.commands.registerCommand(REVEAL, (row: protocol.Row) => revealRow(server, row)),
  ];
}

/** Asks for the row again, since edits may have moved its line since it was drawn. */
async function revealRow(server: Server, drawn: protocol.Row): Promise<void> {
  const parent = drawn.id.slice(0, drawn.id.lastIndexOf('/'));
  const rows = await server.running?.sendRequest(protocol.tree, { parent });
  const { location } = rows?.find((row) => row.id === drawn.id) ?? drawn;
  if (location) await reveal(location);
}

export async function reveal({ uri, range: { start, end } }: Location): Promise<void> {
  const selection = new vscode.Range(start.line, start.character, end.line, end.character);
  await vscode.window.showTextDocument(vscode.Uri.parse(uri), {
    selection,
    viewColumn: vscode.ViewColumn.One,
  });
}

function treeItem(row: protocol.Row): vscode.TreeItem {
  const [icon, colour] = ICONS[row.icon] ?? [];
  return {
    id: `${row.id} ${row.state}`,
    // A narrow view cuts the end of a row, so the share goes first.
    label: row.share ? `${row.share} ${row.label}` : row.label,
    description: row.description,
    tooltip: row.tooltip ? new vscode.MarkdownString(row.tooltip) : undefined,
    iconPath: icon
      ? new vscode.ThemeIcon(icon, colour ? new vscode.ThemeColor(colour) : undefined)
      : undefined,
    collapsibleState: STATES[row.state],
    command: clickOn(row),
  };
}

function clickOn(row: protocol.Row): vscode.Command | undefined {
  const { command, location, label } = row;
  // The language client has registered each of the server's commands.
  if (command) return { ...command, title: label };
  return location && { command: REVEAL, title: 'Go to the line', arguments: [row] };
}
