"""The editor's folders, and the workspace that each file belongs to."""

from pathlib import Path

from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.workspace import find_root


class Folders:
    def __init__(self) -> None:
        self.paths: list[Path] = []  # Real paths.

    def holding(self, path: Path) -> Path | None:
        inside = [folder for folder in self.paths if path.is_relative_to(folder)]
        return max(inside, key=lambda folder: len(folder.parts), default=None)

    def root_of(self, path: Path) -> Path:
        """A subfolder with a configuration of its own is a workspace of its own."""
        folder = self.holding(path)
        if folder is None:
            return find_root(path.parent)
        nested = (
            p for p in path.parents if p.is_relative_to(folder) and (p / CONFIG_NAME).exists()
        )
        return next(nested, folder)
