"""However a check is started, the editor ends up with what a fresh command line finds."""

from random import Random

import pytest

from support.editor import Editor, make_client
from support.library import OVERRUN, SOUND, library, make_library

# Every test reaches this, so its finding is the sum of what several tests saw.
SHARED = "static void lose(int size) {{\n    char *volatile block = malloc(size);\n    {}\n}}\n"
FREES, LEAKS = "free(block);", "block = 0;"


class Library:
    """The model: the bodies of three functions, of which the tests t0 and t1 call the first two."""

    def __init__(self, random):
        self._random = random
        self.bodies, self.release, self.comments = [SOUND] * 3, FREES, 0

    def edit(self):
        match self._random.randrange(5):
            case 0:
                self.release = LEAKS if self.release == FREES else FREES
            case 1:
                self.comments = self._random.randrange(4)
            case _:
                index = self._random.randrange(3)
                self.bodies[index] = OVERRUN if self.bodies[index] == SOUND else SOUND

    @property
    def text(self):
        functions = library(*(f"lose({n + 1});\n    {body}" for n, body in enumerate(self.bodies)))
        head, rest = functions.split('"size.h"\n')
        return (
            "// Note.\n" * self.comments + head + '"size.h"\n' + SHARED.format(self.release) + rest
        )

    def faults(self):
        lines = self.text.split("\n")
        bodies = [n + 1 for n, line in enumerate(lines, 1) if line.startswith("    lose(")]
        found = {(bodies[n], "InvalidWrite") for n in (0, 1) if self.bodies[n] == OVERRUN}
        if self.release == LEAKS:
            found.add((self.comments + 4, "Leak_DefinitelyLost"))
        return found


def shown(editor):
    return {
        (each.range.start.line + 1, each.code, each.message.removeprefix("New: "))
        for each in editor.diagnostics("lib.c")
        if each.code != "NotReached"
    }


def current(editor):
    return {(line, kind) for line, kind, message in shown(editor) if "Stale" not in message}


@pytest.mark.parametrize("seed", range(2))
async def test_any_mix_of_edits_saves_lenses_commands_cancels_and_restarts(project, tmp_path, seed):
    random = Random(seed)
    model, editors = Library(random), []
    make_library(project, 2)
    project.write("lib.c", model.text)

    async def restart():
        if editors:
            await editors.pop().stop()
        editors.append(Editor(make_client(), project))
        await editors[0].start()
        editors[0].open("lib.c")
        editors[0].open("t1.c")
        return editors[0]

    def command_line(*words):
        ran = project.run("--tool", "memory", *words, env={"XDG_CACHE_HOME": str(tmp_path / "own")})
        return {(f["line"], f["kind"], f["message"].replace("`", "'")) for f in ran.findings}

    editor = await restart()
    steps = ["save", "save", "automatic save", "lens", "tests", "cancel", "restart"]
    try:
        for step in ["save", *random.sample(steps, len(steps)), "save"]:
            before = {kind for _, kind, _ in shown(editor)}
            model.edit()
            model.edit()
            editor.type("lib.c", model.text)
            if step.endswith("save"):
                await editor.check("lib.c", automatic=step != "save")
                assert shown(editor) == command_line("--tests", "lib.c"), step
                assert current(editor) == model.faults(), step
                continue
            if step == "cancel":
                count = len(editor.outcomes)
                editor.save("lib.c")
                await editor.until(lambda e=editor, n=count: len(e.client.progress_reports) > n)
                await editor.command("cancel")
                if await editor.outcome(count) == "Cancelled":
                    assert {kind for _, kind, _ in shown(editor)} >= before
            elif step == "restart":
                project.write("lib.c", model.text)
                editor = await restart()
            else:
                project.write("lib.c", model.text)  # As a save that checks nothing.
                if step == "lens":
                    lens = (await editor.lenses("t1.c"))[0][1]
                    await editor.run(**lens.arguments[0])
                    assert current(editor) >= {each[:2] for each in command_line("t1")}
                else:
                    await editor.run(tests=True)
                    assert shown(editor) == command_line("--tests")
            await editor.settle()
            assert current(editor) <= model.faults(), step
    finally:
        await editors.pop().stop()
