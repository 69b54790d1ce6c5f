"""Copies of the C library's debug files that hold only its symbols.

Over a third of Valgrind's start, and most of the time for a sanitizer's report, goes into inflating
and reading their DWARF, which only gives the library's own lines. A copy is named by its build id,
so it never stands in for another's.
"""

import re
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system.binary import open_elf
from valgrind_lsp.system.cache import cache_subfolder, run_folder
from valgrind_lsp.system.records import is_intact, keep_product

# Not the dynamic loader, as a rule for noise names a function that is inlined there.
_LIBRARY = re.compile(r"(?m) (/\S*/lib[cm](?:-[\d.]+)?\.so[\d.]*)$")


def without_dwarf() -> dict[Path, Path]:
    """Each debug file, with its copy. One that cannot be made is left out."""
    copies = {}
    for name in _build_ids():
        original = Path("/usr/lib/debug/.build-id", name[:2], f"{name[2:]}.debug")
        copy = cache_subfolder("symbols") / name
        if original.is_file() and (is_intact(copy) or _make(original, copy)):
            copies[original] = copy
    return copies


def _make(original: Path, copy: Path) -> bool:
    if (objcopy := shutil.which("objcopy")) is None:
        return False
    with run_folder() as folder:
        words = [objcopy, "--strip-debug", str(original), str(draft := folder / "draft")]
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode == 0:
            keep_product(draft, copy)
        return done.returncode == 0


@cache
def _build_ids() -> list[str]:
    """Of the libraries that we run on ourselves, which are nearly always the program's too."""
    names = []
    for library in set(_LIBRARY.findall(Path("/proc/self/maps").read_text(errors="replace"))):
        with suppress(Problem), open_elf(Path(library)) as elf:
            segments: list[Any] = list(elf.iter_segments("PT_NOTE"))
            notes = (note for each in segments for note in each.iter_notes())
            names += [note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"]
    return names
