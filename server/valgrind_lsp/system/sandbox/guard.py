"""The guard, which sees each call that would change a file before the kernel performs it.

Under an overlay it only notes what the kernel is about to refuse, so that no program is blamed for
that. Elsewhere it decides, since Landlock covers neither modes and times nor a part of `/tmp`. It
stops accidents only: a hostile thread could change a path after the guard has read it.
With or without a sandbox, it can also note which files a command opens and executes, and which of
the ports that it wants are another program's.

Invariant: imports only the standard library, and little of that, as `supervisor.py` loads it.
"""

import errno
import fcntl
import os
import stat
import struct

from valgrind_lsp.system.sandbox import calls, ports
from valgrind_lsp.system.sandbox.calls import (
    CHANGE,
    CHANGE_LINK,
    EXECUTE,
    LINK_TO,
    OPEN,
    REMOVE,
    REPLACE,
)
from valgrind_lsp.system.sandbox.changes import (
    Change,
    change_by,
    name_read_by,
    read_memory,
    status_of,
)
from valgrind_lsp.system.sandbox.journal import Journal, append

# Files in the command's own folder, each a list of paths.
REFUSED = b"refused"
TRIED = b"tried"  # Refused too, but the program may only have meant to read.
HINDERED = b"hindered"  # It went otherwise than in a terminal, which matters if the command fails.
STARTED = b"started"  # Each after the id of its process.
OPENED = b"opened"  # Read or looked at, whether or not they exist. Not the system's.
TAKEN = b"taken"  # Ports and sockets, in words.

STAND_INS = b"stand-ins"  # In the folder that the commands of one sandbox share.
DRAFT = b".valgrind-lsp-draft"  # Ends the name of a copy that is being made.

MAX_NOTED = 10_000  # Of each kind.
MAX_COPIED_FOR_READING = 256 * 1024**2

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTIFICATION = struct.Struct("QI4xiI8x6Q")
_CONTINUE = 1
_NOBODY = 65534
_SYSTEM = (b"/usr/lib", b"/usr/share/", b"/lib/", b"/lib64/", b"/etc/", b"/sys/")


class Guard:
    """It lets every call go on. Each list of paths stands for all that lies below them."""

    judges: frozenset[int] = frozenset()  # The effects on which it decides.

    def __init__(self, notes: bytes, writable: list[bytes]) -> None:
        self._notes, self._writable = notes, _prefixes(writable)
        self._noted: dict[bytes, set[bytes]] = {}
        self._watched: frozenset[int] = frozenset()
        self._substitutes: dict[bytes, bytes] = {}
        self._bound: set[tuple[bytes, bytes]] = set()

    @property
    def effects(self) -> frozenset[int]:
        return self.judges | self._watched

    def watch(self, notes_opens: bool, notes_ports: bool, substitutes: dict[bytes, bytes]) -> None:
        """Note what is executed too. Whoever reads one of the `substitutes` gets the other file."""
        self._watched = frozenset([EXECUTE, calls.OLD_READ, *(calls.USES if notes_opens else ())])
        self._watched |= {calls.BIND} if notes_ports else set()
        self._substitutes = substitutes

    def answer(self, listener: int) -> None:
        """Deal with the call that is waiting."""
        try:
            received = _ioctl(listener, _RECEIVE, bytearray(_NOTIFICATION.size))
        except OSError:  # A signal has interrupted it.
            return
        key, process, number, architecture, *arguments = _NOTIFICATION.unpack(received)
        operands = calls.OPERANDS[architecture, number]
        try:
            value: int | None
            name = name_read_by(process, arguments, operands[0])
            if name in self._substitutes and operands[0][0] == OPEN:
                value = _hand_over(self._substitutes[name], os.O_RDONLY, listener, key)
            elif operands[0][0] == calls.BIND and self._is_taken(process, arguments):
                # With `SO_REUSEPORT`, a save would get some of the other program's connections.
                value = -errno.EADDRINUSE if self.judges else None
            elif name.startswith(_SYSTEM):  # Most calls are these.
                value = None
            else:
                changes = [change_by(process, arguments, *each) for each in operands]
                if changes[0]:
                    self._note_use(process, changes[0])
                real = [each for each in changes if each and self._judges(each)]
                value = self._decide(real, listener, key) if real else None
        except OSError as error:
            value = self._if_unseen(error) if calls.may_write(operands, arguments) else None
        reply = (0, 0, _CONTINUE) if value is None else (max(value, 0), min(value, 0), 0)
        try:
            _ioctl(listener, _SEND, bytearray(struct.pack("QqiI", key, *reply)))
        except OSError:  # The process has ended.
            pass

    def finish(self) -> None:
        """Once all the processes have ended."""

    def _decide(self, changes: list[Change], listener: int, key: int) -> int | None:
        """What the call returns, or None if the kernel is to perform it."""
        return None

    def _judges(self, change: Change) -> bool:
        is_seen = change.effect in self.judges and (calls.READ in self.judges or not change.is_read)
        return is_seen and not change.is_harmless

    def _is_taken(self, process: int, arguments: list[int]) -> bool:
        if calls.BIND not in self._watched:
            return False
        given = read_memory(process, arguments[1], min(arguments[2] & 0xFFFF, 110))
        address = ports.address_in(given, process, arguments[0] & 0x7FFFFFFF)
        if address is None or address[::2] in self._bound:  # Its own workers may share a port.
            return False
        if is_taken := ports.is_taken(address, process):
            self._note(TAKEN, os.fsencode(ports.in_words(address)))
        else:
            self._bound.add(address[::2])
        return is_taken

    def _note_use(self, process: int, change: Change) -> None:
        if change.effect == EXECUTE and change.status:
            self._note(STARTED, b"%d %b" % (process, change.path))
        # `O_PATH` reads nothing. We use it ourselves, to name the folders that may be written.
        unread = os.O_TRUNC | os.O_EXCL | os.O_WRONLY | os.O_PATH
        may_read = change.effect == OPEN and not change.flags & unread
        # A look at a folder is mostly one step along a path, and says nothing of its list.
        looks = change.effect in calls.QUERIES and not change.is_of(stat.S_IFDIR)
        if (may_read or looks) and calls.READ in self._watched:
            self._note(OPENED, change.entry)

    def _if_unseen(self, error: OSError) -> int | None:
        return None

    def _note_refusal(self, change: Change) -> None:
        self._note(TRIED if change.may_only_read else REFUSED, change.path)

    def _note(self, kind: bytes, path: bytes) -> None:
        noted = self._noted.setdefault(kind, set())
        # Python goes on quietly without its cache.
        if b"/__pycache__" not in path and path not in noted and len(noted) < MAX_NOTED:
            noted.add(path)
            append(self._notes + b"/" + kind, path + b"\0")


