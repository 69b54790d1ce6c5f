import assert from 'node:assert/strict';
import { test } from 'node:test';
import { example, withWorkbench } from './workbench';

const SWEEP = `static volatile char bytes[1 << 22];
int main(void) {
    long sum = 0;
    for (long i = 0; i < 1 << 22; i += 64)
        sum += bytes[i];
    return sum;
}
`;
const HANG =
  '#include <stdio.h>\n#include <unistd.h>\nint main(void) { fputs("stuck", stderr); pause(); }\n';
const ASKS = `#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int size;
    printf("Size? ");
    if (scanf("%d", &size) != 1) return 1;
    char *volatile lost = malloc(size);
    lost = NULL;
}
`;
const GROWS = `#include <stdlib.h>
int main(void) {
    char *volatile first = malloc(3000);
    char *volatile second = malloc(5000);
    free(first);
    free(second);
}
`;
const ALWAYS = { 'valgrind.runOnSave': 'always' };
const files = {
  'leak.c': example('leak.c'),
  'race.c': example('race.c'),
  'sweep.c': SWEEP,
  'grows.c': GROWS,
  'hang.c': HANG,
  'asks.c': ASKS,
  'overrun.c':
    '#include <stdlib.h>\nint main(void) {\n  char *bytes = malloc(4);\n  bytes[4] = 1;\n}\n',
};

