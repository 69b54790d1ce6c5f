import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { requestedLine } from '../src/requested-line';

void test('the report can open only a line of a file in the workspace', async (context) => {
  const home = mkdtempSync(join(tmpdir(), 'lines-'));
  context.after(() => rmSync(home, { recursive: true }));
  const folder = join(home, 'project');
  const path = join(folder, 'main.c');
  mkdirSync(join(folder, 'sub'), { recursive: true });
  for (const file of [path, `${folder}.c`]) writeFileSync(file, '');
  symlinkSync(`${folder}.c`, join(folder, 'link.c'));

  assert.deepEqual(await requestedLine({ path, line: 3 }, [folder]), { path, line: 3 });
  const others = ['../project.c', 'link.c', 'sub', 'gone.c'].map((name) => `${folder}/${name}`);
  for (const message of [
    null,
    path,
    ...[0, 1.5, '3', undefined].map((line) => ({ path, line })),
    ...[...others, 'main.c', `file://${path}`, 7].map((path) => ({ path, line: 1 })),
  ]) {
    assert.equal(await requestedLine(message, [folder]), undefined, JSON.stringify(message));
  }
});