class Witness(Guard):
    """Create it outside the namespace, and let it answer from within."""

    judges = calls.CHANGES

    def __init__(self, notes: bytes, writable: list[bytes]) -> None:
        super().__init__(notes, writable)
        self._outside = os.open("/", os.O_PATH)

    def _decide(self, changes: list[Change], listener: int, key: int) -> int | None:
        if len({os.stat(os.path.dirname(each.path)).st_dev for each in changes}) > 1:
            self._note(HINDERED, changes[-1].path)  # We have put them on different mounts.
        for change in changes:
            if change.effect == OPEN and change.is_of(stat.S_IFIFO):
                return self._open_pipe(change)
            if not (change.only_reads or os.path.islink(change.changed)):
                self._watch(change, is_moved=changes[-1].effect == REPLACE)
        return None

    def _watch(self, change: Change, *, is_moved: bool) -> None:
        place, was = change.changed, status_of(b"." + change.path, self._outside)
        disk = os.statvfs(place)
        if disk.f_flag & os.ST_RDONLY:
            if os.access(b"." + place, os.W_OK, dir_fd=self._outside):
                self._note_refusal(change)
        elif _is_below(place, self._writable):
            return
        elif (
            # An overlay moves only the folders that it made, and nothing that we have mounted.
            (was and is_moved and stat.S_ISDIR(was.st_mode))
            or (was and change.status and place != change.path and _is_mounted(change.path))
            # It copies a file before that is written.
            or (was and change.effect == OPEN and was.st_size > disk.f_bavail * disk.f_frsize)
            or _has_lost_an_owner(place)
        ):
            self._note(HINDERED, change.path)

    def _open_pipe(self, change: Change) -> int | None:
        """Seen through an overlay, an older pipe is another one, and would wait for ever."""
        was, now = status_of(b"." + change.path, self._outside), change.status
        if not (was and now and was.st_ctime_ns == now.st_ctime_ns and was.st_dev != now.st_dev):
            return None
        self._note(HINDERED, change.path)
        return -errno.ENXIO


