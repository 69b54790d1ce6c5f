"""The editor's folders, the workspace of each file, and what is wrong with their configuration."""

from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.workspace import Workspace, find_root


class Workspaces:
    def __init__(self) -> None:
        self.folders: list[Path] = []  # Real paths.
        self.problems: dict[Path, Problem] = {}  # By configuration or suppression file.

    def folder_of(self, path: Path) -> Path | None:
        inside = [folder for folder in self.folders if path.is_relative_to(folder)]
        return max(inside, key=lambda folder: len(folder.parts), default=None)

    def of(self, file: Path) -> Workspace:
        """Reads its configuration afresh, and raises what is wrong with that."""
        root = self._root_of(file)
        self.problems.pop(root / CONFIG_NAME, None)
        return Workspace.at(root)

    def at(self, root: Path) -> Workspace:
        return self.of(root / CONFIG_NAME)

    def for_command(self, file: Path | None, target: str | None = None) -> Workspace:
        """That of the file, else the first folder that has the target, else the first folder."""
        if file:
            return self.of(file)
        if not self.folders:
            raise Problem("There is no folder to look in. Open one, or name a file to run.")
        if target:
            for folder in self.folders:
                if (folder / target).exists() or target in Workspace.at(folder).config.targets:
                    return self.at(folder)
        return self.at(self.folders[0])

    def _root_of(self, file: Path) -> Path:
        """A subfolder with a configuration of its own is a workspace of its own."""
        folder = self.folder_of(file)
        if folder is None:
            return find_root(file.parent)
        nested = (
            p for p in file.parents if p.is_relative_to(folder) and (p / CONFIG_NAME).exists()
        )
        return next(nested, folder)
