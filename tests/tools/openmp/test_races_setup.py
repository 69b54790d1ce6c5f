"""The annotation library, and what is said when it cannot be used."""

import asyncio
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from support.programs import require_clang_with
from valgrind_lsp.build.preloads import FLAGS
from valgrind_lsp.model.names import base_name, short_name
from valgrind_lsp.model.notes import FrontEnd
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.system.binary import Binary, OpenMpRuntime, inspect_binary
from valgrind_lsp.system.process import Runner
from valgrind_lsp.tools.openmp import libraries
from valgrind_lsp.tools.threads.drd import Drd
from valgrind_lsp.tools.threads.helgrind import Helgrind
from valgrind_lsp.tools.tool import Program

REGION = "int main(void) {\n#pragma omp parallel\n{ volatile int own = 0; }\n}\n"
GNU = Binary(Path("app"), openmp_runtime=OpenMpRuntime.GNU)


def prepared(binary):
    return asyncio.run(Helgrind().prepare(Program(binary, {}), "valgrind", None))


def doubt_about(binary):
    return prepared(binary).cannot_judge_races.worded(FrontEnd.EDITOR)


def test_the_library_compiles_without_warnings(project):
    sources = Path(libraries.__file__).with_name("annotations").glob("*.c")
    project.tool("cc", *FLAGS, "-Wall", "-Wextra", "-Werror", *sources, "-o", "lib.so")


def test_a_save_checks_an_openmp_program_even_with_atomic_directives():
    program = Program(GNU, {Path("a.c"): "#pragma omp atomic\n(*count)++;"})
    assert Helgrind().runs_on_save(program)
    assert not Helgrind().cannot_judge_races(program)
    assert Drd().cannot_judge_races(program).means == "OpenMP"


def test_a_static_libgomp_is_doubted_and_spared_on_save(project):
    project.write("main.c", REGION)
    archive = project.tool("cc", "-print-file-name=libgomp.a").stdout.strip()
    project.tool("cc", "-fopenmp", "-c", "main.c")
    project.tool("cc", "main.o", archive, "-pthread", "-o", "app")
    binary = inspect_binary(project.root / "app")
    assert "linked statically" in doubt_about(binary)
    assert not Helgrind().runs_on_save(Program(binary, {}))


def test_a_newer_libgomp_is_doubted(project):
    program = Program(replace(GNU, gomp_version=(6, 0)), {})
    preparation = asyncio.run(Helgrind().prepare(program, "valgrind", Runner()))
    assert preparation.cannot_judge_races.code == "newer-libgomp"


def test_llvms_runtime_is_doubted(project):
    require_clang_with("-fopenmp")
    project.write("main.c", REGION)
    project.tool("clang", "-fopenmp", "-fPIC", "-c", "main.c")
    project.tool("cc", "-shared", "main.o", "-o", "app")
    assert "libomp" in doubt_about(inspect_binary(project.root / "app"))


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("fatal error: valgrind/valgrind.h: No such file or directory", "headers were not found"),
        ("error: no space left", "could not be built: error: no space left"),
    ],
)
def test_a_library_that_cannot_be_built_is_a_doubt(monkeypatch, error, words):
    async def failing(*_):
        raise BuildFailed(error, error)

    monkeypatch.setattr(libraries, "compiled", failing)
    assert words in doubt_about(GNU)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("main._omp_fn.0", "parallel region in main"),
        ("grid::step(int) [clone ._omp_fn.12]", "parallel region in grid::step"),
        ("__grid_MOD_step._omp_fn.1", "parallel region in grid::step"),
    ],
)
def test_an_outlined_function_is_named_as_a_region(symbol, name):
    assert short_name(symbol) == short_name(name) == base_name(symbol) == name


def test_the_headers_beside_valgrinds_do_not_hide_the_compilers_own(project, tmp_path):
    """A compiler with its own C library, such as conda's, cannot use the system's headers."""
    real = Path(shutil.which("valgrind")).resolve()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/valgrind").symlink_to(real)
    (tmp_path / "include/valgrind").mkdir(parents=True)
    for header in (real.parent.parent / "include/valgrind").iterdir():
        (tmp_path / "include/valgrind" / header.name).symlink_to(header)
    (tmp_path / "include/stdlib.h").write_text("#error another C library\n")
    valgrind = str(tmp_path / "bin/valgrind")
    found = asyncio.run(Helgrind().prepare(Program(GNU, {}), valgrind, Runner()))
    assert (found.notes, "LD_PRELOAD" in found.searches) == ((), True)


def test_a_program_with_room_for_only_a_few_threads_is_not_given_more(project, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    project.write(
        "main.c",
        """
        #include <omp.h>
        int seen[64], limit;
        int main(void) {
        #pragma omp parallel
            {
        #pragma omp single
                limit = 3;
                seen[omp_get_thread_num()] = limit;
            }
        }
        """,
    )
    ran = project.run("--tool", "helgrind", "main.c")
    assert (ran.code, ran.marks) == (0, [])
