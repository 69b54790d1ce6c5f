"""Typed records in the cache. One that is damaged, or from another version, is simply absent."""

import logging
import os
import shutil
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from valgrind_lsp import __version__
from valgrind_lsp.system.cache import place_for
from valgrind_lsp.system.replacing import draft_of

T = TypeVar("T")

FORMAT = 1  # Raise it when a field of any record changes its meaning, but not its type.

_log = logging.getLogger(__name__)


def read_record(file: Path, shape: type[T]) -> T | None:
    path_of = cache(lambda name: Path(os.fsdecode(name)))  # A record names few files, many times.
    with suppress(OSError, msgspec.DecodeError):
        header, _, body = file.read_bytes().partition(b"\n")
        if header == _header(shape, body):
            return msgspec.msgpack.decode(body, type=shape, dec_hook=lambda _, name: path_of(name))
    return None


def write_record(file: Path, record: object) -> None:
    """If that fails, as on a full disk or for a name that is not UTF-8, there is no record."""
    try:
        body = msgspec.msgpack.encode(record, enc_hook=_path_as_bytes)
        with draft_of(place_for(file)) as draft:
            draft.write_bytes(_header(type(record), body) + b"\n" + body)
    except (OSError, UnicodeEncodeError) as error:
        _log.info("%s was not written: %s", file, error)
        with suppress(OSError):
            file.unlink()


def keep_product(draft: Path, file: Path) -> None:
    """Move something that a compiler made into the cache, with a checksum beside it."""
    checksum = zlib.crc32(draft.read_bytes())
    shutil.move(draft, place_for(file))
    write_record(_checksum_of(file), checksum)


def is_intact(file: Path) -> bool:
    with suppress(OSError):
        return zlib.crc32(file.read_bytes()) == read_record(_checksum_of(file), int)
    return False


def _checksum_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.checksum")


def _header(shape: type, body: bytes) -> bytes:
    return f"{__version__} {FORMAT} {shape.__name__} {zlib.crc32(body)}".encode()


def _path_as_bytes(value: Any) -> bytes:
    return os.fsencode(value)


def install_script(file: Path, text: str) -> None:
    with suppress(OSError):
        if file.read_bytes() == text.encode() and os.access(file, os.X_OK):
            return
    file.parent.mkdir(parents=True, exist_ok=True)
    with draft_of(place_for(file)) as draft:
        draft.write_text(text)
        draft.chmod(0o755)
