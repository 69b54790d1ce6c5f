import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { withWorkbench } from './workbench';

const files = {
  'valgrind-lsp.toml': 'on_save = ["memcheck"]\n[defaults]\ntimeout = 8\n',
  'spin.c': 'int main(void) {\n    int done = 0;\n    while (!done) {}\n}\n',
  'twice.c': `#include <stdlib.h>
int main(void) {
    char *volatile lost = malloc(10);
    lost = malloc(20);
    lost = NULL;
}
`,
  'waits.c': '#include <stdio.h>\nint main(void) { puts("Name?"); getchar(); }\n',
  'work.c': `static volatile int total;
void busy(void) {
    for (int i = 0; i < 100000; i++) total += i;
}
int main(void) { busy(); }
`,
};

void test('states that tell the truth', () =>
  withWorkbench('spin.c', { files, settings: { 'valgrind.runOnSave': 'always' } }, async (code) => {
    const { page } = code;

    // An endless loop is checked again once it is mended.
    await code.lens('Check memory').waitFor();
    await code.save();
    await code.status('timed out').waitFor();
    await code.goTo('int done');
    await page.keyboard.type(' done = 1;');
    await code.save();
    await code.status('clean').waitFor();
    await code.palette('Notifications: Clear All Notifications');

    // A run that waits in a terminal holds up no save.
    await code.open('waits.c');
    await code.palette('Valgrind: Run in a Terminal');
    const terminal = page.locator('.terminal-wrapper.active');
    await terminal.getByText('Arguments').waitFor();
    await terminal.click();
    await page.keyboard.type('--loud\n');
    await terminal.getByText('Name?').waitFor();
    await code.open('twice.c');
    await code.save();
    await code.status('2 findings').waitFor();

    // Its result names its arguments.
    await terminal.click();
    await page.keyboard.type('x\n');
    await code.status('run with --loud').waitFor();
    await code.palette('Notifications: Clear All Notifications');

    // A suppression follows its line, and does not take the one that moves into its place.
    await code.goTo('malloc(20)');
    // VS Code's own request for the bulb would cancel ours, which waits for a fix's proof.
    await page.locator('.codicon-gutter-lightbulb-auto-fix, .codicon-lightbulb-autofix').waitFor();
    await page.keyboard.press('Control+.');
    const suppress = page.locator('.action-widget .monaco-list-row', { hasText: 'Suppress' });
    await suppress.waitFor();
    await page.keyboard.press('ArrowUp'); // It is the last, after the fixes.
    await suppress.and(page.locator('.focused')).waitFor();
    await page.keyboard.press('Enter');
    await code.status('1 finding').waitFor();
    assert.match(readFileSync(`${code.folder}/valgrind.supp`, 'utf8'), /src:twice\.c:4/);
    await code.goTo('#include');
    await page.keyboard.type('\n');
    await code.save();
    await code.status('run with').waitFor({ state: 'detached' });
    await code.status('1 finding').waitFor();
    assert.deepEqual(await code.underlined('error'), ['malloc(10)']);

    // A row leads to where its function is now.
    await code.palette('Valgrind: Clear Results');
    await code.open('work.c');
    await code.palette('Valgrind: Profile');
    await code.status('profiled').click();
    await code.row('busy').waitFor();
    await code.goTo('static volatile');
    await page.keyboard.type('\n\n\n');
    await code.row('busy').click();
    await page.locator('.statusbar-item', { hasText: 'Ln 5' }).waitFor();
  }));
