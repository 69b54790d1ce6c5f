// The server's private messages; docs/architecture.md describes them.
import { Location, NotificationType, RequestType } from 'vscode-languageclient/node';

export interface Row {
  id: string;
  share: string;
  label: string;
  description: string;
  tooltip: string;
  icon: string;
  state: 'leaf' | 'open' | 'closed';
  location?: Location;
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

export const cases = new RequestType<object, Case[], void>('valgrind/cases');
export const runCases = new RequestType<
  { ids?: string[]; tool: string },
  { cases: Case[]; outcome: string },
  void
>('valgrind/runCases');
export const tree = new RequestType<{ parent?: string }, Row[], void>('valgrind/tree');
export const hotLines = new RequestType<object, Row[], void>('valgrind/hotLines');
export const report = new RequestType<object, { path: string }, void>('valgrind/report');
export const choices = new RequestType<{ uri?: string }, Choices, void>('valgrind/choices');
export const heat = new RequestType<{ uri: string }, { line: number; level: number }[], void>(
  'valgrind/heat',
);

export const input = new RequestType<{ prompt: string; value: string }, string | null, void>(
  'valgrind/input',
);

export const status = new NotificationType<Status>('valgrind/status');
export const changed = new NotificationType<{ costs: boolean }>('valgrind/changed');
export const output = new NotificationType<{ text: string }>('valgrind/output');
export const terminal = new NotificationType<{ name: string; command: string[]; cwd: string }>(
  'valgrind/terminal',
);
