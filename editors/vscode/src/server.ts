// The one connection to the server, which serves all of the window's folders.
import * as vscode from 'vscode';
import {
  DidSaveTextDocumentNotification,
  ExecuteCommandRequest,
  LanguageClient,
  RevealOutputChannelOn,
  ShowMessageRequest,
  ShowMessageRequestParams,
  StaticFeature,
} from 'vscode-languageclient/node';
import { Command, serverCommand } from './installation';
import * as protocol from './protocol';

const DOCUMENTS = [
  ...['c', 'cpp', 'rust'].map((language) => ({ scheme: 'file', language })),
  { scheme: 'file', pattern: '**/*.{f,for,f90,f95,f03,f08,F,F90,F95,F03,F08}' },
  { scheme: 'file', pattern: '**/valgrind-lsp.toml' },
];

const announcePlugIn: StaticFeature = {
  fillClientCapabilities: (capabilities) => (capabilities.experimental = { valgrind: true }),
  initialize() {},
  getState: () => ({ kind: 'static' }),
  clear() {},
};

const MAX_BUTTONS = 3;

async function ask({ message, actions = [] }: ShowMessageRequestParams) {
  if (actions.length <= MAX_BUTTONS) {
    return (await vscode.window.showInformationMessage(message, ...actions)) ?? null;
  }
  // A list would take the keyboard from someone who is typing, so it opens only on request.
  if (!(await vscode.window.showInformationMessage(message, 'Choose…'))) return null;
  const titles = actions.map((action) => action.title);
  const title = await vscode.window.showQuickPick(titles, { placeHolder: message });
  return title ? { title } : null;
}

export class Server {
  readonly output = vscode.window.createOutputChannel('Valgrind');
  private readonly log = vscode.window.createOutputChannel('Valgrind Server', { log: true });
  readonly statuses = new vscode.EventEmitter<protocol.Status>();
  readonly changes = new vscode.EventEmitter<{ costs: boolean }>();
  private starting?: Promise<LanguageClient>;
  private connecting?: Promise<unknown>;
  private client?: LanguageClient;
  /** Files that were saved while the server was being installed or started. */
  private readonly earlySaves = new Set<string>();

  constructor(private readonly context: vscode.ExtensionContext) {
    const saves = vscode.workspace.onDidSaveTextDocument((document) => {
      if (!this.running && vscode.languages.match(DOCUMENTS, document)) {
        this.earlySaves.add(document.uri.toString());
      }
    });
    context.subscriptions.push(this.output, this.log, this.statuses, this.changes, saves);
  }

  /** For views, which should not offer an install each time they draw. */
  get running(): LanguageClient | undefined {
    return this.client?.isRunning() ? this.client : undefined;
  }

  /** The same, but it waits for a start that is under way. */
  async started(): Promise<LanguageClient | undefined> {
    await this.connecting;
    return this.running;
  }

  /** Starts the server if need be. Nothing, if that is declined or fails. */
  connect(): Promise<LanguageClient | undefined> {
    return (this.connecting = this.connected());
  }

  private async connected(): Promise<LanguageClient | undefined> {
    try {
      if (!this.starting) {
        // Not shared between calls: the offer to install may have slid out of sight.
        const command = await serverCommand(this.context);
        if (command) this.starting ??= this.start(command);
      }
      return (this.client = await this.starting);
    } catch (error) {
      this.starting = undefined;
      return this.fail(error as Error);
    }
  }

  async execute(command: string, argument: object = {}): Promise<void> {
    const request = { command: `valgrind-lsp.${command}`, arguments: [argument] };
    await (await this.connect())?.sendRequest(ExecuteCommandRequest.type, request);
  }

  async stop(): Promise<void> {
    const client = this.running;
    this.client = this.starting = undefined;
    await client?.stop(10_000);
    this.changes.fire({ costs: true });
  }

  private async start([command, ...args]: Command): Promise<LanguageClient> {
    const client = new LanguageClient(
      'valgrind',
      'Valgrind',
      { command, args, options: { cwd: '/' } },
      {
        documentSelector: DOCUMENTS,
        diagnosticCollectionName: 'valgrind',
        outputChannel: this.log,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
        markdown: { isTrusted: false, supportHtml: false },
        synchronize: { configurationSection: 'valgrind' },
        middleware: {
          executeCommand: async (name, values, next) => {
            if (name === 'valgrind-lsp.run') await vscode.workspace.saveAll();
            return next(name, values) as unknown;
          },
        },
      },
    );
    client.registerFeature(announcePlugIn);
    client.onNotification(protocol.status, (status) => this.statuses.fire(status));
    client.onNotification(protocol.changed, (change) => this.changes.fire(change));
    client.onNotification(protocol.output, ({ text }) => this.output.append(text));
    client.onNotification(
      protocol.terminal,
      ({ name, command: [shellPath, ...shellArgs], cwd }) => {
        const options = { name: `Valgrind: ${name}`, shellPath, shellArgs, cwd, isTransient: true };
        vscode.window.createTerminal(options).show();
      },
    );
    client.onRequest(protocol.input, async ({ prompt, value }) => {
      return (await vscode.window.showInputBox({ prompt, value, ignoreFocusOut: true })) ?? null;
    });
    await client.start();
    client.onRequest(ShowMessageRequest.type, ask);
    for (const uri of this.earlySaves) {
      await client.sendNotification(DidSaveTextDocumentNotification.type, {
        textDocument: { uri },
      });
    }
    this.earlySaves.clear();
    return client;
  }

  private fail(error: Error): undefined {
    this.output.appendLine(error.message);
    this.statuses.fire({ state: 'absent', text: 'no server', detail: [error.message] });
    void vscode.window.showErrorMessage(`Valgrind: ${error.message}`);
    return undefined;
  }
}
