"""Find tools, readers and presenters by their file names, so that a new one is in no list.

Nothing is imported until it is used, as start-up time is mostly imports.
"""

import importlib
from functools import cache
from pathlib import Path
from typing import Any

DEFAULT_TOOL = "memcheck"


@cache
def names_in(package: str) -> tuple[str, ...]:
    """The modules of a package such as `formats.measurements`, but not its shared code."""
    folder = Path(__file__).parent.joinpath(*package.split("."))
    names = (path.stem for path in folder.iterdir() if path.suffix in (".py", ""))
    return tuple(sorted(name for name in names if name != "common" and name[0] not in "_."))


def load(package: str, name: str) -> Any:
    return importlib.import_module(f"{__package__}.{package}.{name}")


TOOL_NAMES = names_in("tools")
