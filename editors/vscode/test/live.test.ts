import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { withWorkbench } from './workbench';

const SERVER = `#include <fcntl.h>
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
`;

void test('Check Now, in the status bar, marks the leak of a program that runs on', () =>
  withWorkbench('main.c', { files: { 'main.c': SERVER } }, async (code) => {
    const button = (text: string) => code.page.locator('.statusbar-item', { hasText: text });
    await code.lens('Check memory').click();
    await button('Measure From Now').waitFor();
    const pipe = join(code.folder, 'requests');
    while (!existsSync(pipe)) await code.page.waitForTimeout(100);
    await writeFile(pipe, 'abc');
    await button('Check Now').click();
    await code.page.locator('.squiggly-error').waitFor();
    assert.deepEqual(await code.underlined('error'), ['malloc(40)']);
    await code.status('running').waitFor();

    await code.palette('Valgrind: Cancel');
    await button('Check Now').waitFor({ state: 'hidden' });
    assert.deepEqual(await code.underlined('error'), ['malloc(40)']);
  }));
