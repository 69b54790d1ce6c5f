"""What an intercepted call would do, read from the memory of the process that made it.

Invariant: imports only the standard library, and little of that, as `supervisor.py` loads it.
"""

import os
import stat
import struct

from valgrind_lsp.system.sandbox import calls
from valgrind_lsp.system.sandbox.calls import (
    BIND,
    CHANGE,
    CREAT,
    EXECUTE,
    LINK_TO,
    LOOK,
    LOOK_AT_LINK,
    MAKE,
    OPEN,
    OPEN_HOW,
    REMOVE,
    REPLACE,
)

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = -100, 0x100, 0x400
_UNIX_SOCKET = struct.pack("H", 1)
_ITS_OWN = {
    b"/proc/self/": b"",
    b"/proc/thread-self/": b"",
    b"/dev/fd/": b"fd/",
    **{b"/dev/std%b/" % name: b"fd/%d/" % n for n, name in enumerate((b"in", b"out", b"err"))},
}


class Change:
    """What one call would do to one path."""

    def __init__(self, effect: int, flags: int, named: bytes, *, follows: bool) -> None:
        folder, _, name = named.rstrip(b"/").rpartition(b"/")
        self.effect, self.flags = effect, flags
        self.entry = os.path.normpath(os.path.join(os.path.realpath(folder + b"/"), name))
        is_followed = (follows or named.endswith(b"/")) and os.path.islink(self.entry)
        self.path = os.path.realpath(self.entry) if is_followed else self.entry
        self.status = status_of(self.path)

    @property
    def only_reads(self) -> bool:
        if self.effect == OPEN:
            return bool(self.status) and not self.flags & calls.WRITING & ~os.O_CREAT
        return self.effect in (LOOK, LOOK_AT_LINK)

    @property
    def is_read(self) -> bool:
        return self.effect == OPEN and not self.flags & calls.WRITING

    @property
    def may_only_read(self) -> bool:
        """Fortran opens every file like this, and then for reading if that fails."""
        how = self.flags & (os.O_ACCMODE | os.O_TRUNC | os.O_APPEND)
        return self.effect == OPEN and how == os.O_RDWR and self.is_of(stat.S_IFREG)

    def is_of(self, *kinds: int) -> bool:
        return self.status is not None and stat.S_IFMT(self.status.st_mode) in kinds

    @property
    def is_harmless(self) -> bool:
        """It fails anyway, or changes nothing that is kept."""
        is_open = self.effect == OPEN
        if self.status is None:
            creates = self.flags & os.O_CREAT if is_open else self.effect in (MAKE, REPLACE)
            return not (creates and os.path.isdir(os.path.dirname(self.path)))
        if is_open:
            is_exclusive = self.flags & os.O_CREAT and self.flags & os.O_EXCL
            return bool(is_exclusive) or self.is_of(stat.S_IFDIR, stat.S_IFCHR)
        return self.effect == MAKE

    @property
    def changed(self) -> bytes:
        """The file itself, or the folder that gains or loses it."""
        is_of_content = self.status and self.effect not in (REMOVE, REPLACE)
        return self.path if is_of_content else os.path.dirname(self.path)


def name_read_by(process: int, arguments: list[int], operand: calls.Operand) -> bytes:
    """The name as it is given, if the call only reads or looks. That is quick to tell."""
    effect, _, path_at, flags_at = operand
    reads = effect == OPEN and flags_at is not None and not arguments[flags_at] & calls.WRITING
    if path_at is None or not (reads or effect in calls.QUERIES):
        return b""
    return read_memory(process, arguments[path_at], 4096).partition(b"\0")[0]


def read_memory(process: int, address: int, size: int) -> bytes:
    memory = os.open(b"/proc/%d/mem" % process, os.O_RDONLY)
    try:
        return os.pread(memory, size, address & (2**63 - 1))
    finally:
        os.close(memory)


def change_by(
    process: int,
    arguments: list[int],
    effect: int,
    folder_at: int | None,
    path_at: int | None,
    flags_at: int | None,
) -> Change | None:
    own = b"/proc/%d/" % process
    flags = 0 if flags_at is None else arguments[flags_at]
    address = 0 if path_at is None else arguments[path_at]
    name = (
        read_memory(process, address, min(flags, 110) if effect == BIND else 4096)
        if address
        else b""
    )
    if effect == BIND:
        effect, name = MAKE, name[2:] if name.startswith(_UNIX_SOCKET) else b""
    elif effect == OPEN_HOW:
        effect, (flags,) = OPEN, struct.unpack("Q", read_memory(process, flags, 8).ljust(8, b"\0"))
    elif effect == CREAT:
        effect, flags = OPEN, os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    name, flags = name.partition(b"\0")[0], flags & 0x7FFFFFFF
    folder = _AT_FDCWD if folder_at is None else (arguments[folder_at] + 2**31) % 2**32 - 2**31
    base = own + (b"cwd" if folder == _AT_FDCWD else b"fd/%d" % folder)
    if not name:  # The descriptor itself.
        takes_one = effect in (CHANGE, LINK_TO, EXECUTE)
        return Change(effect, 0, base, follows=True) if takes_one else None
    if effect == OPEN and flags & os.O_TMPFILE == os.O_TMPFILE:
        effect, name = MAKE, name + b"/(a file with no name)"
    for prefix, meaning in _ITS_OWN.items():
        if (name + b"/").startswith(prefix):
            name = (own + meaning + name[len(prefix) :]).rstrip(b"/")
    follows = {
        OPEN: not flags & (os.O_NOFOLLOW | os.O_EXCL),
        CHANGE: not flags & _AT_SYMLINK_NOFOLLOW,
        LOOK: not flags & _AT_SYMLINK_NOFOLLOW,
        EXECUTE: True,
        LINK_TO: bool(flags & _AT_SYMLINK_FOLLOW),
    }
    return Change(effect, flags, os.path.join(base, name), follows=follows.get(effect, False))


def status_of(path: bytes, folder: int | None = None) -> os.stat_result | None:
    try:
        return os.lstat(path, dir_fd=folder)
    except OSError:
        return None
