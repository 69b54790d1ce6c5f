"""A library with 40 test programs, beside its own build and `ctest -T memcheck`."""

import itertools
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from client import Client
from measuring import PRODUCT, Row, seconds_of

TESTS = 40
ROUNDS = 5


def rows(folder: Path) -> Iterator[Row]:
    source, sizes, cores = _make_project(folder), itertools.count(100), str(os.cpu_count())

    def run(*words: str) -> float:
        quiet = {"capture_output": True, "input": b""}
        return seconds_of(lambda: subprocess.run(words, cwd=folder, check=False, **quiet))

    def in_terminal() -> float:
        source.write_text(_library(next(sizes)))
        built = run("cmake", "--build", "build", "-j", cores)
        return built + run("ctest", "--test-dir", "build", "-T", "memcheck", "-j", cores)

    def whole_suite() -> float:
        source.write_text(_library(next(sizes)))
        return run(*PRODUCT, "run", "--tests")

    with Client(PRODUCT, folder) as client:
        document = client.open(source)

        def save() -> float:
            source.write_text(text := _library(size := next(sizes)))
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

        save()  # The first runs every test.
        rounds = [(save(), in_terminal(), whole_suite()) for _ in range(ROUNDS)]
    saved, theirs, whole = map(statistics.median, zip(*rounds, strict=True))
    work = "Save to squiggle, where 2 of 40 tests reach the edit, beside cmake and ctest"
    figures = f"{saved:.2f} s, against {theirs:.2f} s"
    yield Row(work, figures, theirs / saved, "× sooner", 10, more_is_better=True)
    figures = f"{whole:.2f} s, against {theirs:.2f} s"
    yield Row("`run --tests`, beside the same", figures, whole / theirs, "× the time", 1.05)


def _library(size: int) -> str:
    """Two tests call each function, and the first function overruns its block."""
    bodies = [f"char *p = malloc({size}); p[{size}] = 0; free(p);"]
    bodies += ["free(malloc(8));"] * (TESTS // 2 - 1)
    functions = (f"void f{n}(void) {{\n    {body}\n}}\n" for n, body in enumerate(bodies))
    return "#include <stdlib.h>\n" + "".join(functions)


def _make_project(folder: Path) -> Path:
    (source := folder / "lib.c").write_text(_library(1))
    lines = ["cmake_minimum_required(VERSION 3.16)", "project(p C)", "include(CTest)"]
    lines.append("add_library(lib lib.c)")
    for n in range(TESTS):
        name = f"f{n // 2}"
        (folder / f"t{n}.c").write_text(f"void {name}(void);\nint main(void) {{ {name}(); }}\n")
        lines += [f"add_executable(t{n} t{n}.c)", f"target_link_libraries(t{n} lib)"]
        lines.append(f"add_test(t{n} t{n})")
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    configure = ["cmake", "-B", "build", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Debug"]
    subprocess.run(configure, cwd=folder, check=True, capture_output=True)
    return source
