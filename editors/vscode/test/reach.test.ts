import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withWorkbench } from './workbench';

const PROGRAM = `#include <stdlib.h>

void parse_header(void) {
    char *copy = malloc(8);
    free(copy);
}

int main(void) {
    int status = 0;
    return status;
}
`;

void test('an edit that nothing calls is marked, and adding the call brings the squiggle', () =>
  withWorkbench(
    'main.c',
    { files: { 'main.c': PROGRAM }, settings: { 'valgrind.runOnSave': 'always' } },
    async (code) => {
      await code.lens('Check memory').waitFor();
      await code.goTo('free(copy);');
      await code.page.keyboard.type('\ncopy[0] = 1;');
      await code.save();
      await code.status('changes not run').waitFor();
      await code.page.locator('.squiggly-hint').waitFor();
      await code.hover(code.status('changes not run'), 'just changed in');

      await code.palette('Valgrind: Toggle Dimming of Lines Not Reached');
      const dimmed = code.page.locator('.squiggly-inline-unnecessary');
      await dimmed.filter({ hasText: 'malloc' }).waitFor();

      await code.goTo('int status');
      await code.page.keyboard.type(' parse_header();');
      await code.save();
      await code.status('1 finding').waitFor();
      assert.deepEqual(await code.underlined('error'), ['copy[0]']);
      await dimmed.first().waitFor({ state: 'detached' });
    },
  ));
