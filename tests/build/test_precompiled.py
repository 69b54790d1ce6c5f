"""A precompiled header makes a save quicker, and changes nothing else."""

import os
from pathlib import Path

import pytest

from support.editor import another_editor
from support.programs import require
from valgrind_lsp.build.loose.precompiled import leading_standard_headers

MAIN = """
    // A comment.
    #include <cassert>
    #include <vector>
    int main(int count, char **) {
        std::vector<int> cells(3);
        assert(count);
        if (count > 5)
            cells.clear();
        cells.data()[3] = 1;
        return !new char[SIZE];
    }
"""


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("/* a\n*/ // b\n#include <map> // c\n\n # include<math.h>\nint x;", ["map", "math.h"]),
        ("#include <map>\n#define NDEBUG\n#include <cassert>\n", ["map"]),
        ("#include <map>\n#include <table.def>\n#include <set>\n", ["map"]),
        ('#include "first.h"\n#include <map>\n', []),
        ("#if 0\n#include <map>\n#endif\n", []),
        ("// #include <map>\n", []),
        ("// continued \\\n#include <map>\n", []),
        ("/* a */ int x; /* b */\n#include <map>\n", []),
    ],
)
def test_only_a_leading_run_of_standard_headers_counts(text, names):
    assert leading_standard_headers(text) == names


def cached(name):
    return list(Path(os.environ["XDG_CACHE_HOME"]).glob(f"valgrind-lsp/headers/*/{name}"))


async def save_and_precompile(project, size):
    """Returns the log of the save."""
    before = [path.stat().st_mtime_ns for path in cached("record")]
    async with another_editor(project) as editor:
        await editor.check("main.cpp", MAIN.replace("SIZE", size))
        await editor.until(
            lambda: [p.stat().st_mtime_ns for p in cached("record")] not in ([], before)
        )
        return editor.log


def run(project, size, **how):
    project.write("main.cpp", MAIN.replace("SIZE", size))
    return project.run("main.cpp", "--verbose", **how)


def is_precompiled(log):
    return "standard.hpp" in log


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own-cache"))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
async def test_the_result_is_the_same_with_and_without(project, tmp_path, monkeypatch, compiler):
    monkeypatch.setenv("CXX", str(require(compiler)))
    assert not is_precompiled(await save_and_precompile(project, "8"))
    quick = run(project, "16")
    plain = run(project, "16", env={"XDG_CACHE_HOME": str(tmp_path / "empty")})
    assert is_precompiled(quick.err)
    assert cached("record"), "It failed, and was discarded."
    assert not is_precompiled(plain.err)
    assert [line for _, line, _ in quick.marks] == [9, 10]
    assert quick.marks == plain.marks
    for ours, theirs in zip(quick.findings, plain.findings, strict=True):
        assert ours["message"] == theirs["message"]
    assert quick.json["reach"] == plain.json["reach"]
    assert "main.cpp" in str(quick.json["reach"])


async def test_a_changed_header_is_compiled(project, tmp_path):
    shadow = tmp_path / "system" / "vector"
    shadow.parent.mkdir()
    shadow.write_text("#include_next <vector>\n#define BYTES 16\n")
    project.write("compile_flags.txt", f"-isystem\n{shadow.parent}\n")
    await save_and_precompile(project, "8")
    assert is_precompiled(run(project, "BYTES").err)
    shadow.write_text("#include_next <vector>\n#define BYTES 24\n")
    ran = run(project, "BYTES")
    assert not is_precompiled(ran.err)
    assert "24 bytes" in ran.brief


async def test_a_damaged_one_is_not_used_and_is_rebuilt(project):
    await save_and_precompile(project, "8")
    os.truncate(*cached("*.gch"), 100_000)
    assert not is_precompiled(await save_and_precompile(project, "16"))
    assert is_precompiled(run(project, "24").err)


async def test_the_users_own_header_is_included_once(project):
    project.write("include/cassert", "#include <assert.h>\nint defined_once = 8;\n")
    project.write("compile_flags.txt", "-Iinclude\n")
    await save_and_precompile(project, "8")
    ran = run(project, "defined_once")
    assert not is_precompiled(ran.err)
    assert "8 bytes" in ran.brief
