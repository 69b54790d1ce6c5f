import subprocess

import pytest
from pygls.exceptions import JsonRpcException

from support.editor import another_editor
from support.project import COMMAND, LEAK, command_after


def with_a_bug_in(module, name):
    return command_after(f"import valgrind_lsp.{module} as m; m.{name} = lambda *_, **__: 1 / 0")


def stderr_of(project, *words):
    return subprocess.run(words, cwd=project.root, capture_output=True, text=True).stderr


def test_verbose_goes_before_or_after_the_command_and_escapes_names(project):
    name = "a\x1b[31m.c"
    project.write(name, LEAK)
    assert "exited with" not in stderr_of(project, *COMMAND, "run", name)
    for words in (["--verbose", "run"], ["run", "--verbose"]):
        log = stderr_of(project, *COMMAND, *words, name)
        assert "Target for memcheck: a\\x1b[31m.c" in log
        assert f"Starting in {project.root}" in log
        assert "valgrind exited with 0 after" in log


@pytest.mark.parametrize(
    ("command", "function"), [("run", "run_target"), ("targets", "list_targets")]
)
def test_a_bug_is_one_line_unless_verbose(project, command, function):
    broken = with_a_bug_in(f"cli.{command}", function)
    (line,) = stderr_of(project, *broken, command).splitlines()
    assert "ZeroDivisionError" in line
    assert "--verbose" in line
    assert "Traceback" in stderr_of(project, *broken, command, "--verbose")


@pytest.mark.parametrize("flags", [[], ["--verbose"]])
async def test_the_editors_log_has_saves_only_if_verbose(project, flags):
    async with another_editor(project, command=[*COMMAND, "serve", *flags]) as editor:
        await editor.check("main.c", LEAK)
        assert ("main.c was saved by the user" in editor.log) == bool(flags)
        assert "pygls" not in editor.log


async def test_a_bug_in_a_job_or_a_handler_is_logged(project):
    broken = with_a_bug_in("session.session", "Session.views = m.Saves._check_files")
    async with another_editor(project, command=broken) as editor:
        with pytest.raises(JsonRpcException):
            await editor.hover("main.c", 1)
        await editor.until(lambda: "in hover" in editor.log)
        outcome = await editor.check("main.c", LEAK)
        assert outcome.endswith("The traceback is in your editor's log for Valgrind.")
        await editor.until(lambda: "in _outcome_of" in editor.log)


async def test_the_watcher_outlives_a_bug(project):
    broken = with_a_bug_in("session.watcher", "Watcher._age_results")
    async with another_editor(project, command=broken) as editor:
        await editor.until(lambda: "in _scan" in editor.log)
        project.write("valgrind-lsp.toml", "on_sav = []")
        editor.open("main.c", LEAK)
        await editor.until(
            lambda: editor.type("main.c", "") or editor.messages("valgrind-lsp.toml")
        )
        assert len(editor.pop_ups) == 1
