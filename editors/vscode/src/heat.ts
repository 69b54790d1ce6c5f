// Hot lines, tinted in the gutter and the overview ruler.
import * as vscode from 'vscode';
import * as protocol from './protocol';
import { Server } from './server';

interface Colour {
  id: string;
  defaults: { light: string; dark: string };
}

export function showHeat(server: Server, colours: Colour[]): vscode.Disposable[] {
  const levels = colours.map(({ id, defaults }, level) =>
    vscode.window.createTextEditorDecorationType({
      overviewRulerColor: new vscode.ThemeColor(id),
      overviewRulerLane: vscode.OverviewRulerLane.Left,
      light: { gutterIconPath: bar(defaults.light, level) },
      dark: { gutterIconPath: bar(defaults.dark, level) },
    }),
  );

  async function draw(editor: vscode.TextEditor): Promise<void> {
    const { uri } = editor.document;
    if (uri.scheme !== 'file') return;
    const lines = (await server.running?.sendRequest(protocol.heat, { uri: uri.toString() })) ?? [];
    levels.forEach((decoration, level) => {
      const here = lines.filter((each) => each.level === level);
      editor.setDecorations(
        decoration,
        here.map(({ line }) => new vscode.Range(line, 0, line, 0)),
      );
    });
  }

  const drawAll = () => vscode.window.visibleTextEditors.forEach((editor) => void draw(editor));
  let afterTyping: NodeJS.Timeout | undefined;
  return [
    ...levels,
    server.changes.event(({ costs }) => costs && drawAll()),
    vscode.window.onDidChangeVisibleTextEditors(drawAll),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (document.uri.scheme !== 'file') return;
      clearTimeout(afterTyping);
      afterTyping = setTimeout(drawAll, 300);
    }),
  ];
}

/** A hotter bar is also wider, so the levels can be told apart without colour. */
function bar(colour: string, level: number): vscode.Uri {
  const width = 3 * (level + 1);
  const svg =
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16" width="16" height="16">' +
    `<rect x="${15 - width}" width="${width}" height="16" rx="1" fill="${colour}"/></svg>`;
  return vscode.Uri.parse(`data:image/svg+xml;base64,${Buffer.from(svg).toString('base64')}`);
}
