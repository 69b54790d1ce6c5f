"""Between the client's URIs and positions, and our real paths, lines and characters."""

import os
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from lsprotocol import types
from pygls.workspace import PositionCodec

from valgrind_lsp.session.marks import BufferRange
from valgrind_lsp.workspace.files import real_path


class Addresses:
    """An editor knows a file by the name that it opened, which may lead through a link."""

    def __init__(self, codec: PositionCodec) -> None:
        self._files: dict[Path, str] = {}
        self._folders: dict[Path, Path] = {}
        self._uri_by_folder = lru_cache(maxsize=4096)(self._through_folders)
        self._codec = codec

    def path(self, uri: str) -> Path | None:
        spelled = _path_as_spelled(uri)
        return real_path(spelled) if spelled else None

    def note_file(self, uri: str) -> Path | None:
        if path := self.path(uri):
            self._files[path] = uri
        return path

    def note_folder(self, uri: str) -> Path | None:
        if (spelled := _path_as_spelled(uri)) is None:
            return None
        self._folders[real_path(spelled)] = spelled
        self._uri_by_folder.cache_clear()
        return real_path(spelled)

    def uri(self, path: Path) -> str:
        return self._files.get(path) or self._uri_by_folder(path)

    def _through_folders(self, path: Path) -> str:
        for folder in path.parents:
            if folder in self._folders:
                return (self._folders[folder] / path.relative_to(folder)).as_uri()
        return path.as_uri()

    def position(self, line: int, text: str, column: int) -> types.Position:
        before = text[:column]
        units = len(before) if before.isascii() else self._codec.client_num_units(before)
        return types.Position(line=line - 1, character=units)

    def range(self, place: BufferRange) -> types.Range:
        start, end = (
            self.position(place.line, place.text, c) for c in (place.span.start, place.span.end)
        )
        return types.Range(start=start, end=end)

    def location(self, place: BufferRange) -> types.Location:
        return types.Location(uri=self.uri(place.path), range=self.range(place))


def line_start(line: int) -> types.Range:
    position = types.Position(line=line - 1, character=0)
    return types.Range(start=position, end=position)


def lines_in(span: types.Range) -> range:
    return range(span.start.line + 1, span.end.line + 2)


def _path_as_spelled(uri: str) -> Path | None:
    try:
        parts = urlsplit(uri)
    except ValueError:
        return None
    name = os.fsdecode(unquote_to_bytes(parts.path))
    return Path(name) if parts.scheme == "file" and name[:1] == "/" and "\0" not in name else None
