"""The guard, which sees each call that would change a file before the kernel performs it.

Under an overlay it only notes what the kernel is about to refuse, so that no program is blamed for
that. Elsewhere it decides, since Landlock covers neither modes and times nor a part of `/tmp`. It
stops accidents only: a hostile thread could change a path after the guard has read it.

Invariant: imports only the standard library, and little of that, as `supervisor.py` loads it.
"""

import errno
import fcntl
import marshal
import os
import stat
import struct

from valgrind_lsp.system.sandbox import calls
from valgrind_lsp.system.sandbox.calls import (
    BIND,
    CHANGE,
    CHANGE_LINK,
    CREAT,
    LINK_TO,
    MAKE,
    OPEN,
    OPEN_HOW,
    REMOVE,
    REPLACE,
)

# In the command's own folder. A write that was refused; and one that went otherwise than in a
# terminal, which matters only if the command then fails.
REFUSED, HINDERED = b"refused", b"hindered"
# In the folder that its sandbox keeps: the paths that commands created, and how they left them.
CREATED, STAMPS, STAND_INS = b"created", b"stamps", b"stand-ins"

MAX_NOTED = 1000

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTIFICATION = struct.Struct("QI4xiI8x6Q")
_CONTINUE = 1
_NOBODY = 65534
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = -100, 0x100, 0x400
_UNIX_SOCKET = struct.pack("H", 1)
_ITS_OWN = {
    b"/proc/self/": b"",
    b"/proc/thread-self/": b"",
    b"/dev/fd/": b"fd/",
    **{b"/dev/std%b/" % name: b"fd/%d/" % n for n, name in enumerate((b"in", b"out", b"err"))},
}


class _Change:
    """What one call would do to one path."""

    def __init__(self, effect: int, flags: int, named: bytes, *, follows: bool) -> None:
        folder, _, name = named.rstrip(b"/").rpartition(b"/")
        self.effect, self.flags = effect, flags
        self.entry = os.path.normpath(os.path.join(os.path.realpath(folder + b"/"), name))
        is_followed = (follows or named.endswith(b"/")) and os.path.islink(self.entry)
        self.path = os.path.realpath(self.entry) if is_followed else self.entry
        self.status = _status(self.path)

    @property
    def is_harmless(self) -> bool:
        """It fails anyway, or changes nothing that has a name."""
        is_open = self.effect == OPEN
        if self.status is None:
            creates = self.flags & os.O_CREAT if is_open else self.effect in (MAKE, REPLACE)
            return not (creates and os.path.isdir(os.path.dirname(self.path)))
        if is_open:
            is_exclusive = self.flags & os.O_CREAT and self.flags & os.O_EXCL
            writes = self.flags & calls.WRITING & ~os.O_CREAT
            mode = self.status.st_mode
            return bool(is_exclusive) or not writes or stat.S_ISDIR(mode) or stat.S_ISCHR(mode)
        return self.effect == MAKE

    @property
    def changed(self) -> bytes:
        """The file itself, or the folder that gains or loses it."""
        is_of_content = self.status and self.effect not in (REMOVE, REPLACE)
        return self.path if is_of_content else os.path.dirname(self.path)


class Guard:
    """Each list of paths stands for all that lies below them."""

    def __init__(self, notes: bytes, writable: list[bytes]) -> None:
        self._notes, self._writable = notes, _prefixes(writable)
        self._noted: set[tuple[bytes, bytes]] = set()

    def answer(self, listener: int) -> None:
        """Deal with the call that is waiting."""
        try:
            received = _ioctl(listener, _RECEIVE, bytearray(_NOTIFICATION.size))
        except OSError:  # A signal has interrupted it.
            return
        key, process, number, architecture, *arguments = _NOTIFICATION.unpack(received)
        value: int | None
        try:
            operands = calls.OPERANDS[architecture, number]
            changes = [_change(process, arguments, *each) for each in operands]
            real = [each for each in changes if each and not each.is_harmless]
            value = self._decide(real, listener, key) if real else None
        except OSError as error:
            value = self._if_unseen(error)
        reply = (0, 0, _CONTINUE) if value is None else (max(value, 0), min(value, 0), 0)
        try:
            _ioctl(listener, _SEND, bytearray(struct.pack("QqiI", key, *reply)))
        except OSError:  # The process has ended.
            pass

    def finish(self) -> None:
        """Once all the processes have ended."""

    def _decide(self, changes: list[_Change], listener: int, key: int) -> int | None:
        """What the call returns, or None if the kernel is to perform it."""
        raise NotImplementedError

    def _if_unseen(self, error: OSError) -> int | None:
        return None

    def _note(self, kind: bytes, path: bytes) -> None:
        # Python goes on quietly without its cache.
        is_of_interest = b"/__pycache__" not in path and (kind, path) not in self._noted
        if is_of_interest and len(self._noted) < MAX_NOTED:
            self._noted.add((kind, path))
            _append(self._notes + b"/" + kind, path + b"\0")


