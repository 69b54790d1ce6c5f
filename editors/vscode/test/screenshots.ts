// Pictures of VS Code and the report, for `make screenshots`. Those that the manual shows go to
// docs/images, and each scene in each theme goes to build/screenshots, to be looked over.
import { Page } from 'playwright-core';
import { launchChromium, Reports, REPOSITORY } from './browser';
import { example, withWorkbench, Workbench } from './workbench';

const LAPTOP = { width: 1366, height: 768 };
const settings = {
  'valgrind.runOnSave': 'always',
  'window.title': '${activeEditorShort}',
  'window.commandCenter': false,
  'window.autoDetectColorScheme': true,
  'workbench.preferredLightColorTheme': 'Default Light Modern',
  'workbench.preferredDarkColorTheme': 'Default Dark Modern',
};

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

async function capture(page: Page, name: string, folder = 'docs/images'): Promise<void> {
  const path = `${REPOSITORY}/${folder}/${name}.png`;
  await page.screenshot({ path, animations: 'disabled' });
}

async function report(): Promise<void> {
  const [browser, reports] = [await launchChromium(), new Reports()];
  try {
    for (const [name, colorScheme, tool, file, text, height] of [
      ['findings', 'light', 'memcheck', 'shout.c', DANGLES, 1040],
      ['heap', 'light', 'massif', 'grows.cpp', GROWS, 1280],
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

/** Leaves the dark theme on. */
async function inBothThemes({ page }: Workbench, scene: string): Promise<void> {
  for (const [colorScheme, theme] of [
    ['light', '.vs'],
    ['dark', '.vs-dark'],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.locator(`.monaco-workbench${theme}`).waitFor();
    await page.waitForTimeout(1000); // The text is coloured again after the frame.
    await capture(page, `vscode-${scene}-${colorScheme}`, 'build/screenshots');
  }
}

function editor(): Promise<void> {
  const files = {
    'leak.c': example('leak.c'),
    'race.c': example('race.c'),
    'grows.cpp': GROWS,
    'queens.c': example('queens.c'),
    'stream.c': example('stream.c').replace('    free(b);\n', ''),
  };
  return withWorkbench('leak.c', { files, settings }, async (code) => {
    const { page } = code;
    const begin = async (file: string) => {
      await page.mouse.move(700, LAPTOP.height - 10);
      await code.palette('Valgrind: Clear Results');
      await code.palette('View: Close All Editors');
      await code.open(file);
    };
    await page.setViewportSize(LAPTOP);
    await code.lens('Check memory').waitFor();
    await code.save();
    await code.status('1 finding').click();
    await code.row('Findings').waitFor();
    await code.hover(page.locator('.squiggly-error'), 'leak.c');
    await inBothThemes(code, 'leak');

    await begin('race.c');
    await code.save();
    await code.status('2 findings').waitFor();
    await code.hover(page.locator('.squiggly-warning').first(), 'race.c');
    await inBothThemes(code, 'race');

    await begin('grows.cpp');
    await code.palette('Valgrind: Profile Heap');
    await code.lens('of the heap').waitFor();
    await code.row('Heap over time').click();
    await code.hover(code.line('assign').getByText('assign'), 'of the heap');
    await inBothThemes(code, 'heap');

    await begin('queens.c');
    await code.lens('Profile').click();
    await code.lens('Hot loop').waitFor();
    await inBothThemes(code, 'profile');
    await code.hover(code.line('long place').getByText('place'), 'of all');
    await inBothThemes(code, 'function');

    await begin('stream.c');
    await page.keyboard.press('F1');
    await page.locator('.quick-input-box input').fill(':39');
    await page.keyboard.press('Enter');
    await code.save();
    await code.status('1 finding').waitFor();
    await code.lens('Profile').click();
    await code.line('factor * right').filter({ hasText: 'instructions' }).waitFor();
    await code.row('Top-down').waitFor();
    await code.hover(code.line('factor * right').getByText('right'), 'of all');
    await inBothThemes(code, 'both');
    await capture(page, 'vscode');
  });
}

// With `report` or `editor` as its argument, it makes only those.
void (async () => {
  for (const make of [report, editor])
    if ((process.argv[2] ?? make.name) === make.name) await make();
})();
