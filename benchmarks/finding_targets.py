"""From a save to its target, in a project of 2,000 sources and 200 executables.

Make builds them all. CMake and Meson are only configured, which saves minutes: they describe their
targets themselves, so nothing that they build is read.
"""

import asyncio
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import Row

from valgrind_lsp.build.choosing import PROGRAM, TargetQuery, candidates_for
from valgrind_lsp.build.lookup import may_run
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.system.process import Runner
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.workspace import Workspace

UNITS = [f"unit{n}" for n in range(400)]  # The sources of one static library.
PARTS = [f"part{n}" for n in range(7)]  # Each program's own, besides its `main`.
PROGRAMS = [f"app{n}" for n in range(200)]
UNITS_A_PROGRAM = 20
SAVES = 5

CHOSEN = "app0"  # The remembered answer, where several programs contain a file.
SAVED = {
    "a program's source": f"apps/{CHOSEN}/part0.c",
    "the library's source": "lib/unit0.c",
    "a header that all include": "include/common.h",
}


def rows(folder: Path) -> Iterator[Row]:
    for system, (name, build) in SYSTEMS.items():
        root = folder.resolve() / name
        if not root.exists():
            write_sources(root)
        build(root)
        yield measured(system, root)


def measured(system: str, root: Path) -> Row:
    first = save(root, SAVED["a program's source"])
    medians = {
        kind: statistics.median(save(root, name) for _ in range(SAVES))
        for kind, name in SAVED.items()
    }
    figures = ", ".join(f"{kind} {seconds * 1000:.0f} ms" for kind, seconds in medians.items())
    work = f"Find a saved file's target among 200: {system}"
    return Row(work, f"{figures}; indexing {first:.1f} s", max(medians.values()), "s", 1)


def save(root: Path, name: str) -> float:
    """The seconds that the server takes to choose. The file is replaced, as many editors do it."""
    path, draft = root / name, root / f"{name}~"
    draft.write_text(path.read_text() + "\n")
    draft.replace(path)

    async def choose() -> list[str]:
        if not await may_run(Workspace.at(root), path):
            return []
        discovery = BuildContext(Runner(), {PROGRAM: [CHOSEN, f"bin/{CHOSEN}"]})
        found = await candidates_for(TargetQuery(Workspace.at(root), root, path), discovery)
        return [Path(target.name).name for target in found.targets]

    start = time.perf_counter()
    names = asyncio.run(choose())
    seconds = time.perf_counter() - start
    if CHOSEN not in names:
        raise SystemExit(f"Saving {name} chose {names}, not {CHOSEN}.")
    return seconds


def write_sources(root: Path) -> None:
    def define(name: str, header: str) -> str:
        return f'#include "{header}"\nint {name}(void) {{ return SCALE; }}\n'

    files = {"include/common.h": "#include <stddef.h>\n#define SCALE 0\n"}
    for unit in UNITS:
        files[f"include/{unit}.h"] = f'#include "common.h"\nint {unit}(void);\n'
        files[f"lib/{unit}.c"] = define(unit, f"{unit}.h")
    for number, program in enumerate(PROGRAMS):
        used = [UNITS[(2 * number + n) % len(UNITS)] for n in range(UNITS_A_PROGRAM)]
        lines = [f'#include "{unit}.h"' for unit in used] + [f"int {p}(void);" for p in PARTS]
        calls = " + ".join(f"{name}()" for name in used + PARTS)
        files[f"apps/{program}/app.h"] = "\n".join([*lines, ""])
        files[f"apps/{program}/main.c"] = (
            f'#include "app.h"\nint main(void) {{ return {calls}; }}\n'
        )
        files |= {f"apps/{program}/{part}.c": define(part, "app.h") for part in PARTS}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def cmake(root: Path) -> None:
    own = [f"{name}.c" for name in ("main", *PARTS)]
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(large C)", "enable_testing()"]
    lines += ["include_directories(include)"]
    lines += [f"add_library(units STATIC {' '.join(f'lib/{unit}.c' for unit in UNITS)})"]
    for program in PROGRAMS:
        lines += [f"add_subdirectory(apps/{program})"]
        (root / "apps" / program / "CMakeLists.txt").write_text(
            f"add_executable({program} {' '.join(own)})\ntarget_link_libraries({program} units)\n"
        )
    (root / "CMakeLists.txt").write_text("\n".join(lines))
    run(root, "cmake", "-G", "Ninja", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")


def meson(root: Path) -> None:
    headers = "include_directories: 'include'"
    lines = ["project('large', 'c')"]
    lines += [f"units = static_library('units', {[f'lib/{u}.c' for u in UNITS]}, {headers})"]
    for program in PROGRAMS:
        own = [f"apps/{program}/{name}.c" for name in ("main", *PARTS)]
        lines += [f"executable('{program}', {own}, link_with: units, {headers})"]
    (root / "meson.build").write_text("\n".join(lines))
    run(root, "meson", "setup", "build")


def make(root: Path) -> None:
    lines = ["CFLAGS = -g -Iinclude", f"all: {' '.join(f'bin/{p}' for p in PROGRAMS)}"]
    lines += [f"libunits.a: {' '.join(f'lib/{unit}.o' for unit in UNITS)} ; ar rcs $@ $^"]
    for program in PROGRAMS:
        own = " ".join(f"apps/{program}/{name}.o" for name in ("main", *PARTS))
        lines += [f"bin/{program}: {own} libunits.a ; $(CC) $^ -o $@"]
    (root / "Makefile").write_text("\n".join([*lines, ""]))
    (root / "bin").mkdir()
    run(root, "make", f"--jobs={os.cpu_count() or 1}")


def configured(root: Path) -> None:
    """Make's programs, under a build that we do not recognise."""
    (root / "Makefile").rename(root / "rules.mk")
    tables = (
        f'[targets.{name}]\nprogram = "bin/{name}"\nbuild = "make -f rules.mk bin/{name}"\n'
        for name in PROGRAMS
    )
    (root / CONFIG_NAME).write_text("".join(tables))


def run(root: Path, *words: str) -> None:
    subprocess.run(words, cwd=root, check=True, stdout=subprocess.DEVNULL)


SYSTEMS: dict[str, tuple[str, Callable[[Path], None]]] = {
    "CMake": ("cmake", cmake),
    "Meson": ("meson", meson),
    "Make": ("make", make),
    "[targets]": ("make", configured),
}