class Witness(Guard):
    """Create it outside the namespace, and let it answer from within."""

    def __init__(self, notes: bytes, writable: list[bytes]) -> None:
        super().__init__(notes, writable)
        self._outside = os.open("/", os.O_PATH)

    def _decide(self, changes: list[_Change], listener: int, key: int) -> None:
        is_rename = changes[-1].effect == REPLACE
        for change in changes:
            place, outside = change.changed, b"." + change.path
            if _is_below(change.path, self._writable) or os.path.islink(place):
                continue
            disk = os.statvfs(place)
            if disk.f_flag & os.ST_RDONLY:
                if os.access(b"." + place, os.W_OK, dir_fd=self._outside):
                    self._note(REFUSED, change.path)
            elif (was := _status(outside, self._outside)) and is_rename and _is_folder(was):
                self._note(HINDERED, change.path)  # An overlay moves only the folders that it made.
            elif was and change.effect == OPEN and was.st_size > disk.f_bavail * disk.f_frsize:
                self._note(HINDERED, change.path)  # It has to copy the file first.
            elif _has_lost_an_owner(place):
                self._note(HINDERED, change.path)


class Keeper(Guard):
    """Lets a command create files in the `open` folders, and in shared ones below `temporary`.

    A write to an older file in one of the `covered` folders goes to a stand-in. A link in the
    `scratch` copy becomes a copy when it is written through.
    """

    def __init__(
        self,
        notes: bytes,
        writable: list[bytes],
        kept: bytes,
        temporary: list[bytes],
        open_folders: list[bytes],
        covered: list[bytes],
        scratch: list[bytes],
    ) -> None:
        super().__init__(notes, writable)
        self._kept, self._temporary = kept, _prefixes(temporary)
        self._open, self._covered, self._scratch = map(_prefixes, (open_folders, covered, scratch))
        self._touched: set[bytes] = set()
        self._created, self._read_bytes = set[bytes](), 0

    def finish(self) -> None:
        """The sandbox removes only what is still as a command left it."""
        paths = set(self._touched)
        for folder, subfolders, names in (each for top in self._touched for each in os.walk(top)):
            paths.update(folder + b"/" + name for name in (*subfolders, *names))
        if stamps := {path: stamp_of(path) for path in paths}:
            _append(self._kept + b"/" + STAMPS, marshal.dumps(stamps))

    def _decide(self, changes: list[_Change], listener: int, key: int) -> int | None:
        for change in changes:
            if self._allows(change) or self._copies(change):
                continue
            if change.effect == OPEN and self._may_stand_in(change):
                self._note(HINDERED, change.path)
                return self._stand_in(change, listener, key)
            if os.access(change.changed, os.W_OK) or change.effect in (CHANGE, CHANGE_LINK):
                self._note(HINDERED if change.effect == LINK_TO else REFUSED, change.path)
            return -errno.EXDEV if change.effect == LINK_TO else -errno.EACCES
        if [each.effect for each in changes] == [REMOVE, REPLACE]:
            return _move(*changes)
        return None

    def _if_unseen(self, error: OSError) -> int | None:
        """The kernel will fail a bad address or descriptor too."""
        if error.errno in (errno.EIO, errno.ENOENT, errno.ESRCH):
            return None
        self._note(HINDERED, os.fsencode(error.filename or "a file"))
        return -errno.EACCES

    def _allows(self, change: _Change) -> bool:
        path, folder = change.path, os.path.dirname(change.path)
        if _is_below(path, self._writable):
            return True
        is_open = _is_below(folder, self._open)
        if not (is_open or _is_below(folder, self._temporary)):
            return False
        if not self._was_created(path):
            if change.status or not (is_open or os.stat(folder).st_mode & stat.S_ISVTX):
                return False
            _append(self._kept + b"/" + CREATED, path + b"\0")
        self._touched.add(path)
        return True

    def _was_created(self, path: bytes) -> bool:
        """By any command of this sandbox, as one test may leave a file for the next."""
        with open(self._kept + b"/" + CREATED, "a+b") as file:
            file.seek(self._read_bytes)
            news = file.read()
        self._read_bytes += len(news)
        self._created.update(news.split(b"\0"))
        while path and path not in self._created:
            path = path.rpartition(b"/")[0]
        return bool(path)

    def _copies(self, change: _Change) -> bool:
        is_linked = change.entry != change.path and _is_below(change.entry, self._scratch)
        if not (is_linked and change.status and stat.S_ISREG(change.status.st_mode)):
            return False
        _copy(change, change.entry)
        return True

    def _may_stand_in(self, change: _Change) -> bool:
        is_file = change.status is not None and stat.S_ISREG(change.status.st_mode)
        return is_file and _is_below(change.path, self._covered) and os.access(change.path, os.W_OK)

    def _stand_in(self, change: _Change, listener: int, key: int) -> int:
        copy = self._kept + b"/" + STAND_INS + change.path
        if not os.path.exists(copy):
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            _copy(change, copy)
        with open(os.open(copy, change.flags), "rb", buffering=0) as file:
            request = struct.pack("QIIII", key, 0, file.fileno(), 0, change.flags & os.O_CLOEXEC)
            return int(fcntl.ioctl(listener, _ADD_DESCRIPTOR, bytearray(request)))


