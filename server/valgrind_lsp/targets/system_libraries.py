"""Which of the libraries that `-l` can name defines a symbol. None of them is loaded."""

import mmap
import os
import re
import struct
import subprocess
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import cache
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.source.languages import Language
from valgrind_lsp.targets.flags import find_compiler
from valgrind_lsp.workspace.files import real_path

_MAX_SYMBOLS, _MAX_LIBRARIES = 20, 3
_ASKING_SECONDS = 10
# The C library is always linked, and a sanitizer only stands in for other libraries' functions.
_NEVER_MISSING = re.compile(r"c|(?:a|hwa|l|t|ub)san")

# The few fields of 64-bit ELF that we need. A full reader takes seconds over so many libraries.
_ELF_START = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<40xQ12xH")  # Where the sections' headers start, and their number.
_SECTION = struct.Struct("<4xI16xQQI20x")  # Type, offset, size, and the section of its strings.
_SYMBOL = struct.Struct("<I2xH16x")  # Its name's offset, and its section: 0 if it is undefined.
_DYNAMIC_SYMBOLS = 11


def libraries_defining(symbols: Set[str]) -> dict[str, str]:
    """As few names for `-l` as will do, each with one of the symbols that it defines."""
    missing = set(sorted(symbols)[:_MAX_SYMBOLS])
    if not missing:
        return {}
    offers = {name: _defined_in(path, missing) for name, path in _libraries().items()}
    chosen: dict[str, str] = {}
    while offers and len(chosen) < _MAX_LIBRARIES:
        best = min(offers, key=lambda name: (-len(offers[name] & missing), len(name), name))
        if not (found := offers[best] & missing):
            break
        chosen[best] = min(found)
        missing -= found
    return chosen


def _libraries() -> dict[str, Path]:
    files = (file for folder in reversed(_linker_folders()) for file in folder.glob("lib*.so"))
    named = {file.stem.removeprefix("lib"): file for file in files}
    return {name: file for name, file in named.items() if not _NEVER_MISSING.fullmatch(name)}


@cache
def _linker_folders() -> list[Path]:
    try:
        answer = subprocess.run(
            [*find_compiler(Language.C).words, "-print-search-dirs"],
            cwd="/",
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ASKING_SECONDS,
            check=False,
        )
    except (OSError, Problem, subprocess.TimeoutExpired):
        return []
    listing = "".join(re.findall(r"^libraries: =?(.*)", os.fsdecode(answer.stdout), re.MULTILINE))
    # The linker adds the last by itself.
    return list(
        dict.fromkeys(map(real_path, filter(None, [*listing.split(":"), "/usr/local/lib"])))
    )


def _defined_in(library: Path, symbols: Set[str]) -> set[str]:
    found: set[str] = set()
    for file in _shared_objects(library):
        with (
            suppress(OSError, ValueError, IndexError, struct.error),
            file.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as image,
        ):
            found.update(_exported(image, symbols))
    return found


def _shared_objects(library: Path) -> list[Path]:
    """`libm.so` and some others are scripts for the linker, which name the real files."""
    try:
        with library.open("rb") as stream:
            start = stream.read(1024)
    except OSError:
        return []
    if start.startswith(_ELF_START):
        return [library]
    names = re.findall(r"[^\s(]+\.so\.[\d.]+", os.fsdecode(start))
    return [library.parent / name for name in names]


def _exported(image: mmap.mmap, symbols: Set[str]) -> Iterator[str]:
    start, count = _HEADER.unpack_from(image)
    sections = list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))
    for kind, offset, size, link in sections:
        if kind != _DYNAMIC_SYMBOLS:
            continue
        _, strings_offset, strings_size, _ = sections[link]
        strings = image[strings_offset : strings_offset + strings_size]
        # The linker lets one name be the end of another, so every occurrence is a candidate.
        candidates = {
            occurrence.start(): symbol
            for symbol in symbols
            for occurrence in re.finditer(re.escape(symbol.encode()) + b"\0", strings)
        }
        if candidates:
            table = _SYMBOL.iter_unpack(image[offset : offset + size])
            yield from (candidates[name] for name, home in table if home and name in candidates)