class Keeper(Guard):
    """Lets a command create files in the `open` folders, or in `temporary` ones but not `closed`.

    An older file in a `covered` folder gets a stand-in when it is written. A link in the `scratch`
    copy becomes a copy when it is written through.
    """

    def __init__(
        self,
        notes: bytes,
        writable: list[bytes],
        shared: bytes,
        *folders: list[bytes],
    ) -> None:
        super().__init__(notes, writable)
        prefixes = map(_prefixes, folders)
        self._open, self._temporary, self._closed, self._covered, self._scratch = prefixes
        self._journal, self._stand_ins = Journal(shared), shared + b"/" + STAND_INS
        self.judges = calls.CHANGES | calls.LOOKS if self._covered else calls.CHANGES

    def finish(self) -> None:
        self._journal.finish()

    def _decide(self, changes: list[Change], listener: int, key: int) -> int | None:
        if changes[0].only_reads:
            return self._read(changes[0], listener, key)
        for change in changes:
            if self._allows(change) or self._copies(change):
                continue
            if change.effect == OPEN and self._may_stand_in(change):
                return self._stand_in(change, listener, key)
            if change.effect == LINK_TO:  # Whoever links mostly knows how to copy instead.
                self._note(HINDERED, change.path)
                return -errno.EXDEV
            if os.access(change.changed, os.W_OK) or change.effect in (CHANGE, CHANGE_LINK):
                self._note_refusal(change)
            return -errno.EACCES
        if [each.effect for each in changes] == [REMOVE, REPLACE]:
            old, new = changes
            self._journal.moves(old.path, new.path)
            if new.flags:  # They may change places.
                self._journal.moves(new.path, old.path)
            return _move(old, new)
        return None

    def _if_unseen(self, error: OSError) -> int | None:
        """The kernel will fail a bad address or descriptor too."""
        if error.errno in (errno.EIO, errno.ENOENT, errno.ESRCH):
            return None
        self._note(HINDERED, os.fsencode(error.filename or "a file"))
        return -errno.EACCES

    def _read(self, change: Change, listener: int, key: int) -> int | None:
        if change.is_of(stat.S_IFREG) and os.path.exists(self._stand_ins + change.path):
            if change.effect == OPEN:
                return self._stand_in(change, listener, key)
            self._note(HINDERED, change.path)  # It learns the size and time of the real file.
        elif change.is_of(stat.S_IFLNK) and _is_below(change.path, self._scratch):
            original = os.readlink(change.path)
            if change.path.endswith(original) and not os.path.islink(original):
                self._note(HINDERED, original)  # It finds our link in the place of the file.
        return None

    def _allows(self, change: Change) -> bool:
        path, is_pipe = change.path, change.effect == OPEN and change.is_of(stat.S_IFIFO)
        if is_pipe or _is_below(path, self._writable):
            return True
        folder = os.path.dirname(path)
        is_temporary = _is_below(folder, self._temporary) and not _is_below(folder, self._closed)
        if not (is_temporary or _is_below(folder, self._open)):
            return False
        return self._journal.touches(path, exists=change.status is not None)

    def _copies(self, change: Change) -> bool:
        is_linked = change.entry != change.path and _is_below(change.entry, self._scratch)
        if is_copied := is_linked and _is_worth_copying(change):
            _copy(change, change.entry)
        return is_copied

    def _may_stand_in(self, change: Change) -> bool:
        is_covered = _is_below(change.path, self._covered) and os.access(change.path, os.W_OK)
        return is_covered and _is_worth_copying(change)

    def _stand_in(self, change: Change, listener: int, key: int) -> int:
        copy = self._stand_ins + change.path
        if not os.path.exists(copy):
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            _copy(change, copy)
        return _hand_over(copy, change.flags, listener, key)


def _hand_over(path: bytes, flags: int, listener: int, key: int) -> int:
    """Open it for the process that is waiting, and give the number that it has there."""
    descriptor = os.open(path, flags)
    try:
        request = struct.pack("QIIII", key, 0, descriptor, 0, flags & os.O_CLOEXEC)
        return int(fcntl.ioctl(listener, _ADD_DESCRIPTOR, bytearray(request)))
    finally:
        os.close(descriptor)


def _is_worth_copying(change: Change) -> bool:
    is_huge = change.status is not None and change.status.st_size > MAX_COPIED_FOR_READING
    return change.is_of(stat.S_IFREG) and not (is_huge and change.may_only_read)


def _is_mounted(path: bytes) -> bool:
    """Whether we have put the real one over the overlay."""

    def mount_of(name: bytes) -> bytes:
        descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW)
        with open(f"/proc/self/fdinfo/{descriptor}", "rb") as facts:
            line = next(each for each in facts if each.startswith(b"mnt_id"))
        os.close(descriptor)
        return line

    return mount_of(path) != mount_of(os.path.dirname(path))


def _move(old: Change, new: Change) -> int | None:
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


def _copy(change: Change, copy: bytes) -> None:
    import shutil

    draft = copy + b".%d" % os.getpid() + DRAFT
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
        if stat.S_ISDIR(status.st_mode) and status.st_dev != device:
            break
        if lost & {status.st_uid, status.st_gid}:
            return True
        path = os.path.dirname(path)
    return False


def _prefixes(paths: list[bytes]) -> tuple[bytes, ...]:
    return tuple(path.rstrip(b"/") + b"/" for path in paths)


def _is_below(path: bytes, prefixes: tuple[bytes, ...]) -> bool:
    return (path + b"/").startswith(prefixes)


def _ioctl(descriptor: int, request: int, data: bytearray) -> bytearray:
    while True:
        try:
            fcntl.ioctl(descriptor, request, data)
            return data
        except InterruptedError:
            pass
