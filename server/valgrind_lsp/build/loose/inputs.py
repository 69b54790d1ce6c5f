"""All that an object depends on, so that a cached one is never stale.

The compiler names the files that it read and the folders that it searches. Each is compared by
content, and is read again only if its stamp (times, size and inode) has changed.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

import msgspec

from valgrind_lsp.source.languages import Language, is_header, source_language
from valgrind_lsp.system.process import Command, Runner
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.memo import Stamp, stamp_of, until_changed

_COMPILER_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
    *("COMPILER_PATH", "GCC_EXEC_PREFIX", "SOURCE_DATE_EPOCH"),
)
_MAX_RESPONSE_BYTES = 1024**2
_RESPONSE_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_SEARCH_LIST = re.compile(r"search starts here:(.*)End of search list", re.DOTALL)
_ABSENT, _UNKNOWN = "absent", "unknown"


class _Seen(msgspec.Struct, frozen=True, array_like=True):
    name: bytes
    stamp: Stamp | None  # None if the content must be compared every time.
    content: str


class Inputs(msgspec.Struct, frozen=True):
    """The files and include folders of one compilation, as they were when it ran."""

    files: list[_Seen]  # The source first.
    folders: list[_Seen]  # A new header in one of these could be found first.

    @classmethod
    def of(cls, files: Sequence[Path], search_path: Sequence[Path], started: int) -> "Inputs":
        contents = _Contents(frozenset(file.name for file in files[1:]))
        return cls(
            [contents.seen(file, started) for file in files],
            [contents.seen(folder, started) for folder in _places_to_look(files, search_path)],
        )

    @property
    def names(self) -> list[str]:
        return [os.fsdecode(file.name) for file in self.files]

    def are_unchanged(self) -> bool:
        contents = _Contents(frozenset(name.rpartition("/")[2] for name in self.names[1:]))
        return all(map(contents.is_as, (*self.files, *self.folders)))


@dataclass(frozen=True, slots=True)
class _Contents:
    """Digests of inputs. For a folder, only the names that an `#include` could match count."""

    included: Set[str]

    def seen(self, path: Path, started: int) -> _Seen:
        content, stamp = self._of(path), stamp_of(path)
        if stamp and stamp.changed >= started:  # This may not be what the compiler read.
            return _Seen(bytes(path), None, _UNKNOWN)
        return _Seen(bytes(path), stamp if stamp and stamp.is_settled else None, content)

    def is_as(self, then: _Seen) -> bool:
        path = Path(os.fsdecode(then.name))
        if then.stamp and stamp_of(path) == then.stamp:
            return True
        return self._of(path) == then.content

    def _of(self, path: Path) -> str:
        try:
            if path.is_file():
                return _file_content(path)
            with os.scandir(path) as entries:
                return digest(*sorted(entry.name for entry in entries if self._matters(entry)))
        except OSError:
            return _ABSENT

    def _matters(self, entry: os.DirEntry[str]) -> bool:
        if entry.name in self.included:
            return True
        # `__has_include` can ask for a header that has never been read.
        return entry.name[0] != "." and (entry.is_dir() or is_header(Path(entry.name)))


def command_digest(source: Path, command: Sequence[str]) -> str:
    """Changes with the compiler, its flags, the files that those name, and its environment."""
    programs = (shutil.which(word) for word in command if not word.startswith("-"))
    return digest(
        source,
        *command,
        *(stamp_of(Path(program)) for program in programs if program),
        *(_file_content(file) for file in _files_named(command[1:], source.parent)),
        *(os.environ.get(name) for name in _COMPILER_VARIABLES),
    )


async def ask_search_path(runner: Runner, source: Path, command: Sequence[str]) -> list[Path]:
    """Where the compiler looks for headers, and where it would if the folder existed."""
    language = "c++" if source_language(source) is Language.CPP else "c"
    words = [*command, "-E", "-v", "-x", language, os.devnull, "-o", os.devnull]
    asking = Command(words, source.parent, {"LC_ALL": "C"}, quiet=True)
    output = (await runner.run_to_end(asking)).output
    searched = re.findall(r"^ (.+)", "".join(_SEARCH_LIST.findall(output)), re.MULTILINE)
    missing = re.findall(r'^ignoring nonexistent directory "(.*)"', output, re.MULTILINE)
    return [source.parent / name for name in (*searched, *missing)]


def _places_to_look(files: Sequence[Path], search_path: Sequence[Path]) -> list[Path]:
    """`#include "net/ip.h"` looks in `net`, beside its own file and in each searched folder."""
    homes = {file.parent for file in files}
    starts = homes | set(search_path)
    prefixes = [f"{start}/" for start in starts]
    below = {str(h).removeprefix(p) for h in homes for p in prefixes if str(h).startswith(p)}
    places = (prefix + name for name in _with_parents(below) for prefix in prefixes)
    # A subfolder that is missing needs no watching, as its parent's names will show it.
    return sorted(starts | set(map(Path, filter(os.path.isdir, places))))


def _with_parents(names: Iterable[str]) -> set[str]:
    paths = (name.split("/") for name in names)
    return {"/".join(parts[:end]) for parts in paths for end in range(1, len(parts) + 1)}


def _files_named(flags: Sequence[str], cwd: Path) -> list[Path]:
    """As in `@flags.rsp` and `-specs=my.specs`. A response file can name more."""
    files: list[Path] = []
    pending = list(flags)
    for flag in pending:
        named = re.match(r"(@|-Wp,@|-[\w-]+=)(.+)", flag)
        if not named or (file := cwd / named[2]) in files:
            continue
        if os.path.isfile(file) and os.access(file, os.R_OK):  # noqa: PTH113
            files.append(file)
            if named[1].endswith("@"):
                with file.open("rb") as stream:
                    text = os.fsdecode(stream.read(_MAX_RESPONSE_BYTES))
                pending += (re.sub("[\"']", "", word) for word in _RESPONSE_WORD.findall(text))
    return files


@until_changed(most=10_000)
def _file_content(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha1").hexdigest()
