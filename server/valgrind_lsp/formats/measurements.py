"""How a measurement is read and stored. The `reader` module of its tool is a `Reader`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from valgrind_lsp import registry
from valgrind_lsp.model.measurement import MeasuredFile, Measurement


@dataclass(frozen=True, slots=True)
class OpenFile:
    stream: BinaryIO
    name: str
    size: int
    head: str  # Its first 64 KB.
    is_own: Callable[[Path | None], bool]  # Whether a source, as the file names it, is the user's.
    in_full: bool  # False if a summary is all that will be shown.


class Reader(Protocol):
    """Every reader is imported to look at a file, so it imports slow libraries only to read one."""

    def read(self, file: OpenFile) -> MeasuredFile[Any] | None:
        """None, with the stream untouched, if the file's head shows another format."""

    def to_json(self, measurement: Any) -> dict[str, object]:
        """Its sections of a JSON result, of which one is named after its kind."""

    def from_json(self, result: bytes) -> Measurement:
        """From a whole JSON result that has those sections."""


def reader_for(kind: str) -> Reader:
    reader: Reader = registry.module_for(kind, "reader")
    return reader
