"""The files other than code that a test has read. Its last result holds only while they do."""

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from valgrind_lsp.build.systems import is_build_input
from valgrind_lsp.system.cache import RUNS
from valgrind_lsp.workspace.files import MAX_FILES, changed, child, real_path, walk
from valgrind_lsp.workspace.folders import cache_folder, digest
from valgrind_lsp.workspace.memo import stamp_of, until_changed

Inputs = Mapping[Path, str]  # Each with a digest.

EVERYTHING = Path("*")  # Stands for all the workspace's data, if we could not see what a test read.
MAX_HASHED_BYTES = 64 * 1024**2

_ABSENT, _CODE, _UNSETTLED = "absent", "code", "changed during the run"


@dataclass
class DataFiles:
    root: Path
    build: Path

    def read_by(self, opened: Iterable[Path] | None, started: int) -> Inputs:
        """`started` is when the run did, in nanoseconds."""
        if opened is None:
            return {EVERYTHING: self._everything}
        inputs, runs = {}, real_path(cache_folder()) / RUNS
        for path in opened:
            if path.parts[1:2] in (("proc",), ("dev",)) or path.is_relative_to(runs):
                continue
            is_own = path.is_relative_to(self.root) and not path.is_relative_to(self.build)
            found, is_new = _digest(path), changed(path) >= started
            # Elsewhere these are the test's own files, the programs, or the loader's search.
            if is_own or not (is_new or found == _CODE or not path.parent.is_dir()):
                inputs[path] = _UNSETTLED if is_new else found
        return inputs

    def have_changed(self, inputs: Inputs) -> bool:
        return any(
            known != (self._everything if path == EVERYTHING else _digest(path))
            for path, known in inputs.items()
        )

    @cached_property
    def _everything(self) -> str:
        stamps = []
        for folder, subfolders, names in walk(self.root):
            if folder == self.build != self.root:
                subfolders.clear()
                continue
            files = (child(folder, name) for name in names)
            stamps += [(file, stamp_of(file)) for file in files if not is_build_input(file)]
        return digest(stamps)


@until_changed(most=MAX_FILES)
def _digest(path: Path) -> str:
    """By content, as a fresh checkout gives every file a new date."""
    with suppress(OSError):
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return digest(sorted(os.listdir(path)))  # noqa: PTH208
        if not stat.S_ISREG(status.st_mode):
            return _ABSENT
        with path.open("rb") as stream:
            if stream.peek(4).startswith(b"\x7fELF"):
                return _CODE
            if status.st_size > MAX_HASHED_BYTES:
                return digest(status.st_size, status.st_mtime_ns)
            return hashlib.file_digest(stream, "sha1").hexdigest()
    return _ABSENT
