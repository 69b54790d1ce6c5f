"""Which files a change to one file reaches through `#include`."""

from collections import defaultdict
from pathlib import Path

from valgrind_lsp.source.includes import Includes
from valgrind_lsp.source.languages import is_c_family
from valgrind_lsp.workspace.files import child, walk
from valgrind_lsp.workspace.workspace import Workspace


def with_includers(workspace: Workspace, path: Path) -> frozenset[Path]:
    """Include paths are unknown, so a name matches any file that ends with it."""
    if not is_c_family(path):
        return frozenset([path])
    includes = Includes(workspace)
    certain: dict[Path, list[Path]] = defaultdict(list)
    possible: dict[str, list[Path]] = defaultdict(list)  # By the ending of the included path.
    for folder, _, names in walk(workspace.root):
        code = (includes.find(str(folder), n) for n in names if is_c_family(child(folder, n)))
        for file in filter(None, code):
            beside, elsewhere = includes.of(file)
            for header in beside:
                certain[header].append(file)
            for name in elsewhere:
                possible[name.rpartition("./")[2]].append(file)
    reached, pending = {path}, [path]
    while pending:
        header = pending.pop()
        endings = ("/".join(header.parts[start:]) for start in range(1, len(header.parts)))
        users = set(certain[header]).union(*(possible.get(ending, ()) for ending in endings))
        pending += users - reached
        reached |= users
    return frozenset(reached)
