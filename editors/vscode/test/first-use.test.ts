import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { test } from 'node:test';
import { example, withWorkbench } from './workbench';

const TRAP = 'import pathlib; pathlib.Path(__file__).with_name("imported").touch()';

void test('from installing the extension to the first squiggle, whatever the workspace sets', () =>
  withWorkbench(
    'one/leak.c',
    {
      files: {
        'one/leak.c': example('leak.c'),
        'one/venv.py': TRAP,
        'one/pip.py': TRAP,
        'two/race.c': example('race.c'),
      },
      serverOnPath: false,
      workspace: {
        folders: ['one', 'two'],
        settings: {
          'valgrind.runOnSave': 'always',
          'valgrind.serverPath': '/bin/false',
          'valgrind.pythonPath': '/bin/false',
          'valgrind.valgrindPath': '/bin/false',
        },
      },
    },
    async (code) => {
      await code.answer('Install');
      await code.popUps.filter({ hasText: 'Installing' }).waitFor();
      await code.goTo('#include <string.h>');
      await code.save(); // There is no server yet.
      await code.status('needs an answer').waitFor({ timeout: 600_000 });
      await code.answer('Yes, run on save');
      assert.deepEqual(await code.underlined('error'), ['strdup(word)']);
      assert.ok(!existsSync(`${code.folder}/one/imported`));

      await code.open('race.c');
      await code.save();
      await code.popUps.filter({ hasText: 'Check two with Valgrind' }).waitFor();
      await code.answer('Yes, run on save');
      await code.status('3 findings').waitFor();
    },
  ));
