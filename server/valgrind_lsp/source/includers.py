"""Which files a change to one file reaches through `#include`."""

import os
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from valgrind_lsp.source.includes import included_names
from valgrind_lsp.source.languages import is_c_family
from valgrind_lsp.workspace.files import modified, walk
from valgrind_lsp.workspace.workspace import Workspace


def with_includers(workspace: Workspace, path: Path) -> frozenset[Path]:
    """Include paths are unknown, so a name matches any file that ends with it."""
    if not is_c_family(path):
        return frozenset([path])
    uses: dict[str, list[tuple[Path, str]]] = defaultdict(list)
    for folder, _, names in walk(workspace.root):
        for file in filter(is_c_family, (folder / name for name in names)):
            for name in _includes(workspace.root, file, modified(file)):
                uses[name.rpartition("/")[2]].append((file, name))
    reached = [path]
    seen = {path}
    for header in reached:
        for file, name in uses[header.name]:
            if file not in seen and _means(file, name, header):
                seen.add(file)
                reached.append(file)
    return frozenset(seen)


def _means(includer: Path, name: str, header: Path) -> bool:
    beside = Path(os.path.normpath(includer.parent / name))
    if beside == header or beside.exists():
        return beside == header
    return str(header).endswith("/" + name.rpartition("./")[2])


@lru_cache(maxsize=200_000)
def _includes(root: Path, file: Path, _modified: int) -> tuple[str, ...]:
    return tuple(included_names(Workspace(root).read_source(file) or ""))
