"""The files of a crate: what rustc read when we last built it, and the modules it declares now."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from valgrind_lsp.targets.projects.project import reachable
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import Workspace

_DECLARATION = re.compile(
    r"""
      //.*
    | \#\[path\s*=\s*"(?P<path>[^"]+)"\] [^;{]* \bmod\s+\w+\s*;
    | \bmod\s+(?:r\#)?(?P<module>\w+)\s*;
    | \binclude!\s*\(\s*"(?P<included>[^"]+)"
    """,
    re.VERBOSE,
)

_Lists = dict[tuple[bytes, bool], list[bytes]]  # By a crate's root file, and whether as a test.


class Sources:
    """Finds crates' files. It caches what it reads, so make a new one for each search."""

    def __init__(self, workspace: Workspace, twin: Path) -> None:
        self._workspace, self._file = workspace, twin / "sources.msgpack"
        self._found: dict[Path, frozenset[Path]] = {}

    def of(self, root: Path) -> frozenset[Path]:
        if root not in self._found:
            declared = reachable((root, root.parent), self._declared_in)
            lists = (self._compiled.get((bytes(root), as_test), []) for as_test in (False, True))
            compiled = (Path(os.fsdecode(name)) for names in lists for name in names)
            files = (*(file for file, _ in declared), *compiled)
            self._found[root] = frozenset(filter(self._workspace.can_read, files))
        return self._found[root]

    def remember(self, root: Path, files: Iterable[Path], *, as_test: bool) -> None:
        names = sorted(bytes(file) for file in files if self._workspace.holds(file))
        if self._compiled.get((bytes(root), as_test)) != names:
            self._compiled[bytes(root), as_test] = names
            self._file.parent.mkdir(exist_ok=True)
            self._file.write_bytes(msgspec.msgpack.encode(self._compiled))

    @cached_property
    def _compiled(self) -> _Lists:
        try:
            return msgspec.msgpack.decode(self._file.read_bytes(), type=_Lists)
        except (OSError, msgspec.DecodeError):
            return {}

    def _declared_in(self, module: tuple[Path, Path]) -> Iterator[tuple[Path, Path]]:
        """A module is its file, and the folder in which its own modules lie."""
        file, folder = module
        for found in _DECLARATION.finditer(self._workspace.read_source(file) or ""):
            if name := found["module"]:
                home = real_path(folder / name)
                for path in (folder / f"{name}.rs", home / "mod.rs"):
                    if os.path.isfile(path):  # noqa: PTH113
                        yield real_path(path), home
            elif (name := found["path"] or found["included"]) and "\0" not in name:
                path = real_path(file.parent / name)
                yield path, path.parent
