"""Find tools, readers and presenters in the folders of `tools`, so that a new one is in no list.

A folder's `__init__.py` only names its parts. Nothing else is imported until it is used, as
start-up time is mostly imports.
"""

import importlib
from pathlib import Path
from typing import Any

DEFAULT_TOOL = "memcheck"
ROLES = ("memory", "threads")  # Each stands for the tools that a save would use for that job.

_FOLDERS = [
    importlib.import_module(f"{__package__}.tools.{file.parent.name}")
    for file in sorted(Path(__file__).parent.glob("tools/*/__init__.py"))
]
_TOOLS = {name: (folder, place) for folder in _FOLDERS for name, place in folder.TOOLS.items()}
_MEASURERS = {folder.MEASURES: folder for folder in _FOLDERS if hasattr(folder, "MEASURES")}

TOOL_NAMES = tuple(sorted(_TOOLS))
MEASUREMENT_KINDS = tuple(sorted(_MEASURERS))


def tool_class(name: str) -> Any:
    folder, place = _TOOLS[name]
    module, _, attribute = place.partition(".")
    return getattr(importlib.import_module(f"{folder.__name__}.{module}"), attribute)


def module_for(kind: str, name: str) -> Any:
    """The `reader` or the `presenter` of one kind of measurement."""
    return importlib.import_module(f"{_MEASURERS[kind].__name__}.{name}")
