"""Follow `#include` both ways by reading text, which works on code that does not compile.

A tree may hold 50,000 files, so only those that mention a file of the right name are looked into.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from valgrind_lsp.source.languages import C_FAMILY_SUFFIXES, is_c_family
from valgrind_lsp.workspace.files import MAX_FILES, RealPaths, links_in, walk
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import MAX_SOURCE_BYTES, Workspace, source_text

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n\0]+)[">]', re.MULTILINE)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\\n])*")', re.DOTALL)

_INCLUDED = re.compile(rb'#[ \t]*include[ \t]*["<]([^">\n\0]+)[">]')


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
        self, sources: Iterable[Path], folders: Sequence[str | Path], *, every_match: bool = False
    ) -> Iterator[Path]:
        """`sources`, and every file of the workspace that they include.

        `every_match` is for folders in no known order, of which any may be the one that counts.
        """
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
                    found = filter(None, (self.find(folder, name) for folder in search))
                    pending += islice(found, None if every_match else 1)


def folder_of(file: Path) -> str:
    """Much quicker than `parent`."""
    return str(file).rpartition("/")[0]


@until_changed(most=MAX_FILES)
def _names_in(file: Path) -> tuple[str, ...]:
    return tuple(included_names(source_text(file) or ""))


def with_includers(workspace: Workspace, path: Path) -> frozenset[Path]:
    """Include paths are unknown, so a name matches any file that ends with it."""
    if not is_c_family(path):
        return frozenset([path])
    mentions = _Mentions(workspace)
    reached, pending = {path}, [path]
    while pending:
        users = set(mentions.includers_of(pending.pop()))
        pending += users - reached
        reached |= users
    return frozenset(reached)


class _Mentions:
    def __init__(self, workspace: Workspace) -> None:
        self._includes = Includes(workspace)
        self._by_base_name: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._link_names: dict[Path | None, set[str]] = defaultdict(set)
        for path, _, names in walk(workspace.root):
            folder, links = str(path), links_in(path)
            for name in names:
                real = self._includes.find(folder, name) if name in links else None
                if real:
                    self._link_names[real].add(name)
                if name.endswith(C_FAMILY_SUFFIXES) and (real or name not in links):
                    self._note(folder, name)
        self._certain: dict[Path, list[Path]] = defaultdict(list)
        self._possible: dict[str, list[Path]] = defaultdict(list)  # By the included path's ending.
        self._resolved: set[Path] = set()

    def includers_of(self, header: Path) -> Iterator[Path]:
        for base_name in (header.name, *self._link_names.get(header, ())):
            for folder, name in self._by_base_name.pop(base_name, ()):
                if (file := self._includes.find(folder, name)) and file not in self._resolved:
                    self._resolve(file)
        yield from self._certain.get(header, ())
        for start in range(1, len(header.parts)):
            yield from self._possible.get("/".join(header.parts[start:]), ())

    def _note(self, folder: str, name: str) -> None:
        try:
            base_names = _base_names_in(f"{folder}/{name}")
        except OSError:
            return
        for base_name in base_names:
            self._by_base_name[base_name].append((folder, name))

    def _resolve(self, file: Path) -> None:
        self._resolved.add(file)
        beside, elsewhere = self._includes.of(file)
        for header in beside:
            self._certain[header].append(file)
        for name in elsewhere:
            self._possible[name.rpartition("./")[2]].append(file)


@until_changed(most=MAX_FILES)
def _base_names_in(file: str) -> list[str]:
    with open(file, "rb", buffering=0) as stream:  # noqa: PTH123
        is_small = os.fstat(stream.fileno()).st_size <= MAX_SOURCE_BYTES
        names = _INCLUDED.findall(stream.readall()) if is_small else []
    return [name.rpartition(b"/")[2].decode(errors="replace") for name in names]


def always_included(text: str) -> Iterator[str]:
    """The names that it includes under no `#if` but its own guard."""
    directives = re.findall(r"(?m)^[ \t]*#[ \t]*(\w+)[ \t]*(.*)", without_comments(text))
    depth = -1 if [word for word, _ in directives[:2]] == ["ifndef", "define"] else 0
    for word, rest in directives:
        depth += word.startswith("if") - (word == "endif")
        if word == "include" and depth <= 0:
            yield rest.strip()[1:-1]
