import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { Workbench, withWorkbench } from './workbench';

const files = {
  'overrun.c': `int main(void) {
    int a[4];
    a[4] = 1;
}
`,
  'unreached.c': `#include <stdlib.h>

void parse_header(void) {
    char *copy = malloc(8);
    free(copy);
}

int main(void) {
    int status = 0;
    return status;
}
`,
  'server.c': `#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
int main(void) {
    char request, *volatile lost;
    mkfifo("requests", 0600);
    for (int line = open("requests", O_RDWR); read(line, &request, 1) == 1;) {
        lost = malloc(40);
        lost = NULL;
    }
}
`,
};

async function marksAnOverrun(code: Workbench): Promise<void> {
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
  assert.match(readFileSync(join(code.folder, 'overrun.c'), 'utf8'), /int a\[40\]/);
}

async function marksWhatIsNotReached(code: Workbench): Promise<void> {
  await code.open('unreached.c');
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
}

async function checksAServer(code: Workbench): Promise<void> {
  const button = (text: string) => code.page.locator('.statusbar-item', { hasText: text });
  await code.palette('Valgrind: Clear Results');
  await code.open('server.c');
  await code.line('mkfifo').waitFor();
  await code.lens('Check memory').click();
  await button('Measure From Now').waitFor();
  const pipe = join(code.folder, 'requests');
  while (!existsSync(pipe)) await code.page.waitForTimeout(100);
  await writeFile(pipe, 'abc');
  await button('Check Now').click();
  assert.deepEqual(await code.underlined('error'), ['malloc(40)']);
  await code.status('running').waitFor();

  await code.palette('Valgrind: Cancel');
  await button('Check Now').waitFor({ state: 'hidden' });
  assert.deepEqual(await code.underlined('error'), ['malloc(40)']);
}

// They share a window, as starting one takes longer than any of them.
void test('what a run shows', (context) =>
  withWorkbench(
    'overrun.c',
    { files, settings: { 'valgrind.runOnSave': 'always' } },
    async (code) => {
      await context.test('an overrun of a local array, whose fix Run Again saves', () =>
        marksAnOverrun(code),
      );
      await context.test('an edit that nothing calls, and then its fault', () =>
        marksWhatIsNotReached(code),
      );
      await context.test('the leak of a program that runs on, at Check Now', () =>
        checksAServer(code),
      );
    },
  ));
