"""Turn a failed build's output into one sentence."""

import mmap
import os
import re
import shlex
import struct
import subprocess
import textwrap
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from functools import cache
from pathlib import Path

from valgrind_lsp.build.compiler import find_compiler
from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.languages import Language
from valgrind_lsp.system.process import Command, Outcome
from valgrind_lsp.system.sandbox.confinement import has_guard, mentions_refused_write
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

_MAX_QUOTED = 400

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
# Each is matched from the start of a line, since quoted source can say "error:" too.
_ERROR = re.compile(
    r"""
      [^\s:][^:]* (?::\d+){1,2} :\ (?i:(?:fatal\ )?error):   # A compiler or Meson, with a place.
    | [^\s:]+ :\ (?i:(?:fatal\ )?error):                     # A tool, by its name.
    | (?:Fatal\ )?Error:\  | ERROR:\                         # gfortran; Meson.
    | error(?:\[\w+\])?:\                                    # rustc and Cargo.
    | CMake\ Error\b
    | [^\s:]+(?::\d+)?:\ \*\*\*\                             # make.
    | \S.*:\ (?:command\ )?not\ found$                       # The shell, in a recipe.
    | [^|]*:\ (?:undefined\ (?:reference|symbol)|multiple\ definition|cannot\ (?:find|open))
    """,
    re.VERBOSE,
)
# These say only that something else failed.
_AFTERMATH = re.compile(
    r"""
      \S+:\ (?:\*\*\*\ (?:\[|Waiting)|Leaving\ directory|Target\ .*\ not\ remade|build\ stopped)
    | \S+:\ error:\ (?:ld\ returned|linker\ command\ failed)
    | error:\ (?:could\ not\ compile|aborting\ due\ to|linking\ with)
    | compilation\ terminated | A\ full\ log\ can\ be\ found
    """,
    re.VERBOSE,
)
_UNDERLINE = re.compile(r"[ ~]*\^[ ~]*")
_FORTRAN_PLACE = re.compile(r"\S.*:\d+:\d+(?:-\d+)?:$")
_UNDEFINED = re.compile(
    r"undefined (?:reference to (?:symbol )?[`'\u2018]|symbol: )(\w+)(?![\w(:<])"
)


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


def build_failed(
    name: str,
    command: Command,
    outcome: Outcome,
    differences: Sequence[str] = (),
    *,
    is_loose: bool = False,
) -> BuildFailed:
    """After a failed link this searches the system's libraries, so call it in a thread.

    The user's own build may well work, so the message says what we ran, and what differs.
    """
    plain, refused = _COLOUR.sub("", outcome.output).strip(), outcome.refusals.refused
    cause = _cause(plain.splitlines()).strip()[:_MAX_QUOTED].rstrip(".")
    words = [Path(command.words[0]).name, *command.words[1:]]
    shown = textwrap.shorten(shlex.join(words), _MAX_QUOTED // 2, placeholder=" …")
    how = listed(differences, most=len(differences))
    sentences = [
        f"The build of {name} failed, so nothing was checked: {cause}.",
        f"We ran `{shown}`{f', {how}' if how else ''}.",
    ]
    if refused or (command.confinement and not has_guard() and mentions_refused_write(plain)):
        places = listed(map(str, refused), most=3) if refused else "elsewhere"
        sentences.append(
            f"Unlike yours, this build may write only in its own folder. To let it write {places}, "
            "name the paths in `writable`, under [defaults] in valgrind-lsp.toml."
        )
    elif advice := _advice_on_libraries(plain, is_loose=is_loose):
        sentences.append(advice)
    return BuildFailed(" ".join(sentences), cause, refused)


def _cause(lines: list[str]) -> str:
    for index, line in enumerate(lines):
        if _ERROR.match(line) and not _AFTERMATH.match(line):
            after = lines[index + 1 :]
            is_quoted_source = bool(after and _UNDERLINE.fullmatch(after[0]))
            if not is_quoted_source:
                return _in_full(line, lines[:index], after)
    others = [line for line in lines if line.strip() and not _AFTERMATH.match(line)]
    return (others or lines or ["it printed no reason"])[-1]


def _in_full(error: str, before: list[str], after: list[str]) -> str:
    """Some tools put the place, or the reason, on other lines."""
    if error.startswith(("Error:", "Fatal Error:")):
        for line in reversed(before):
            if _FORTRAN_PLACE.match(line):
                return f"{line} {error}"
    elif error.startswith("CMake Error"):
        return " ".join([error, *_indented(after)])
    elif error.startswith("error"):
        if after and (place := re.match(r"\s*--> (.*)", after[0])):
            return f"{place[1]}: {error}"
        if "Caused by:" in after:
            reason = after[len(after) - after[::-1].index("Caused by:") :]
            return " ".join([f"{error}:", *_indented(reason)])
    return error.strip().removeprefix("= note: ")


def _indented(lines: list[str]) -> Iterator[str]:
    for line in filter(None, lines):
        if not line.startswith(" "):
            return
        yield line.strip()


def _advice_on_libraries(output: str, *, is_loose: bool) -> str | None:
    libraries = libraries_defining(set(_UNDEFINED.findall(output)) - {"main"})
    if not libraries:
        return None
    facts = listed(f"lib{library} defines `{symbol}`" for library, symbol in libraries.items())
    flags = listed(f"`-l{library}`" for library in libraries)
    if is_loose:
        place = "to compile_flags.txt beside the source, or to `cflags` in valgrind-lsp.toml"
    else:
        place = "where the build files link the program, after its objects"
    return f"The system's {facts}. If that is what you mean to use, add {flags} {place}."
