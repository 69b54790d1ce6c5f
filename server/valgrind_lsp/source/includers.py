"""Which files a change to one file reaches through `#include`.

A tree may hold 50,000 files, so only those that mention a file of the right name are looked into.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from valgrind_lsp.source.includes import Includes
from valgrind_lsp.source.languages import C_FAMILY_SUFFIXES, is_c_family
from valgrind_lsp.workspace.files import MAX_FILES, links_in, walk
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import MAX_SOURCE_BYTES, Workspace

_INCLUDED = re.compile(rb'#[ \t]*include[ \t]*["<]([^">\n\0]+)[">]')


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
