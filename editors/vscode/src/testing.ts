// Our part of the Testing view. It puts nothing in the gutter, and is the default for nothing,
// so the user's own test extension keeps both.
import * as vscode from 'vscode';
import { withoutIcons } from './commands';
import * as protocol from './protocol';
import { Server } from './server';

const PROFILES = { 'Check Memory': 'memory', 'Check Threads': 'threads', Profile: 'profile' };
const SETTING = 'valgrind.showTests';

/** The controller exists only while the setting is on. */
export function showTests(server: Server): vscode.Disposable[] {
  let view: TestingView | undefined;
  const follow = () => {
    view?.dispose();
    view = vscode.workspace.getConfiguration().get(SETTING) ? new TestingView(server) : undefined;
  };
  follow();
  return [
    vscode.workspace.onDidChangeConfiguration((e) => e.affectsConfiguration(SETTING) && follow()),
    server.statuses.event(({ state }) => view?.takeStatus(state)),
    { dispose: () => view?.dispose() },
  ];
}

class TestingView {
  private readonly controller = vscode.tests.createTestController('valgrind', 'Valgrind');
  private readonly items = new Map<string, vscode.TestItem>();
  /** What the view shows of each case, by its id. */
  private readonly shown = new Map<string, string>();
  private isListed = false;
  /** Once the user has run tests here, the results of saves are shown too. */
  private followsSaves = false;
  private wasRunning = false;
  private ownRuns = 0;

  constructor(private readonly server: Server) {
    this.controller.resolveHandler = this.controller.refreshHandler = () => this.refresh();
    for (const [label, tool] of Object.entries(PROFILES)) {
      const run = (request: vscode.TestRunRequest, token: vscode.CancellationToken) =>
        this.run(request, token, tool);
      this.controller.createRunProfile(label, vscode.TestRunProfileKind.Run, run, false);
    }
  }

  dispose(): void {
    this.controller.dispose();
  }

  takeStatus(state: protocol.Status['state']): void {
    const hasEnded = this.wasRunning && state !== 'running';
    this.wasRunning = state === 'running';
    if (hasEnded && this.isListed && !this.ownRuns) void this.refresh();
  }

  private async refresh(): Promise<void> {
    this.isListed = true;
    const cases = (await (await this.server.started())?.sendRequest(protocol.cases, {})) ?? [];
    this.list(cases);
    const isNews = (each: protocol.Case) => this.shown.get(each.id) !== JSON.stringify(each);
    if (this.followsSaves && cases.some((each) => each.state && isNews(each))) {
      const request = new vscode.TestRunRequest(undefined, undefined, undefined, false, true);
      const run = this.controller.createTestRun(request, 'Valgrind', false);
      this.report(run, cases);
      run.end();
    }
  }

  private async run(
    request: vscode.TestRunRequest,
    token: vscode.CancellationToken,
    tool: string,
  ): Promise<void> {
    const chosen = [...this.items.values()].filter(
      (item) => (!request.include || isIn(item, request.include)) && !isIn(item, request.exclude),
    );
    const ids = request.include || request.exclude?.length ? chosen.map(({ id }) => id) : undefined;
    const run = this.controller.createTestRun(request);
    const cancelling = token.onCancellationRequested(() => this.server.execute('cancel'));
    this.followsSaves = true;
    this.ownRuns++;
    try {
      for (const item of chosen) run.enqueued(item);
      await vscode.workspace.saveAll();
      const client = await this.server.connect();
      const answer = await client?.sendRequest(protocol.runCases, { ids, tool }, token);
      if (!answer) return;
      run.appendOutput(`${plain(answer.outcome)}\r\n`);
      if (answer.cases.length) this.list(answer.cases);
      this.report(run, answer.cases);
      if (!token.isCancellationRequested && !answer.cases.some((each) => each.state)) {
        for (const item of chosen) run.errored(item, new vscode.TestMessage(answer.outcome));
      }
    } catch (error) {
      if (!token.isCancellationRequested) throw error;
    } finally {
      this.ownRuns--;
      cancelling.dispose();
      run.end();
    }
  }

  private list(cases: protocol.Case[]): void {
    const groups = new Map<string, vscode.TestItem[]>();
    const known = new Map(this.items);
    this.items.clear();
    for (const { id, group, label, uri } of cases) {
      const file = uri ? vscode.Uri.parse(uri) : undefined;
      const item = known.get(id) ?? this.controller.createTestItem(id, withoutIcons(label), file);
      this.items.set(id, item);
      if (!groups.get(group)?.push(item)) groups.set(group, [item]);
    }
    const parents = [...groups].map(([name, children]) => {
      const parent =
        this.controller.items.get(name) ??
        this.controller.createTestItem(name, withoutIcons(name), children[0]?.uri);
      parent.children.replace(children);
      return parent;
    });
    this.controller.items.replace(parents);
  }

  private report(run: vscode.TestRun, cases: protocol.Case[]): void {
    for (const each of cases) {
      const { id, state, messages } = each;
      const item = this.items.get(id);
      if (!item || !state) continue;
      this.shown.set(id, JSON.stringify(each));
      if (state === 'passed') run.passed(item);
      if (state === 'skipped') run.skipped(item);
      if (state === 'failed') run.failed(item, messages.map(testMessage));
      if (state === 'timed-out') run.errored(item, new vscode.TestMessage('It is too slow.'));
    }
  }
}

function isIn(item: vscode.TestItem, items: readonly vscode.TestItem[] = []): boolean {
  return items.some((each) => each === item || each === item.parent);
}

function testMessage({ text, location }: protocol.Case['messages'][number]): vscode.TestMessage {
  const message = new vscode.TestMessage(text);
  if (location) {
    const { start, end } = location.range;
    const range = new vscode.Range(start.line, start.character, end.line, end.character);
    message.location = new vscode.Location(vscode.Uri.parse(location.uri), range);
  }
  return message;
}

/** A run's output goes to a terminal. */
function plain(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, '').replaceAll('\n', '\r\n');
}
