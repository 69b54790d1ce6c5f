"""A place in source as JSON, where `path` is absolute or null."""

from pathlib import Path
from typing import Any

from msgspec import UNSET

from valgrind_lsp.formats.result_schema import Placed
from valgrind_lsp.model.words import encodable


def write_place(path: Path | None, line: int | None) -> dict[str, Any]:
    if path and path.is_absolute():
        return {"path": encodable(path), "line": line if line and line > 0 else None}
    return {
        "path": None,
        "line": None,
        "source": f"{encodable(path)}:{line or 0}" if path else UNSET,
    }


def read_place(item: Placed) -> tuple[Path | None, int | None]:
    if item.source is not UNSET:
        path, _, line = item.source.rpartition(":")
        return Path(path), int(line) or None
    return Path(item.path) if item.path else None, item.line