def stamp_of(path: bytes) -> tuple[int, int] | None:
    return (status.st_mtime_ns, status.st_size) if (status := _status(path)) else None


def _change(
    process: int,
    arguments: list[int],
    effect: int,
    folder_at: int | None,
    path_at: int | None,
    flags_at: int | None,
) -> _Change | None:
    own = b"/proc/%d/" % process

    def read(address: int, size: int) -> bytes:
        with open(own + b"mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address & (2**63 - 1))

    flags = 0 if flags_at is None else arguments[flags_at]
    address = 0 if path_at is None else arguments[path_at]
    name = read(address, min(flags, 110) if effect == BIND else 4096) if address else b""
    if effect == BIND:
        effect, name = MAKE, name[2:] if name.startswith(_UNIX_SOCKET) else b""
    elif effect == OPEN_HOW:
        effect, (flags,) = OPEN, struct.unpack("Q", read(flags, 8).ljust(8, b"\0"))
    elif effect == CREAT:
        effect, flags = OPEN, os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    name, flags = name.partition(b"\0")[0], flags & 0x7FFFFFFF
    folder = _AT_FDCWD if folder_at is None else (arguments[folder_at] + 2**31) % 2**32 - 2**31
    base = own + (b"cwd" if folder == _AT_FDCWD else b"fd/%d" % folder)
    if not name:  # The descriptor itself.
        return _Change(effect, 0, base, follows=True) if effect in (CHANGE, LINK_TO) else None
    for prefix, meaning in _ITS_OWN.items():
        if (name + b"/").startswith(prefix):
            name = (own + meaning + name[len(prefix) :]).rstrip(b"/")
    follows = {
        OPEN: not flags & (os.O_NOFOLLOW | os.O_EXCL),
        CHANGE: not flags & _AT_SYMLINK_NOFOLLOW,
        LINK_TO: bool(flags & _AT_SYMLINK_FOLLOW),
    }
    return _Change(effect, flags, os.path.join(base, name), follows=follows.get(effect, False))


def _move(old: _Change, new: _Change) -> int | None:
    """Landlock's first version refuses every move between folders, on which rustc depends."""
    if os.path.dirname(old.path) == new.changed or (new.flags and new.status):
        return None
    try:
        os.rename(old.path, new.path)
    except OSError as error:
        is_one_disk = old.status and old.status.st_dev == os.stat(new.changed).st_dev
        if error.errno != errno.EXDEV or not is_one_disk or os.path.isdir(new.path):
            return None
        import shutil  # We are under such a rule ourselves.

        if new.status:
            os.unlink(new.path)
        shutil.move(os.fsdecode(old.path), os.fsdecode(new.path))
    return 0


def _copy(change: _Change, copy: bytes) -> None:
    import shutil

    draft = copy + b".%d" % os.getpid()
    if change.effect == OPEN and change.flags & os.O_TRUNC:
        open(draft, "wb").close()
    else:
        shutil.copyfile(change.path, draft)
    shutil.copystat(change.path, draft)
    os.replace(draft, copy)


def _has_lost_an_owner(path: bytes) -> bool:
    """An overlay cannot copy what belongs to a user or a group that its namespace lacks."""
    lost, device = {_NOBODY} - {os.geteuid(), os.getegid()}, os.stat(path).st_dev
    if not os.path.isdir(path):  # In an overlay, only the folders share a device.
        device = os.stat(os.path.dirname(path)).st_dev
    while path != b"/" and (status := os.stat(path)):
        if _is_folder(status) and status.st_dev != device:
            break
        if lost & {status.st_uid, status.st_gid}:
            return True
        path = os.path.dirname(path)
    return False


def _status(path: bytes, folder: int | None = None) -> os.stat_result | None:
    try:
        return os.lstat(path, dir_fd=folder)
    except OSError:
        return None


def _is_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode)


def _prefixes(paths: list[bytes]) -> tuple[bytes, ...]:
    return tuple(path.rstrip(b"/") + b"/" for path in paths)


def _is_below(path: bytes, prefixes: tuple[bytes, ...]) -> bool:
    return (path + b"/").startswith(prefixes)


def _append(file: bytes, data: bytes) -> None:
    with open(file, "ab", buffering=0) as stream:
        stream.write(data)


def _ioctl(descriptor: int, request: int, data: bytearray) -> bytearray:
    while True:
        try:
            fcntl.ioctl(descriptor, request, data)
            return data
        except InterruptedError:
            pass
