"""Places and stacks as JSON, where `path` is absolute or null."""

from pathlib import Path
from typing import Any

from msgspec import UNSET

from valgrind_lsp.formats import result_schema as schema
from valgrind_lsp.formats.limits import line_in
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.model.words import encodable


def write_place(path: Path | None, line: int | None) -> dict[str, Any]:
    if path and path.is_absolute():
        return {"path": encodable(path), "line": line if line and line > 0 else None}
    return {
        "path": None,
        "line": None,
        "source": f"{encodable(path)}:{line or 0}" if path else UNSET,
    }


def read_path(text: str) -> Path:
    if not text.startswith("/"):
        raise ValueError(f"the path `{text[:80]}` is not absolute")
    return Path(text)


def read_place(item: schema.Placed) -> tuple[Path | None, int | None]:
    if item.source is not UNSET:
        path, _, line = item.source.rpartition(":")
        return Path(path), line_in(line)
    return read_path(item.path) if item.path else None, item.line


def write_stack(stack: Stack) -> list[schema.Frame]:
    return [schema.Frame(f.function, f.object, **write_place(f.path, f.line)) for f in stack]


def read_stack(frames: list[schema.Frame]) -> Stack:
    return tuple(Frame(frame.function, frame.object, *read_place(frame)) for frame in frames)


def write_location(location: Location | None) -> dict[str, Any]:
    return {"path": encodable(location.path), "line": location.line} if location else {}


def read_location(
    item: schema.Finding | schema.Related | schema.Site | schema.Place,
) -> Location | None:
    return Location(read_path(item.path), item.line) if item.path and item.line else None
