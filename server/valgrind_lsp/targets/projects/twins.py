"""A build folder of our own, in the cache.

Invariant: a twin counts as configured only once its build system has succeeded. So whatever a
failed or cancelled try left behind is thrown away, and never decides a later one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from valgrind_lsp.model.notes import (
    OptionsSwitchedOn,
    PresetFailed,
    PresetsUnreadable,
    PresetsUnusable,
)
from valgrind_lsp.run.folders import remove
from valgrind_lsp.workspace.folders import digest

TwinNote = OptionsSwitchedOn | PresetFailed | PresetsUnreadable | PresetsUnusable


class _Record(msgspec.Struct):
    recipe: str
    notes: list[TwinNote]


@dataclass(frozen=True, slots=True)
class Twin:
    folder: Path
    recipe: object  # The options to configure with. If they change, it is configured afresh.

    def notes(self) -> list[TwinNote] | None:
        """What the user should know of how it was configured. None if it has yet to be."""
        try:
            record = msgspec.json.decode(self._record.read_bytes(), type=_Record)
        except (OSError, msgspec.DecodeError):
            return None
        return record.notes if record.recipe == digest(self.recipe) else None

    def clear(self) -> None:
        remove(self.folder)
        self.folder.mkdir()

    def reopen(self) -> None:
        """Mark the twin as unconfigured, before a change of options that may fail."""
        self._record.unlink()

    def finish(self, notes: Sequence[TwinNote] = ()) -> None:
        self._record.write_bytes(msgspec.json.encode(_Record(digest(self.recipe), list(notes))))

    @property
    def _record(self) -> Path:
        return self.folder / "valgrind-lsp-twin.json"
