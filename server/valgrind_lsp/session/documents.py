"""The text of files, as the user sees it and as it is on disk. Keys are real paths."""

from collections.abc import Iterable, Set
from pathlib import Path

from valgrind_lsp.source.line_map import line_map
from valgrind_lsp.workspace.workspace import Workspace


class Documents:
    def __init__(self) -> None:
        self._buffers: dict[Path, str] = {}
        self._on_disk: dict[Path, str] = {}
        self.when_opened: dict[Path, str] = {}  # The first text of each open file.
        self.being_saved: set[Path] = set()  # Saved, but their check is not yet in the queue.
        self.writes = 0  # Grows whenever a text on disk is found to have changed.

    def opened(self, path: Path, text: str) -> None:
        self.edited(path, text)
        self.reread(path)
        self.when_opened.setdefault(path, text)

    def edited(self, path: Path, text: str) -> None:
        self._buffers[path] = text

    def closed(self, path: Path) -> None:
        self._buffers.pop(path, None)
        self.when_opened.pop(path, None)

    def is_open(self, path: Path) -> bool:
        return path in self._buffers

    def reread(self, path: Path) -> None:
        """The file on disk may have changed. A deleted file counts as empty."""
        text = Workspace(path.parent).read_source(path) or ""
        if text != self._on_disk.get(path):
            self._on_disk[path] = text
            self.writes += 1

    def forget_all_but(self, wanted: Set[Path]) -> None:
        for path in self._on_disk.keys() - self._buffers.keys() - wanted:
            del self._on_disk[path]

    def refresh(self, paths: Iterable[Path]) -> None:
        for path in self._on_disk.keys() & paths:
            self.reread(path)

    def unsaved(self, paths: Iterable[Path]) -> list[Path]:
        return [
            path
            for path in sorted(self._buffers.keys() & paths)
            if not line_map(self._on_disk.get(path, ""), self._buffers[path]).is_identity
        ]

    def current(self, path: Path) -> str | None:
        return self._buffers.get(path, self.on_disk(path))

    def on_disk(self, path: Path) -> str | None:
        """None if nothing is known beyond what a run recorded."""
        return self._on_disk.get(path)
