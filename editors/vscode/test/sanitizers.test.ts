import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withWorkbench } from './workbench';

const PROGRAM = `int main(void) {
    int a[4];
    a[4] = 1;
}
`;

void test('an overrun of a local array is marked on save', () =>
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
    },
  ));
