"""Landlock and mounts: two ways for the kernel to keep a process tree from the user's files.

Invariant: imports only the standard library, and little of that, as `supervisor.py` loads it.
"""

import _socket
import ctypes
import fcntl
import os
import stat
import struct

_libc = ctypes.CDLL(None, use_errno=True)

# These numbers are the same on every architecture that Valgrind supports.
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = _MOUNT_ATTR_RDONLY = _OPEN_TREE_CLONE = 1
_MOVE_MOUNT_F_EMPTY_PATH = 4
_PR_SET_NO_NEW_PRIVS = 38
_CLONE_NEWNS, _CLONE_NEWUSER, _CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
_SET_INTERFACE_FLAGS, _IFF_UP = 0x8914, 1
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_AT_FDCWD, _AT_RECURSIVE = -100, 0x8000

_WRITE_FILE = 1 << 1
_REMOVE_AND_MAKE = 0b1_1111_1111 << 4  # Folders, files, links, sockets, pipes and devices.
_MOVE_BETWEEN_FOLDERS = 1 << 13  # Since Landlock 2.
_TRUNCATE = 1 << 14  # Since Landlock 3.


class _PathBeneath(ctypes.Structure):
    _layout_, _pack_ = "ms", 1
    _fields_ = (("allowed_access", ctypes.c_uint64), ("parent_fd", ctypes.c_int32))


def landlock_version() -> int:
    """0 where the kernel lacks Landlock, or a container forbids it."""
    try:
        return syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def allow_writes_only_below(paths: list[bytes]) -> None:
    version = landlock_version()
    rights = _WRITE_FILE | _REMOVE_AND_MAKE
    if version >= 2:
        rights |= _MOVE_BETWEEN_FOLDERS
    if version >= 3:
        rights |= _TRUNCATE
    ruleset = syscall(_CREATE_RULESET, ctypes.byref(ctypes.c_uint64(rights)), 8, 0)
    for path in filter(os.path.exists, paths):
        descriptor = os.open(path, os.O_PATH)
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        allowed = rights if is_folder else rights & (_WRITE_FILE | _TRUNCATE)
        rule = _PathBeneath(allowed, descriptor)
        syscall(_ADD_RULE, ruleset, _PATH_BENEATH, ctypes.byref(rule), 0)
        os.close(descriptor)
    give_up_new_privileges()
    syscall(_RESTRICT_SELF, ruleset, 0)


def give_up_new_privileges() -> None:
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))


def join(namespaces: list[int]) -> None:
    for descriptor in namespaces:
        _checked(_libc.setns(descriptor, 0))


def isolate(
    layers: bytes,
    covered: list[bytes],
    piecemeal: list[bytes],
    writable: list[bytes],
    read_only: list[bytes],
    has_own_network: bool,
) -> list[int]:
    """Make everything read-only, in a new namespace. Opens its root, `layers` and its namespaces.

    The changes to `covered[n]` go to the folder `n` there, which is in memory. An overlay cannot
    hold other mounts, so the `piecemeal` ones among them only take new entries. Paths in `writable`
    and `read_only` stay the real ones, even within a covered folder.
    """
    names = [*_unshare(), *(_unshare_network() if has_own_network else ())]
    spaces = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in names]
    _mount(None, b"/", None, _MS_REC | _MS_SLAVE, None)
    real = _clones(writable)
    change = (ctypes.c_uint64 * 4)(_MOUNT_ATTR_RDONLY)
    syscall(_MOUNT_SETATTR, _AT_FDCWD, b"/", _AT_RECURSIVE, change, ctypes.sizeof(change))
    entries = [folder + b"/" + name for folder in piecemeal for name in os.listdir(folder)]
    real = _clones([*read_only, *(each for each in entries if each not in covered)]) | real
    lower = {folder: os.open(folder, os.O_PATH) for folder in covered}
    folders = set(filter(os.path.isdir, entries))
    _mount(b"tmpfs", layers, b"tmpfs", 0, b"size=25%")
    os.chdir(layers)  # Relative names and descriptors need no quoting in an overlay's options.
    for path in sorted({*real, *covered}, key=len):  # Outer folders are mounted first.
        if path in entries and not os.path.exists(path):
            (os.mkdir if path in folders else os.mknod)(path)
        if path in real:
            syscall(_MOVE_MOUNT, real[path], b"", _AT_FDCWD, path, _MOVE_MOUNT_F_EMPTY_PATH)
            continue
        upper = b"%d" % covered.index(path)
        os.mkdir(upper)
        os.chmod(upper, stat.S_IMODE(os.fstat(lower[path]).st_mode))
        if path in piecemeal:
            _mount(upper, path, None, _MS_BIND, None)
        else:
            os.mkdir(work := b"work" + upper)
            options = b"userxattr,lowerdir=/proc/self/fd/%d,upperdir=%b,workdir=%b"
            _mount(b"overlay", path, b"overlay", 0, options % (lower[path], upper, work))
    return [os.open("/", os.O_PATH), os.open(".", os.O_PATH), *spaces]


def _unshare() -> list[str]:
    """Root needs no user namespace, in which every other user's files would lose their owner."""
    if _libc.unshare(_CLONE_NEWNS) == 0:
        return ["mnt"]
    user, group = os.geteuid(), os.getegid()
    _checked(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    return ["user", "mnt"]


def _unshare_network() -> list[str]:
    """It has only the loopback interface, on which every port is free."""
    _checked(_libc.unshare(_CLONE_NEWNET))
    fcntl.ioctl(_socket.socket(), _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    return ["net"]


def _clones(paths: list[bytes]) -> dict[bytes, int]:
    flags = _OPEN_TREE_CLONE | _AT_RECURSIVE
    existing = filter(os.path.exists, paths)
    return {path: syscall(_OPEN_TREE, _AT_FDCWD, path, flags) for path in existing}


def _mount(
    source: bytes | None, at: bytes, kind: bytes | None, flags: int, data: bytes | None
) -> None:
    _checked(_libc.mount(source, at, kind, ctypes.c_ulong(flags), data))


def syscall(*arguments: object) -> int:
    # A variadic function would read the upper half of each register from a plain `int`.
    widened = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return _checked(_libc.syscall(*widened))


def _checked(returned: int) -> int:
    if returned < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return returned
