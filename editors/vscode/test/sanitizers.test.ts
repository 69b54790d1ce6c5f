import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { withWorkbench } from './workbench';

const PROGRAM = `int main(void) {
    int a[4];
    a[4] = 1;
}
`;

void test('an overrun of a local array is marked on save, and Run Again saves its fix', () =>
  withWorkbench(
    'main.c',
    { files: { 'main.c': PROGRAM }, settings: { 'valgrind.runOnSave': 'always' } },
    async (code) => {
      await code.lens('Check memory').waitFor();
      await code.goTo('= 1;');
      await code.page.keyboard.type(' ');
      await code.save();
      await code.status('1 finding').waitFor();
      assert.deepEqual(await code.underlined('error'), ['a[4]']);

      await code.goTo('int a[4];');
      for (const key of ['ArrowLeft', 'ArrowLeft', '0']) await code.page.keyboard.press(key);
      await code.palette('Valgrind: Run Again');
      await code.status('clean').waitFor();
      assert.match(readFileSync(join(code.folder, 'main.c'), 'utf8'), /int a\[40\]/);
    },
  ));
