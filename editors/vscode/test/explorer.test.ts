// The report's profile, checked against callgrind_annotate.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, afterEach, before, test } from 'node:test';
import { Browser, Page } from 'playwright-core';
import { launchChromium, PATIENCE_MS, Reports } from './browser';

const HOSTILE = '</script><img src=x onerror=alert(1)>';
const PROGRAM = `#include <stdlib.h>
int odd(int n);
int even(int n) { return n ? odd(n - 1) : 1; }
int odd(int n) { return n ? even(n - 1) : 0; }
int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
long sum(int count) {
  long total = 0;
  for (int i = 0; i < count; i++)
    total += (long)i * i % 7; // <img src=x>
  return total;
}
void churn(void) {
  for (int i = 0; i < 25; i++)
    free(malloc(8));
}
int main(void) {
  churn();
  fib(15);
  even(900);
  return sum(40000) < 0;
}
`;
const RUN = ['run', '--tool', 'callgrind', '--opt-level', '0', 'main.c'];
const reports = new Reports();
const troubles: string[] = [];
let browser: Browser;
let page: Page;
let address: string;
let baseline: string;

const grouped = (count: number) => count.toLocaleString('en');
const tab = (name: string) => page.getByRole('tab', { name }).click();
const row = (pane: string, hasText: string | RegExp) =>
  page.locator(`.${pane}-pane .rows-body .row`, { hasText }).first();
const chosen = (pane: string) => page.locator(`.${pane}-pane .row[aria-selected=true]`);
const counts = async (found: ReturnType<typeof row>) =>
  (await found.locator('.count-of-cost').allTextContents()).map((text) => text.trim());
const selection = () => page.locator('.selection').innerText();

function keptProfile(folder: string): string {
  const kept = join(reports.folder, folder);
  return join(kept, readdirSync(kept).find((name) => name.endsWith('.out')) ?? '');
}

/** The figure that callgrind_annotate prints on the first line that has this text. */
function annotated(folder: string, text: string, ...flags: string[]): number {
  const words = ['--show=Ir', '--threshold=100', ...flags, keptProfile(folder)];
  const output = execFileSync('callgrind_annotate', words, { cwd: reports.folder }).toString();
  const line = output.split('\n').find((each) => each.includes(text));
  return Number(/[\d,]+/.exec(line ?? '')?.[0].replaceAll(',', ''));
}

before(async () => {
  reports.write('main.c', PROGRAM);
  baseline = reports.result(...RUN, '--keep-reports', 'first');
  address = reports.page('show', baseline);
  browser = await launchChromium();
  page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  page.setDefaultTimeout(PATIENCE_MS);
  page.on('request', (request) => {
    if (!/^data:|^file:.*\/report\.html/.test(request.url())) troubles.push(request.url());
  });
  page.on('pageerror', (error) => troubles.push(error.message));
  page.on('console', (message) => message.type() === 'error' && troubles.push(message.text()));
});
afterEach(() => assert.deepEqual(troubles.splice(0), []));
after(async () => {
  await browser.close();
  reports.remove();
});

void test("the figures are callgrind's, and one selection is shown everywhere", async () => {
  await page.goto(address);
  const total = /^totals: (\d+)/m.exec(readFileSync(keptProfile('first'), 'utf8'))?.[1];
  assert.equal(await page.locator('.total').innerText(), grouped(Number(total)));
  assert.equal(await selection(), 'sum');
  const sum = grouped(annotated('first', 'main.c:sum'));
  assert.deepEqual(await counts(chosen('costs')), [sum, sum]);
  assert.deepEqual(await counts(chosen('source')), [grouped(annotated('first', 'total +='))]);
  assert.equal(await chosen('source').locator('.syntax-c').innerText(), '// <img src=x>');
  assert.equal(await page.locator('.costs-pane .row', { hasText: /start-up|_dl_/ }).count(), 1);

  await page.locator('.bar', { hasText: /^main/ }).click();
  const main = grouped(annotated('first', 'main.c:main', '--inclusive=yes'));
  assert.equal((await counts(chosen('costs')))[1], main);
  assert.match(await chosen('source').innerText(), /return sum/);
  await row('source', 'call of fib').click();
  assert.match(await page.locator('.bar[aria-current=true]').first().innerText(), /^fib/);

  await tab('Call graph');
  // fib(15) makes 2 × F(16) − 1 = 1,973 calls, one of them from main.
  await page.locator('.edge.recursive', { hasText: 'calls itself 1,972×' }).waitFor();
  await page.locator('.box', { hasText: 'main' }).first().click();
  await page.locator('.box', { hasText: 'even' }).click();
  assert.equal(await page.locator('.edge.recursive').count(), 2);

  await tab('Callers and callees');
  assert.match(await row('calls', /^odd/).innerText(), /450\s+main.c:4\s+int odd/);
  await row('calls', /^main/).click();
  assert.match(await chosen('source').innerText(), /even\(900\)/);
  const link = page.url();
  await page.goBack();
  await page.locator('.selection', { hasText: 'even' }).waitFor();
  await page.goto('about:blank');
  await page.goto(link);
  assert.match(await chosen('source').innerText(), /even\(900\)/);

  await tab('Top-down');
  await row('calls', 'sum').click();
  assert.match(await row('calls', 'loop at main.c:8').innerText(), /40,000 iterations/);
  await tab('Bottom-up');
  assert.deepEqual(await counts(row('calls', /main\s/)), [sum]);

  await page.getByRole('combobox', { name: 'Event' }).selectOption('allocations');
  await tab('Lines');
  await row('costs', 'malloc').click();
  assert.deepEqual(await counts(chosen('source')), ['25']);
  assert.equal(await selection(), 'churn');
});

