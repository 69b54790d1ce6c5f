import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';
import { Browser, Locator, Page } from 'playwright-core';
import { launchChromium, PATIENCE_MS, Reports } from './browser';
import { example } from './workbench';

const HOSTILE = '</script><img src=x onerror=alert(1)>';
const HOSTILE_FILE = '<b>%{x}&amp;<img src=x onerror=a>.c';
const reports = new Reports();
const troubles: string[] = [];
let browser: Browser;
let page: Page;

before(async () => {
  browser = await launchChromium();
  page = await browser.newPage({ viewport: { width: 1200, height: 900 } });
  page.setDefaultTimeout(PATIENCE_MS);
  page.on('request', (request) => {
    if (!/^data:|^file:.*\/report\.html$/.test(request.url())) troubles.push(request.url());
  });
  page.on('pageerror', (error) => troubles.push(error.message));
  // The policy reports here whatever it had to refuse.
  page.on('console', (message) => message.type() === 'error' && troubles.push(message.text()));
});
afterEach(() => assert.deepEqual(troubles.splice(0), []));
after(async () => {
  await browser.close();
  reports.remove();
});

async function centre(element: Locator): Promise<[number, number]> {
  const box = await element.boundingBox();
  assert.ok(box);
  return [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)];
}

void test('a point, its row and its tree are chosen together', async () => {
  reports.write('stream.c', example('stream.c'));
  await page.goto(reports.page('run', '--tool', 'massif', 'stream.c'));
  const selected = page.locator('.snapshots [aria-selected=true]');
  const rows = page.locator('.snapshots tbody tr');
  const [points, ring] = [page.locator('.plot .point'), page.locator('.plot .ring')];
  const tree = page.locator('.snapshot-tree:visible');

  assert.match(await selected.innerText(), /peak/);
  for (const line of [41, 42, 43]) {
    await page.locator('.legend li', { hasText: `stream.c:${line}` }).waitFor();
    assert.match(await tree.innerText(), new RegExp(`1.6 MB .*\\s+main stream.c:${line}`));
  }

  const heaps = await rows.locator('td:nth-child(3)').allInnerTexts();
  const first = heaps.findIndex((bytes) => bytes === '1.6 MB');
  await page.mouse.click(...(await centre(points.nth(first))));
  await selected.filter({ hasText: heaps[first] }).waitFor();
  assert.match(await tree.innerText(), /stream.c:41/);
  assert.doesNotMatch(await tree.innerText(), /stream.c:42/);

  await rows.last().click();
  assert.deepEqual(await centre(ring), await centre(points.last()));
  await page.keyboard.press('Home');
  await page.keyboard.press('ArrowDown');
  assert.match(await selected.innerText(), /^1\s/);
  assert.deepEqual(await centre(ring), await centre(points.nth(1)));

  const ink = () =>
    page.locator('canvas').evaluate((drawn: HTMLCanvasElement) => drawn.toDataURL());
  const light = await ink();
  await page.emulateMedia({ colorScheme: 'dark' });
  await page.locator('[data-theme=dark]').waitFor();
  assert.notEqual(await ink(), light);
});

void test("a file's name stays text in the plot", async () => {
  reports.write(HOSTILE_FILE, 'void *kept = malloc(64);\n');
  reports.write(
    'massif.out',
    [
      ...['desc: (none)', `cmd: ${HOSTILE}`, 'time_unit: i', '#-----------', 'snapshot=0'],
      ...['#-----------', 'time=5', 'mem_heap_B=64', 'mem_heap_extra_B=8', 'mem_stacks_B=0'],
      ...['heap_tree=peak', 'n1: 64 (heap allocation functions) malloc/new/new[], --alloc-fns'],
      ` n0: 64 0x1: main (${reports.folder}/${HOSTILE_FILE}:1)\n`,
    ].join('\n'),
  );
  await page.goto(reports.page('show', 'massif.out'));
  assert.ok((await page.locator('.legend li').allTextContents()).includes(`${HOSTILE_FILE}:1`));
  assert.equal(await page.locator('.snapshot-tree .place').innerText(), `${HOSTILE_FILE}:1`);
  assert.equal(await page.locator('img').count(), 0);
});

void test("a click on a thread's bar opens its directive", async () => {
  const region = '#pragma omp parallel num_threads(2)\n  usleep(200000);';
  reports.write('team.c', `#include <unistd.h>\nint main(void) {\n${region}\n}\n`);
  await page.goto(reports.page('run', '--tool', 'openmp', 'team.c'));
  const area = page.locator('.u-over');
  await area.scrollIntoViewIfNeeded();
  const [[x, y], box] = [await centre(area), await area.boundingBox()];
  const secondRow = y + (box?.height ?? 0) / 4;
  await page.mouse.move(x, secondRow);
  assert.match(await page.locator('.plot .tip').innerText(), /^working for \d+ ms\nteam.c:3$/);
  await page.mouse.click(x, secondRow);
  await page.locator('.visited', { hasText: '#pragma omp parallel' }).waitFor();
});
