// Regenerates the pictures of VS Code and the report in docs/images. Run by `make screenshots`.
import { Page } from 'playwright-core';
import { launchChromium, Reports, REPOSITORY } from './browser';
import { example, withWorkbench } from './workbench';

const settings = {
  'valgrind.runOnSave': 'always',
  'workbench.colorTheme': 'Default Dark Modern',
  'window.title': '${activeEditorShort}',
  'window.commandCenter': false,
};
const files = { 'stream.c': example('stream.c').replace('    free(b);\n', '') };

const GROWS = `#include <map>
#include <string>
#include <vector>

int main() {
    std::vector<long> squares;
    std::map<long, std::string> names;
    for (long n = 0; n < 20000; n++) {
        squares.push_back(n * n);
        if (n % 4 == 0) names[n].assign(100, 'x');
    }
    std::vector<long> copy = squares;
    while (!names.empty()) names.erase(names.begin());
    return copy != squares;
}
`;
const DANGLES = `#include <stdlib.h>
#include <string.h>

static char *shout(const char *word) {
    char *copy = strdup(word);
    copy[0] -= 'a' - 'A';
    return copy;
}

int main(void) {
    char *first = shout("one");
    free(first);
    first[0] = 'o';
    return !shout("two");
}
`;

async function capture(page: Page, name: string): Promise<void> {
  const path = `${REPOSITORY}/docs/images/${name}.png`;
  await page.screenshot({ path, animations: 'disabled' });
}

async function report(): Promise<void> {
  const [browser, reports] = [await launchChromium(), new Reports()];
  try {
    for (const [name, colorScheme, tool, file, text, height] of [
      ['findings', 'light', 'memcheck', 'shout.c', DANGLES, 1040],
      ['profile', 'dark', 'callgrind', 'words.cpp', example('words.cpp'), 2200],
      ['heap', 'light', 'massif', 'grows.cpp', GROWS, 1300],
    ] as const) {
      reports.write(file, text);
      const page = await browser.newPage({ colorScheme, viewport: { width: 1200, height } });
      await page.goto(reports.page('run', '--tool', tool, file));
      await capture(page, `report-${name}`);
    }
  } finally {
    await browser.close();
    reports.remove();
  }
}

function editor(): Promise<void> {
  return withWorkbench('stream.c', { files, settings }, async (code) => {
    const goToLine = async (line: number) => {
      await code.page.keyboard.press('F1');
      await code.page.locator('.quick-input-box input').fill(`:${line}`);
      await code.page.keyboard.press('Enter');
    };
    await code.goTo('#include <omp.h>');
    await goToLine(38);
    await code.lens('Profile').waitFor();
    await code.save();
    await code.status('1 finding').waitFor();
    await code.lens('Profile').click();
    await code.lens('of instructions').waitFor();
    await code.status('finding').click();
    await code.row('Top-down').waitFor();
    await code.goTo('double *c');
    await code.page.mouse.move(700, 790);
    await code.page.waitForTimeout(1000);
    await capture(code.page, 'vscode');
  });
}

// With `report` or `editor` as its argument, it makes only those.
void (async () => {
  for (const make of [report, editor])
    if ((process.argv[2] ?? make.name) === make.name) await make();
})();
