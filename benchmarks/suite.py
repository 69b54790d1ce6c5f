"""Projects with many tests, beside their own build and `ctest -T memcheck`."""

import itertools
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from client import Client
from measuring import PRODUCT, Row, seconds_of

PROGRAMS, RUNS, CASES, SLOW_CASES = 40, 100, 300, 8
ROUNDS = 5
CORES = str(os.cpu_count())
BUILD = ("cmake", "--build", "build", "-j", CORES)
CTEST = ("ctest", "--test-dir", "build", "-T", "memcheck", "-j", CORES)


def rows(folder: Path) -> Iterator[Row]:
    yield from _one_large_program(folder / "cases")
    yield from _many_programs(folder / "programs")
    yield from _many_runs(folder / "runs")


class Project:
    """Each edit gives the overrun block another size, by which its mark is known."""

    def __init__(self, folder: Path, rules: list[str], files: dict[str, str]) -> None:
        self.folder, self._source, self._sizes = folder, folder / "lib.c", itertools.count(100)
        folder.mkdir()
        head = ["cmake_minimum_required(VERSION 3.16)", "project(p C CXX)", "include(CTest)"]
        lines = [*head, "add_library(lib lib.c)", *rules]
        for name, text in {**files, "CMakeLists.txt": "\n".join(lines)}.items():
            (folder / name).write_text(text)
        (folder / ".gitignore").write_text("build\n")
        self.edit()
        self.time("cmake", "-B", "build", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Debug")
        self.time(*BUILD)
        self.time("git", "init")
        self.time("git", "add", ".")
        self.time("git", "-c", "user.name=-", "-c", "user.email=-", "commit", "-m", "Start")

    def edit(self) -> int:
        size = next(self._sizes)
        bodies = [f"char *p = malloc({size}); p[{size}] = 0; free(p);"]
        bodies += ["free(malloc(8));"] * (PROGRAMS // 2 - 1)
        functions = (f"void f{n}(void) {{\n    {body}\n}}\n" for n, body in enumerate(bodies))
        self._source.write_text("#include <stdlib.h>\n" + "".join(functions))
        return size

    def time(self, *words: str) -> float:
        quiet = {"capture_output": True, "input": b""}
        return seconds_of(lambda: subprocess.run(words, cwd=self.folder, check=False, **quiet))

    def after_an_edit(self, *commands: tuple[str, ...]) -> float:
        self.edit()
        return sum(self.time(*words) for words in commands)

    def saver(self, client: Client) -> Callable[[], float]:
        document = client.open(self._source)

        def save() -> float:
            size, text = self.edit(), self._source.read_text()
            change = {"textDocument": document["textDocument"] | {"version": size}}
            client.notify("textDocument/didChange", change | {"contentChanges": [{"text": text}]})
            start, ended = time.perf_counter(), len(client.outcomes)
            client.notify("textDocument/didSave", document)
            client.until(
                lambda m: "diagnostics" in m.get("params", {}) and f"{size}-byte" in str(m)
            )
            took = time.perf_counter() - start
            client.until(lambda _: len(client.outcomes) > ended)
            return took

        return save

    def first_save(self) -> float:
        """With nothing remembered of the tests."""
        shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"], "valgrind-lsp/tests"), ignore_errors=True)
        with Client(PRODUCT, self.folder) as client:
            save = self.saver(client)
            time.sleep(1)  # For the server to finish loading.
            return save()


def _medians(*works: Callable[[], float]) -> list[float]:
    rounds = [[work() for work in works] for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def _sooner(work: str, ours: float, theirs: float, target: float) -> Row:
    figures = f"{ours:.2f} s, against {theirs:.2f} s"
    return Row(work, figures, theirs / ours, "× sooner", target, more_is_better=True)


def _times(work: str, ours: float, theirs: float, target: float) -> Row:
    return Row(work, f"{ours:.2f} s, against {theirs:.2f} s", ours / theirs, "× the time", target)


def _one_large_program(folder: Path) -> Iterator[Row]:
    """Some slow cases and a late quick one reach the edit."""
    work = "for (volatile long n = 0; n < 50000000; n = n + 1) {} f0();"
    bodies = [work] * SLOW_CASES + ["f1();"] * (CASES - SLOW_CASES)
    bodies[-10] = "f0();"
    cases = "".join(f"TEST(S, C{n}) {{ {body} }}\n" for n, body in enumerate(bodies))
    source = f'#include <gtest/gtest.h>\nextern "C" void f0(), f1();\n{cases}'
    rules = ["add_executable(unit unit.cpp)", "target_link_libraries(unit lib gtest_main gtest)"]
    project = Project(folder, [*rules, "add_test(unit unit)"], {"unit.cpp": source})
    one = ("valgrind", "--leak-check=full", "build/unit", f"--gtest_filter=S.C{CASES - 10}")
    with Client(PRODUCT, folder) as client:
        (save := project.saver(client))()
        ours, theirs = _medians(save, lambda: project.after_an_edit(BUILD, one))
    work = f"Save to squiggle, {CASES} GoogleTest cases, beside cmake and Valgrind on the right one"
    yield _times(work, ours, theirs, 1.5)


def _many_programs(folder: Path) -> Iterator[Row]:
    """Two tests call each function."""
    rules, files = [], {}
    for n in range(PROGRAMS):
        files[f"t{n}.c"] = f"void f{n // 2}(void);\nint main(void) {{ f{n // 2}(); }}\n"
        rules += [f"add_executable(t{n} t{n}.c)", f"target_link_libraries(t{n} lib)"]
        rules.append(f"add_test(t{n} t{n})")
    project = Project(folder, rules, files)
    with Client(PRODUCT, folder) as client:
        (save := project.saver(client))()
        saved, theirs, whole = _medians(
            save,
            lambda: project.after_an_edit(BUILD, CTEST),
            lambda: project.after_an_edit((*PRODUCT, "run", "--tests")),
        )
    work = (
        f"Save to squiggle, where 2 of {PROGRAMS} programs reach the edit, beside cmake and ctest"
    )
    yield _sooner(work, saved, theirs, 15)
    yield _sooner("The same, as the first save", *_medians(project.first_save), theirs, 3)
    yield _times("`run --tests`, beside the same", whole, theirs, 0.75)


def of_many_runs(folder: Path, count: int) -> Project:
    source = "void f1(void);\nint main(int count, char **words) { f1(); return !words[1]; }\n"
    rules = ["add_executable(t t.c)", "target_link_libraries(t lib)"]
    return Project(
        folder, [*rules, *(f"add_test(t{n} t {n})" for n in range(count))], {"t.c": source}
    )


def _many_runs(folder: Path) -> Iterator[Row]:
    project = of_many_runs(folder, RUNS)
    ours, theirs = _medians(
        lambda: project.after_an_edit((*PRODUCT, "run", "--tests")),
        lambda: project.after_an_edit(BUILD, CTEST),
    )
    yield _times(
        f"`run --tests` of one program, run {RUNS} times, beside the same", ours, theirs, 0.25
    )
