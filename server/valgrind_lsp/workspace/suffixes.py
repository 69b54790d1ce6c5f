"""Find the workspace's file for a path from another machine. An ambiguous name is never guessed."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from valgrind_lsp.workspace.files import walk
from valgrind_lsp.workspace.workspace import Workspace, real_path


class Suffixes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.ambiguous: set[str] = set()

    def find(self, reported: Path) -> Path | None:
        """The one file that shares the longest ending with `reported`."""
        by_length: dict[int, set[Path]] = defaultdict(set)
        for folder in self._folders_by_name.get(reported.name, ()):
            path = folder / reported.name
            pairs = zip(
                reversed(path.relative_to(self._workspace.root).parts),
                reversed(reported.parts),
                strict=False,
            )
            agreeing = [ours == theirs for ours, theirs in pairs]
            if self._workspace.can_read(real := real_path(path)):
                by_length[[*agreeing, False].index(False)].add(real)
        best = by_length[max(by_length, default=0)]
        if len(best) > 1:
            self.ambiguous.add(reported.name)
        return best.pop() if len(best) == 1 else None

    @cached_property
    def _folders_by_name(self) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for folder, _, names in walk(self._workspace.root):
            for name in names:
                by_name[name].append(folder)
        return by_name
