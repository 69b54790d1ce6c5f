"""The programs of a build folder, from the files that CMake generated for Make or Ninja.

Only a run of CMake answers its file API, and `targets` may run nothing.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from valgrind_lsp.build.cmake import ctest
from valgrind_lsp.build.out_of_tree import ninja_text
from valgrind_lsp.build.system import Artifact
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.workspace.files import real_path

_WORD = r"((?:\$.|[^\s:$])+)"
_NINJA_LINK = re.compile(rf"(?m)^build {_WORD}[^:]*: \w+_EXECUTABLE_LINKER__(\S+)_\w*? ")
_NINJA_COMPILE = re.compile(rf"(?m)^build \S*?CMakeFiles/(\S+?)\.dir/.*?: \w+__\S+ {_WORD}")

_Program = tuple[str, Path, list[str]]  # Its target, its file, and names among which are sources.


def programs_in(folder: Path) -> tuple[Artifact, ...]:
    registered, found = ctest.registration_text(folder), {}
    for name, path, names in (*_for_ninja(folder), *_for_make(folder)):
        sources = frozenset(real_path(folder / each) for each in names if is_code(Path(each)))
        found[name] = Artifact(name, path, sources, is_test=ctest.is_test(path, registered))
    return tuple(found.values())


def _for_ninja(folder: Path) -> Iterator[_Program]:
    files = [folder / "build.ninja", *folder.glob("CMakeFiles/impl-*.ninja")]
    rules = "".join(map(_text, files))
    sources: dict[str, list[str]] = {}
    for target, source in _NINJA_COMPILE.findall(rules):
        sources.setdefault(target, []).append(ninja_text(source))
    for output, rule in _NINJA_LINK.findall(rules):
        # A rule's name spells a dot or a plus in hexadecimal.
        name = re.sub(r"\.(2[be])", lambda code: chr(int(code[1], 16)), rule)
        yield name, folder / ninja_text(output), sources.get(name, [])


def _for_make(folder: Path) -> Iterator[_Program]:
    for home in map(Path, _text(folder / "CMakeFiles/TargetDirectories.txt").splitlines()):
        with suppress(ValueError, IndexError):  # Only a program or a shared library has `-o`.
            words = shlex.split(_text(home / "link.txt"))
            output = home.parents[1] / words[words.index("-o") + 1]
            if "-shared" not in words:
                yield home.stem, output, re.findall(r'"(/[^"]+)"', _text(home / "DependInfo.cmake"))


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(encoding="utf-8", errors="surrogateescape")
    return ""
