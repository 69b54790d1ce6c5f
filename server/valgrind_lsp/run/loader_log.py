"""Ask the dynamic loader which shared libraries a tree of processes used."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

_INITIALISED = re.compile(rb"calling init: (.+)")


@dataclass(frozen=True, slots=True)
class LoaderLog:
    folder: Path  # Empty, and for this alone.

    @property
    def environment(self) -> dict[str, str]:
        return {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(self.folder / "loader")}

    def libraries(self) -> list[Path]:
        logs = (log.read_bytes() for log in self.folder.iterdir())
        names = {name for log in logs for name in _INITIALISED.findall(log)}
        return [Path(os.fsdecode(name)) for name in names]