void test('a baseline shows what changed, and a failed gate says so', async () => {
  const edited = PROGRAM.replace('40000', '60000').replace('i < 25', 'i < 0');
  reports.write('main.c', `// Every line has moved.\n${edited}`);
  const gate = ['--baseline', baseline, '--max-increase', '5'];
  await page.goto(reports.page(...RUN, ...gate, '--keep-reports', 'second'));
  const growth = (text: string) =>
    `+${grouped(annotated('second', text) - annotated('first', text))}`;
  await page.locator('.results .error', { hasText: 'Failed' }).waitFor();
  await page.locator('.verdict.worse').waitFor();
  assert.equal((await counts(row('costs', 'sum')))[1], growth('main.c:sum'));
  assert.equal(await row('costs', 'fib').locator('.change').innerText(), '');
  // The loop ran half as often again.
  assert.match(await chosen('source').innerText(), /▲50.0%\s+10\s+total \+=/);
  assert.deepEqual(
    await page.locator('.source-pane .row:has(.worse) .line-number').allInnerTexts(),
    ['9', '10'],
  );
  assert.match(await row('source', 'malloc(8)').innerText(), /gone\s+15/);
  await page.locator('.bar.got-worse', { hasText: 'sum ▲50.0%' }).waitFor();
  await page.locator('.bar.got-same', { hasText: 'fib' }).hover();
  await page.getByTitle(/^fib\s.*instructions, no change/).waitFor();
});

void test('thousands of functions are found by keyboard in a narrow window, as text', async () => {
  const many = Array.from({ length: 3000 }, (_, n) => `fn=f${n}\n1 ${n + 2} ${3000 - n}`);
  const head = ['version: 1', 'creator: callgrind-3.19.0', 'events: Ir Dr', `fl=${HOSTILE}`];
  const calls = ['fn=main', '1 1 0', `cfn=${HOSTILE}`, 'calls=5 3', '1 900000 0'];
  const rest = [`fn=${HOSTILE}`, '3 900000 0', 'totals: 5404501 4501500', ''];
  reports.write('callgrind.out', [...head, ...many, ...calls, ...rest].join('\n'));
  await page.setViewportSize({ width: 420, height: 800 });
  await page.goto(reports.page('show', '--event', 'Dr', 'callgrind.out'));
  assert.equal(await selection(), 'f0');
  assert.ok((await page.locator('.costs-pane .row').count()) < 100);
  const html = page.locator('html');
  assert.ok(await html.evaluate((root) => root.scrollWidth <= root.clientWidth));

  await page.getByRole('combobox', { name: 'Event' }).press('ArrowUp');
  const list = page.getByRole('grid', { name: 'Functions' });
  await list.press('End');
  assert.equal(await selection(), 'main');
  await page.locator('.bar[aria-current=true]').press('ArrowDown');
  assert.equal(await selection(), HOSTILE);
  for (const view of ['Callers and callees', 'Call graph', 'Top-down', 'Bottom-up']) {
    await page.getByRole('tab', { selected: true }).last().press('ArrowRight');
    await page.getByRole('tab', { name: view, selected: true }).waitFor();
    assert.equal(await page.locator('img').count(), 0);
  }
  await page.getByRole('searchbox').fill('F299');
  await page.getByRole('button', { name: 'Self' }).press('Enter');
  await list.press('Home');
  assert.equal(await selection(), 'f299');
});
