// The palette's commands. Each gathers what the server's command needs, and sends it.
import * as vscode from 'vscode';
import * as protocol from './protocol';
import { reveal } from './results-view';
import { Server } from './server';

export function registerCommands(server: Server, memory: vscode.Memento): vscode.Disposable[] {
  const activeFile = () => {
    // The active text editor may be the output panel.
    const input = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
    const uri = input instanceof vscode.TabInputText ? input.uri : undefined;
    return uri?.scheme === 'file' ? uri.toString() : undefined;
  };
  const choices = async () =>
    (await server.connect())?.sendRequest(protocol.choices, { uri: activeFile() });

  async function run(how: object): Promise<void> {
    await vscode.workspace.saveAll();
    await server.execute('run', { uri: activeFile(), ...how });
  }

  async function runWith(): Promise<void> {
    const { tools = [], targets = [] } = (await choices()) ?? {};
    const tool = await pick('Run with which tool?', tools);
    const thisFile = { name: 'This file', detail: 'the programs that contain it' };
    const target =
      tool && (await pick('Run what?', activeFile() ? [thisFile, ...targets] : targets));
    if (target)
      await run({ tool: tool.name, target: target === thisFile ? undefined : target.name });
  }

  async function runWithArguments(): Promise<void> {
    const args = await vscode.window.showInputBox({
      prompt: "The program's arguments, quoted as in a shell",
      value: memory.get<string>('arguments'),
    });
    if (args === undefined) return;
    await memory.update('arguments', args);
    await run({ args, keep: true });
  }

  async function openReport(): Promise<void> {
    const [report] =
      (await vscode.window.showOpenDialog({ title: 'Open a Valgrind report' })) ?? [];
    if (report) await server.execute('open', { uri: report.toString() });
  }

  async function chooseEvent(): Promise<void> {
    const events = (await choices())?.events ?? [];
    const items = events.map(({ name, detail }) => ({
      label: withoutIcons(detail),
      description: name,
    }));
    const placeHolder = events.length ? 'Show which cost?' : NO_PROFILE;
    const event = await vscode.window.showQuickPick(items, {
      placeHolder,
      matchOnDescription: true,
    });
    if (event) await server.execute('setEvent', { event: event.description });
  }

  async function hottestLines(): Promise<void> {
    const rows = (await (await server.connect())?.sendRequest(protocol.hotLines, {})) ?? [];
    const row = await pickRow(rows.length ? 'Go to which line?' : NO_PROFILE, rows);
    if (row?.location) await reveal(row.location);
  }

  async function chooseSnapshot(): Promise<void> {
    const client = await server.connect();
    const rows = (await client?.sendRequest(protocol.tree, { parent: 'snapshots' })) ?? [];
    const row = await pickRow(rows.length ? 'Show which moment?' : NO_SNAPSHOTS, rows);
    if (row?.command) {
      await vscode.commands.executeCommand(row.command.command, ...row.command.arguments);
    }
  }

  const commands: Record<string, () => unknown> = {
    checkMemory: () => run({ tool: 'memory' }),
    checkThreads: () => run({ tool: 'threads' }),
    profile: () => run({ tool: 'profile' }),
    profileHeap: () => run({ tool: 'heap' }),
    runInTerminal: () => run({ terminal: true, keep: true }),
    runTests: () => run({ tests: true }),
    runUnderGdb: () => run({ gdb: true }),
    rerun: () => vscode.workspace.saveAll().then(() => server.execute('rerun')),
    runWith,
    runWithArguments,
    openReport,
    chooseEvent,
    chooseSnapshot,
    hottestLines,
    showOutput: () => server.output.show(),
    restart: () => server.stop().then(() => server.connect()),
  };
  for (const name of WITHOUT_ARGUMENTS) {
    commands[name] = () => server.execute(name);
  }
  return Object.entries(commands).map(([name, perform]) =>
    vscode.commands.registerCommand(`valgrind.${name}`, perform),
  );
}

const WITHOUT_ARGUMENTS = [
  'cancel',
  'checkNow',
  'measureFromNow',
  'acceptFindings',
  'clear',
  'toggleHints',
  'toggleReach',
  'pin',
  'unpin',
  'forget',
];
const NO_PROFILE = 'There is no profile yet. Run Valgrind: Profile first.';
const NO_SNAPSHOTS = 'There are no snapshots yet. Run Valgrind: Profile Heap first.';

async function pick(
  placeHolder: string,
  choices: protocol.Choice[],
): Promise<protocol.Choice | undefined> {
  const items = choices.map((choice) => ({
    label: withoutIcons(choice.name),
    description: choice.detail,
    choice,
  }));
  return (await vscode.window.showQuickPick(items, { placeHolder }))?.choice;
}

async function pickRow(
  placeHolder: string,
  rows: protocol.Row[],
): Promise<protocol.Row | undefined> {
  const items = rows.map((row) => ({
    label: withoutIcons(row.label),
    description: withoutIcons(row.description),
    row,
  }));
  return (await vscode.window.showQuickPick(items, { placeHolder, matchOnDescription: true }))?.row;
}

/** In a label, `$(name)` would draw an icon. */
export function withoutIcons(text: string): string {
  return text.replaceAll('$(', '\\$(');
}
