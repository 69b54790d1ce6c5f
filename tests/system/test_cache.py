"""What is damaged in the cache is made again, and it needs no `flock`, no FIFOs and no one machine."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.programs import require
from support.project import COMMAND, LEAK, Ran
from valgrind_lsp.system import records
from valgrind_lsp.system.cache import cache_subfolder, run_folder, tidy_cache, turn
from valgrind_lsp.system.claims import LEASE_SECONDS, sole_claim
from valgrind_lsp.system.records import read_record, write_record

LEAKED = [("main.c", 3, "Leak_DefinitelyLost")]
BUILDS = {
    "loose": None,
    "Makefile": b"check: test_a\n\t./test_a\ntest_a: main.o\n\t$(CC) -o $@ $^\n",
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\n"
    "add_executable(a main.c)\nadd_test(a a)\n",
    "meson.build": "project('p', 'c')\ntest('a', executable('a', 'main.c'))\n",
}


@pytest.mark.parametrize("build_file", BUILDS)
def test_damaged_files_are_made_again_without_a_word(project, tmp_path, build_file):
    project.write("main.c", LEAK)
    words = ["main.c"]
    if BUILDS[build_file]:
        require({"Makefile": "make", "CMakeLists.txt": "cmake", "meson.build": "meson"}[build_file])
        project.write(build_file, BUILDS[build_file])
        words = ["--tests"]
    first = project.run(*words)
    assert first.marks == LEAKED
    for pattern in ("*.o", "*"):
        files = [
            f for f in (tmp_path / "cache").rglob(pattern) if f.is_file() and not f.is_symlink()
        ]
        assert files
        for file in files:
            os.truncate(file, file.stat().st_size // 2)
        again = project.run(*words)
        assert (again.marks, again.notes) == (first.marks, first.notes), again.brief


@pytest.mark.parametrize("build_file", ["loose", "Makefile", "CMakeLists.txt"])
def test_a_folder_for_a_file_or_a_file_for_a_folder(project, tmp_path, build_file):
    project.write("main.c", LEAK)
    if BUILDS[build_file]:
        require("cmake" if build_file == "CMakeLists.txt" else "make")
        project.write(build_file, BUILDS[build_file])
    assert project.run("main.c").marks == LEAKED
    cache = tmp_path / "cache/valgrind-lsp"
    patterns = ("objects/*", "programs/*/*", "*/*.record", "twins/*/*.record", "twins/**/*.o")
    for file in {file for pattern in patterns for file in cache.glob(pattern) if file.is_file()}:
        file.unlink()
        (file / "inside").mkdir(parents=True)
    assert (again := project.run("main.c")).marks == LEAKED, again.brief
    for pattern in ("*/*", "*"):
        for folder in filter(Path.is_dir, list(cache.glob(pattern))):
            shutil.rmtree(folder)
            folder.touch()
        assert (again := project.run("main.c")).marks == LEAKED, again.brief


def test_a_record_reads_back_only_if_it_is_whole_and_of_this_version(tmp_path, monkeypatch):
    file, value = tmp_path / "record", {Path(os.fsdecode(b"/\xff")): 1, Path("/b"): 2}
    write_record(file, value)
    whole = file.read_bytes()
    assert read_record(file, dict[Path, int]) == value
    assert read_record(file, dict[Path, str]) is None

    @given(st.integers(0, len(whole) - 1), st.integers(1, 255))
    def any_damage(at, bits):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :]):
            file.write_bytes(data)
            assert read_record(file, dict[Path, int]) is None

    any_damage()
    file.write_bytes(whole)
    monkeypatch.setattr(records, "__version__", "99.0.0")
    assert read_record(file, dict[Path, int]) is None


def test_a_home_folder_with_no_flock_and_no_fifos(project):
    child = (
        '#include <stdlib.h>\nint main(int n, char **v) { return n < 2 ? system("true") : 0; }\n'
    )
    refusals = ["-e", "inject=mknodat:error=EPERM", "-e", "inject=flock:error=ENOSYS"]
    strace = [require("strace"), "-f", "-o", os.devnull, "-e", "trace=mknodat,flock", *refusals]
    for text in (LEAK, child):
        project.write("main.c", text)
        usual = project.run("main.c")
        done = project.tool(*strace, *COMMAND, "run", "--format", "json", "main.c", check=False)
        ran = Ran(done.returncode, done.stdout, done.stderr)
        assert (ran.marks, ran.notes) == (usual.marks, usual.notes)
        assert ran.json["reach"] == usual.json["reach"]


def test_another_machines_claims_hold_while_its_heart_beats(tmp_path):
    theirs = [each / "other-1-a-0" for each in (cache_subfolder("runs"), tmp_path / "lock")]

    def state(seconds_ago):
        for each in filter(Path.exists, theirs):
            os.utime(each, (time.time() - seconds_ago,) * 2)
        tidy_cache()
        with sole_claim(tmp_path / "lock") as is_ours:
            return is_ours, theirs[0].exists()

    for each in theirs:
        each.mkdir(parents=True)
    assert state(0) == (False, True)
    assert state(LEASE_SECONDS + 1) == (True, True)
    assert state(2 * 86400) == (True, False)


def test_a_killed_process_loses_its_claims_at_once():
    script = (
        "from valgrind_lsp.system.cache import run_folder, turn\n"
        "with turn('build'), run_folder() as folder: print(folder, flush=True); input()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as other:
        theirs = Path(os.fsdecode(other.stdout.readline().strip()))
        for is_alive in (True, False):
            with run_folder() as ours, turn("build") as is_ours:
                tidy_cache()
                assert (is_ours, theirs.exists(), ours.exists()) == (not is_alive, is_alive, True)
            other.kill()
            other.wait()


@pytest.mark.parametrize("pattern", ["Makefile2", "made.h", "*.d"])
def test_garbage_in_one_kind_of_file(project, tmp_path, pattern):
    project.write("main.c", LEAK + '    #include "made.h"\n')
    if pattern == "*.d":
        project.write("made.h", "")
        project.write("Makefile", b"CFLAGS = -MMD\nmain: main.o\n-include main.d\n")
    else:
        require("cmake")
        rest = 'file(WRITE ${CMAKE_BINARY_DIR}/made.h "")\ninclude_directories(${CMAKE_BINARY_DIR})'
        project.write("CMakeLists.txt", BUILDS["CMakeLists.txt"] + rest)
    env = {"CMAKE_GENERATOR": "Unix Makefiles"}
    assert project.run("main.c", env=env).marks == LEAKED
    files = list((tmp_path / "cache").rglob(pattern))
    assert files
    for file in files:
        file.write_text("garbage\n")
    assert project.run("main.c", env=env).marks == LEAKED


def test_a_product_whose_folder_became_a_link_is_the_users(project, tmp_path):
    project.write("main.c", LEAK)
    compiling = b"obj/main.o: main.c\n\tmkdir -p obj\n\t$(CC) -g -c -o $@ $<\n"
    project.write("Makefile", b"app: obj/main.o\n\t$(CC) -o $@ $<\n" + compiling)
    project.run()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (project.root / "obj").symlink_to(elsewhere)
    project.tool("make")
    project.run("app")
    assert (elsewhere / "main.o").exists()
