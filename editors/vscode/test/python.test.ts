import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { findPython } from '../src/python';

const folder = mkdtempSync(join(tmpdir(), 'python-'));
after(() => rmSync(folder, { recursive: true }));

function pretendPython(name: string, script: string): string {
  writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return join(folder, name);
}

void test('a Python that is too old gets the command that installs a newer one', () =>
  assert.rejects(
    findPython(pretendPython('old', 'echo 9')),
    /is Python 3\.9, which is too old\. Install it with/,
  ));

void test('a Python without venv gets the command that adds it', () =>
  assert.rejects(
    findPython(pretendPython('bare', 'case "$3" in *venv*) exit 1;; esac; echo 12')),
    /lacks the venv module\. Install it with/,
  ));