void test('everyday use', (context) =>
  withWorkbench('leak.c', { files, settings: ALWAYS }, async (code) => {
    const { page } = code;
    const step = (name: string, body: () => Promise<void>) =>
      context.test(name, () =>
        body().catch(async (error: Error) => {
          await page.screenshot({ path: `${__dirname}/failure ${name}.png` });
          throw error;
        }),
      );

    await step('a save underlines the leak, and the view leads to its callers', async () => {
      await code.lens('Check memory').waitFor();
      await code.goTo('#include <string.h>');
      await code.save();
      assert.deepEqual(await code.underlined('error'), ['strdup(word)']);
      assert.match(
        await code.hover(page.locator('.squiggly-error'), 'Definite leak'),
        /leak\.c:19/,
      );
      await code.status('1 finding').click();
      await code.row('Leaks 12 bytes in 3 blocks').waitFor();
      await code.row('leak.c:19').click();
      await page.locator('.statusbar-item', { hasText: 'Ln 19' }).waitFor();
    });

    await step('fixing it clears the mark', async () => {
      await code.goTo('puts(list->word);');
      await page.keyboard.type(' free(list->word);');
      await code.save();
      await code.status('clean').waitFor();
      await page.locator('.squiggly-error').waitFor({ state: 'detached' });
    });

    await step('a race marks both accesses', async () => {
      await code.open('race.c');
      await code.save();
      await code.status('2 findings').waitFor();
      assert.deepEqual(await code.underlined('warning'), ['balance', 'balance']);
      await code.palette('Valgrind: Clear Results');
    });

    await step('a profile gives hints, lenses, heat and hovers', async () => {
      await code.open('sweep.c');
      await code.palette('Valgrind: Profile');
      await code.lens('Hot loop').waitFor();
      await page
        .locator('.glyph-margin-widgets [class*="TextEditorDecorationType"]')
        .first()
        .waitFor();
      // 4 MB in steps of one 64-byte line: each of the 65,536 reads misses.
      assert.match(
        await code.hover(code.line('sum +=').getByText('sum'), 'L1 misses'),
        /Reads\s+65,536\s+65,536/,
      );
      await page.keyboard.press('Escape');
      await code.palette('Valgrind: Choose Event');
      await code.choose('L1 read misses');
      await page
        .locator('.view-line span[class*="dyn-rule"]', { hasText: '65,536 L1 read misses' })
        .waitFor();
      await code.palette('Valgrind: Go to Hottest Lines');
      await code.choose('bytes');
      await page.locator('.statusbar-item', { hasText: 'Ln 5' }).waitFor();
      await code.row('Top-down').waitFor();
      // At the view's default width, each row's share and name end before the row does.
      const loop = code.row(/\d+% loop, line 4/);
      for (const row of [code.row(/\d+% main/), loop]) {
        const room = await row.locator('.monaco-icon-label-container').boundingBox();
        const name = await row.locator('.label-name').boundingBox();
        assert.ok(room && name && name.x + name.width <= room.x + room.width + 1);
      }
      await loop.click();
      await page.locator('.statusbar-item', { hasText: 'Ln 4' }).waitFor();
      await code.palette('Valgrind: Pin This Profile');
      await code.row('none since the pin').waitFor();
      await code.palette('Notifications: Clear All Notifications');

      const report = page.frameLocator('iframe.webview').frameLocator('#active-frame');
      const selected = report.locator('.source-pane .row[aria-selected=true]');
      await code.palette('Valgrind: Show Report');
      await report.locator('.verdict', { hasText: 'in the pinned run' }).waitFor();
      await selected.filter({ hasText: '65,536' }).locator('.line-number').click();
      await page.locator('.statusbar-item', { hasText: 'Ln 5' }).waitFor();
      await report.locator('.bar', { hasText: 'loop at' }).click();
      await selected.filter({ hasText: 'for (' }).waitFor();
      await report.getByRole('button', { name: 'Back' }).click();
      await selected.filter({ hasText: 'sum +=' }).waitFor();
      await page.locator('.tab', { hasText: 'Valgrind Report' }).click({ button: 'middle' });
      await code.palette('Valgrind: Clear Results');
    });

    await step('the report follows a heap run, and leads to the source', async () => {
      const report = page.frameLocator('iframe.webview').frameLocator('#active-frame');
      const hint = (text: string) => code.line('malloc(5000)').filter({ hasText: text });
      await code.open('grows.c');
      await code.palette('Valgrind: Show Report');
      await report.getByText('no results yet').waitFor();
      await code.goTo('#include');
      await code.palette('Valgrind: Profile Heap');
      await report.locator('.legend li', { hasText: 'grows.c:4' }).waitFor();
      await report.locator('.sortable').getByRole('link', { name: 'grows.c:4' }).click();
      await page.locator('.statusbar-item', { hasText: 'Ln 4' }).waitFor();

      await hint('5,000').waitFor();
      await code.palette('Valgrind: Choose Snapshot');
      await code.choose('3,000');
      await hint('5,000').waitFor({ state: 'detached' });
      await code.row('Heap over time').click();
      await code.row(/8,000.*peak/).click();
      await hint('5,000').waitFor();
      await page.locator('.tab', { hasText: 'Valgrind Report' }).click({ button: 'middle' });
      await code.palette('Valgrind: Clear Results');
    });

    await step('a hung program is cancelled', async () => {
      await code.open('hang.c');
      await code.palette('Valgrind: Check Memory');
      await code.status('running').click();
      await page.locator('.panel .view-line', { hasText: 'stuck' }).waitFor();
      await code.palette('Valgrind: Cancel');
      await code.status('cancelled').waitFor();
      assert.deepEqual(await code.popUps.allInnerTexts(), []);
    });

    await step('a program that wants input is typed to, and the input is kept', async () => {
      await code.open('asks.c');
      await code.save();
      await code.answer('Run in a terminal');
      const terminal = page.locator('.terminal-wrapper.active .xterm-rows');
      await terminal.getByText('Arguments').waitFor();
      await page.locator('.terminal-wrapper.active').click();
      await page.keyboard.press('Enter');
      await terminal.getByText('Size?').waitFor();
      await page.keyboard.type('33\n');
      await code.answer('Keep');
      await code.row('Leaks 33 bytes').waitFor();
      await code.goTo('#include <stdlib.h>');
      await page.keyboard.type('\n#define malloc(n) malloc(2 * n)');
      await code.save();
      await code.row('Leaks 66 bytes').waitFor();
    });

    await step('gdb stops at an error in a terminal', async () => {
      await code.open('overrun.c');
      await code.palette('Valgrind: Run under gdb');
      const terminal = page.locator('.terminal-wrapper.active .xterm-rows');
      await terminal.getByText('bytes[4] = 1;').waitFor();
    });
  }));

void test('typing with auto-save on raises no pop-up', () =>
  withWorkbench(
    'leak.c',
    { files, settings: { ...ALWAYS, 'files.autoSave': 'afterDelay', 'files.autoSaveDelay': 100 } },
    async (code) => {
      await code.lens('Check memory').waitFor();
      await code.goTo('puts(list->word);');
      for (const [typed, state] of [
        [' if (getchar', 'does not compile'],
        ['() < 0) exit(3);', 'finding'],
      ] as const) {
        await code.page.keyboard.type(typed, { delay: 60 });
        await code.status(state).waitFor();
      }
      assert.deepEqual(await code.underlined('warning'), ['main']);
      assert.deepEqual(await code.popUps.allInnerTexts(), []);
    },
  ));
