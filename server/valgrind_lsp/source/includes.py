"""Follow `#include` by reading text, which runs nothing and works on code that does not compile."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from valgrind_lsp.workspace.files import MAX_FILES, RealPaths
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace, source_text

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n\0]+)[">]', re.MULTILINE)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\\n])*")', re.DOTALL)


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda match: match[1] or " ", text)


def string_literals(text: str) -> list[str]:
    return [match[1][1:-1] for match in _COMMENT_OR_STRING.finditer(text) if match[1]]


def included_names(text: str) -> list[str]:
    return _INCLUDE.findall(text)


class Included(NamedTuple):
    beside: list[Path]  # Found from the includer's own folder, where a compiler looks first.
    elsewhere: list[str]  # The other names, which depend on the include path.


class Includes:
    """What the workspace's files include. It looks at each once, so it is for one search only."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._paths = workspace, RealPaths()
        self._included: dict[Path, Included] = {}
        self._found: dict[tuple[str, str], Path | None] = {}

    def find(self, folder: str, name: str) -> Path | None:
        """The real path of what `name` means in `folder`, if we may read it."""
        if (folder, name) not in self._found:
            real = self._paths.of_file(name if name[0] == "/" else f"{folder}/{name}")
            self._found[folder, name] = real if real and self._workspace.holds(real) else None
        return self._found[folder, name]

    def of(self, file: Path) -> Included:
        """`file` is one that `find` gave."""
        if (included := self._included.get(file)) is None:
            included = self._included[file] = Included([], [])
            with suppress(OSError):
                for name in _names_in(file):
                    if beside := self.find(folder_of(file), name):
                        included.beside.append(beside)
                    else:
                        included.elsewhere.append(name)
        return included

    def reached_from(
        self, sources: Iterable[Path], folders: Sequence[str | Path]
    ) -> Iterator[Path]:
        """`sources`, and every file of the workspace that they include."""
        search, searched, seen = list(map(str, folders)), set(), set()
        pending = [self.find(folder_of(source), source.name) for source in sources]
        while pending:
            if (file := pending.pop()) is None or file in seen:
                continue
            seen.add(file)
            yield file
            beside, elsewhere = self.of(file)
            pending += beside
            for name in elsewhere:
                if name not in searched:
                    searched.add(name)
                    pending.append(next(filter(None, (self.find(f, name) for f in search)), None))


def folder_of(file: Path) -> str:
    """Much quicker than `parent`."""
    return str(file).rpartition("/")[0]


@until_changed(most=MAX_FILES)
def _names_in(file: Path) -> tuple[str, ...]:
    return tuple(included_names(source_text(file) or ""))
