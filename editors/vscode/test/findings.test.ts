import assert from 'node:assert/strict';
import { test } from 'node:test';
import { launchChromium, PATIENCE_MS, Reports } from './browser';

const RACES = `#include <pthread.h>
int hits;
void *work(void *unused) { hits = 1; return unused; }
int main(void) {
  pthread_t other;
  pthread_create(&other, 0, work, 0);
  hits = 2;
  return pthread_join(other, 0);
}
`;
const UNLOCKS = `#include <pthread.h>
pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
void leave(void) { pthread_mutex_lock(&gate); pthread_mutex_unlock(&gate); pthread_mutex_unlock(&gate); }
int main(void) { leave(); return 0; }
`;
const BUILD = `cmake_minimum_required(VERSION 3.16)
project(two C)
enable_testing()
foreach(name races unlocks)
  add_executable(\${name} \${name}.c)
  target_link_libraries(\${name} pthread)
  add_test(NAME \${name}_test COMMAND \${name})
endforeach()
`;

void test('findings are filtered by kind, file, test and text, and a race shows once', async () => {
  const [browser, reports] = [await launchChromium(), new Reports()];
  try {
    reports.write('races.c', RACES);
    reports.write('unlocks.c', UNLOCKS);
    reports.write('CMakeLists.txt', BUILD);
    const stored = reports.result('run', '--tool', 'helgrind', '--tests');
    const page = await browser.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    await page.goto(reports.page('show', stored));
    const shown = async () => {
      const places = await page.locator('.finding:visible > summary .place').allInnerTexts();
      return places.map((place) => place.split(':')[0]);
    };

    assert.deepEqual(await shown(), ['unlocks.c', 'races.c']);
    const sides = await page.locator('.sides tr.marked .number').allInnerTexts();
    assert.deepEqual(sides.sort(), ['3', '7']);

    for (const [name, option, file] of [
      ['Kind', { index: 2 }, 'races.c'],
      ['File', 'unlocks.c', 'unlocks.c'],
      ['Test', 'races_test', 'races.c'],
    ] as const) {
      await page.selectOption(`[name=${name}]`, option);
      assert.deepEqual(await shown(), [file]);
      await page.selectOption(`[name=${name}]`, '');
    }
    await page.getByRole('searchbox').fill('LEAVE gate');
    assert.deepEqual(await shown(), ['unlocks.c']);
    await page.selectOption('[name=Test]', 'races_test');
    assert.equal(await page.getByRole('status').innerText(), '0 of 2 shown');
  } finally {
    await browser.close();
    reports.remove();
  }
});
