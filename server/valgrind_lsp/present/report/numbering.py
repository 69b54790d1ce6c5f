"""The functions and files of a page, which may show two profiles, each with numbers of its own."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from valgrind_lsp.model.profile import START_UP, Function, Profile
from valgrind_lsp.model.table import Column, Table
from valgrind_lsp.workspace.workspace import label

START_UP_ROW = 0  # All of the dynamic linker's functions.
NO_FILE = 0


@dataclass(frozen=True, eq=False)
class Numbered:
    """A profile, and the page's number for each of its functions and files."""

    profile: Profile
    functions: Column
    files: Column

    def lines(self) -> Table:
        """The user's lines have the work of the libraries that they call; others have their own."""
        profile = self.profile
        charged, lines = profile.charged, profile.lines
        parts = (
            charged.where(profile.in_own_lines(charged)),
            lines.where(~profile.in_own_lines(lines)),
        )
        return Table.joined(parts).renumbered(self.files, self.functions)


class Numbering:
    """What two profiles have in common gets one number, even if they are of two checkouts."""

    def __init__(self) -> None:
        self.functions = [Function(START_UP)]
        self.function_files = [NO_FILE]
        self.files: list[Path | None] = [None]
        self.file_names = [""]
        self._file_ids = {"": NO_FILE}
        self._function_ids: dict[object, int] = {}

    def add(self, profile: Profile, root: Path) -> Numbered:
        paths = dict.fromkeys((*profile.files, *(each.path for each in profile.functions)))
        files = {path: self._file_id(path, root) for path in paths}
        ids = np.full(len(profile.functions), START_UP_ROW, np.int64)
        seen: Counter[object] = Counter()
        # Functions without debug information differ only by their objects.
        order = sorted(range(len(ids)), key=lambda index: profile.functions[index].object or "")
        for index in order:
            if not profile.is_start_up[index]:
                function = profile.functions[index]
                key = function.name, files[function.path]
                seen[key] += 1
                ids[index] = self._function_id((key, seen[key]), function, files[function.path])
        return Numbered(profile, ids, np.array([files[p] for p in profile.files], np.int64))

    def _file_id(self, path: Path | None, root: Path) -> int:
        name = label(path, root) if path else ""
        if name not in self._file_ids:
            self._file_ids[name] = len(self.files)
            self.files.append(path)
            self.file_names.append(name)
        return self._file_ids[name]

    def _function_id(self, key: object, function: Function, file: int) -> int:
        if key not in self._function_ids:
            self._function_ids[key] = len(self.functions)
            self.functions.append(function)
            self.function_files.append(file)
        return self._function_ids[key]
