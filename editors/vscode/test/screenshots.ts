// Regenerates the pictures of VS Code in docs/images. Run by `make screenshots`.
import { example, REPOSITORY, Workbench, withWorkbench } from './workbench';

const settings = {
  'valgrind.runOnSave': 'always',
  'workbench.colorTheme': process.argv[2] ?? 'Default Dark Modern',
  'window.title': '${activeEditorShort}',
  'window.commandCenter': false,
};
const files = { 'stream.c': example('stream.c').replace('    free(b);\n', '') };

async function capture(code: Workbench, name: string): Promise<void> {
  await code.page.screenshot({
    path: `${REPOSITORY}/docs/images/${name}.png`,
    animations: 'disabled',
  });
}

void withWorkbench('stream.c', { files, settings }, async (code) => {
  await code.goTo('#include <omp.h>');
  await code.page.keyboard.press('F1');
  await code.choose(':36', 'Go to line');
  await code.lens('Profile').waitFor();
  await code.save();
  await code.status('1 finding').waitFor();
  await code.lens('Profile').click();
  await code.lens('of instructions').waitFor();
  await code.status('finding').click();
  await code.row('stream.c').waitFor();
  await code.row('Leaks').click();
  await code.row('malloc').waitFor();
  await code.page.keyboard.press('F1');
  await code.choose(':34', 'Go to line');
  await code.page.mouse.move(700, 790);
  await code.page.waitForTimeout(1000);
  await capture(code, 'vscode');
});
