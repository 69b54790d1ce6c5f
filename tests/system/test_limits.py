import resource
import sys

from valgrind_lsp.engine.executors.symptoms import obstacle_in_log
from valgrind_lsp.model.notes import HugeOpenFilesLimit
from valgrind_lsp.system import supervision
from valgrind_lsp.system.process import KEPT_OUTPUT_BYTES, Command, Runner


async def python(code, folder):
    return await Runner().run(Command([sys.executable, "-c", code], folder))


async def test_the_limit_on_open_files_is_clamped(tmp_path, monkeypatch):
    # This machine's limit may be below the real clamp, so the supervisor gets a lower clamp.
    clamp = resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 2
    script = tmp_path / "clamped.py"
    script.write_text(
        f"import sys; sys.path.append({str(supervision._SCRIPT.parents[2])!r})\n"
        "from valgrind_lsp.system import supervisor\n"
        f"supervisor.MAX_OPEN_FILES = {clamp}\n"
        "supervisor.main()\n"
    )
    monkeypatch.setattr(supervision, "_SCRIPT", script)
    monkeypatch.setattr(supervision, "_forker", supervision._Forker())
    outcome = await python("from resource import *; print(getrlimit(RLIMIT_NOFILE)[1])", tmp_path)
    assert int(outcome.output) == clamp


def test_a_launchers_huge_limit_on_open_files_is_recognised():
    said = "--7:0:libcfile Valgrind: FATAL: Private file creation failed."
    assert obstacle_in_log("", said) == HugeOpenFilesLimit()


async def test_only_the_ends_of_endless_output_are_kept(tmp_path):
    outcome = await python("print('first' + 'x' * 10**7 + 'last', end='')", tmp_path)
    assert len(outcome.output) == 2 * KEPT_OUTPUT_BYTES
    assert outcome.output.startswith("first")
    assert outcome.output.endswith("last")
