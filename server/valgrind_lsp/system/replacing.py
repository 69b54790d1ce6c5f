"""Write a file of the user's so that a failure leaves the earlier one whole."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from valgrind_lsp.workspace.files import real_path

_MAX_LINKS = 40  # As in the kernel.


def write_whole(path: Path, data: bytes) -> None:
    """Links lead where they did, and the file keeps its mode and owner."""
    if _is_stream(path):
        with path.open("ab") as stream:
            stream.write(data)
        return
    real = real_path(path)
    if real.is_symlink():
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    if real.exists() and not os.access(real, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    try:
        with draft_of(real) as draft:
            draft.write_bytes(data)
    except OSError as error:
        # The folder may be closed to us, or the file may be mounted into a container.
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EBUSY) or not real.is_file():
            raise
        _write_in_place(real, data)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A new file to fill, which then takes the name. A link of that name is not followed."""
    draft = path.with_name(f".valgrind-lsp-{os.urandom(8).hex()}")
    draft.touch(exist_ok=False)
    try:
        if path.is_file():
            earlier = path.stat()
            with suppress(OSError):
                os.chown(draft, earlier.st_uid, earlier.st_gid)
            with suppress(OSError):  # Some file systems have no modes.
                shutil.copymode(path, draft)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_in_place(path: Path, data: bytes) -> None:
    with path.open("r+b") as stream:
        os.posix_fallocate(stream.fileno(), 0, len(data))  # A full disk shows before any harm.
        stream.write(data)
        stream.truncate()


def _is_stream(path: Path) -> bool:
    """A pipe or a device, or an open file such as `/dev/stdout`, which is a link through /proc."""
    if path.exists() and not path.is_file():
        return True
    for _ in range(_MAX_LINKS):
        if not path.is_symlink():
            break
        if real_path(path.parent).is_relative_to("/proc"):
            return True
        path = path.parent / path.readlink()
    return False
