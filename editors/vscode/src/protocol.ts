// The server's private messages, which both plug-ins use. They may change with any release.
import { Location, NotificationType, RequestType } from 'vscode-languageclient/node';

export interface Row {
  id: string;
  /** Drawn before the label. */
  share: string;
  label: string;
  description: string;
  /** Markdown. */
  tooltip: string;
  icon: string;
  state: 'leaf' | 'open' | 'closed';
  location?: Location;
  /** Sent back when the row is chosen. */
  command?: { command: string; arguments: unknown[] };
}

export interface Status {
  state:
    | 'absent'
    | 'idle'
    | 'running'
    | 'asking'
    | 'clean'
    | 'findings'
    | 'partial'
    | 'stale'
    | 'cancelled'
    | 'failed';
  text: string;
  detail: string[];
  live?: boolean;
}

export interface Choice {
  name: string;
  detail: string;
}

export interface Choices {
  tools: Choice[];
  targets: Choice[];
  events: Choice[];
}

export interface Case {
  id: string;
  group: string;
  label: string;
  uri: string | null;
  state: 'passed' | 'failed' | 'timed-out' | 'skipped' | null;
  messages: { text: string; location: Location | null }[];
}

/** The Testing view's items. */
export const cases = new RequestType<object, Case[], void>('valgrind/cases');
/** Answered once the run has ended, with the states that it gave. */
export const runCases = new RequestType<
  { ids?: string[]; tool: string },
  { cases: Case[]; outcome: string },
  void
>('valgrind/runCases');
/** The rows under a row's `id`. With none, the views, which each tool's presenter lists. */
export const tree = new RequestType<{ parent?: string }, Row[], void>('valgrind/tree');
export const hotLines = new RequestType<object, Row[], void>('valgrind/hotLines');
/** The HTML report is written afresh for each request. */
export const report = new RequestType<object, { path: string }, void>('valgrind/report');
export const choices = new RequestType<{ uri?: string }, Choices, void>('valgrind/choices');
/** Levels go from 0 to 3. */
export const heat = new RequestType<{ uri: string }, { line: number; level: number }[], void>(
  'valgrind/heat',
);

/** From the server. The answer is a line of text, or null. */
export const input = new RequestType<{ prompt: string; value: string }, string | null, void>(
  'valgrind/input',
);

export const status = new NotificationType<Status>('valgrind/status');
/** The rows changed; with `costs`, heat and hints too. */
export const changed = new NotificationType<{ costs: boolean }>('valgrind/changed');
/** More of the log: commands, what they print, and notes. */
export const output = new NotificationType<{ text: string }>('valgrind/output');
/** Run these words in a terminal, with no shell. */
export const terminal = new NotificationType<{ name: string; command: string[]; cwd: string }>(
  'valgrind/terminal',
);
