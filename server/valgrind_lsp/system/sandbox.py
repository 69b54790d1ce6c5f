"""The system calls that stop a process, and all that it starts, from writing the user's files.

Landlock allows writes below the listed paths only. It cannot exclude a part of an allowed folder,
so `/tmp` is first covered with a private layer, where the kernel permits that.

Run as a script, this exits with 0 if private temporary folders can be made here.

Invariant: imports only the standard library, and little of that, as `supervisor.py` loads it.
"""

# ruff: noqa: PTH102, PTH110, PTH123 (pathlib is slow to import)
import ctypes
import os
import stat
import sys

TEMPORARY_FOLDER_MEGABYTES = 128

_libc = ctypes.CDLL(None, use_errno=True)

# These numbers are the same on every architecture that Valgrind supports.
_MOUNT_SETATTR, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 442, 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = _MOUNT_ATTR_RDONLY = 1
_PR_SET_NO_NEW_PRIVS = 38
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC = 0x1000, 0x4000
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
        return _syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def allow_writes_only_below(paths: list[bytes]) -> None:
    version = landlock_version()
    rights = _WRITE_FILE | _REMOVE_AND_MAKE
    if version >= 2:
        rights |= _MOVE_BETWEEN_FOLDERS
    if version >= 3:
        rights |= _TRUNCATE
    ruleset = _syscall(_CREATE_RULESET, ctypes.byref(ctypes.c_uint64(rights)), 8, 0)
    for _, descriptor in _opened(paths):
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        allowed = rights if is_folder else rights & (_WRITE_FILE | _TRUNCATE)
        rule = _PathBeneath(allowed, descriptor)
        _syscall(_ADD_RULE, ruleset, _PATH_BENEATH, ctypes.byref(rule), 0)
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _syscall(_RESTRICT_SELF, ruleset, 0)


def make_private(
    folders: list[bytes], layers: bytes, read_only: list[bytes], writable: list[bytes]
) -> None:
    """Cover each folder with a layer in memory, which takes its changes and ends with the process.

    `layers` is an empty folder to mount them on. Paths in `read_only` and `writable` lie within
    `folders`, and stay the real ones.
    """
    user, group = os.geteuid(), os.getegid()
    _checked(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)

    real = _opened(sorted([*read_only, *writable], key=len))  # Outer folders are mounted first.
    _mount(b"tmpfs", layers, b"tmpfs", 0, b"size=%dm" % TEMPORARY_FOLDER_MEGABYTES)
    os.chdir(layers)  # Relative names need no quoting in an overlay's options.
    for index, folder in enumerate(folders):
        upper, work = b"upper%d" % index, b"work%d" % index
        os.mkdir(upper)
        os.mkdir(work)
        options = b"userxattr,lowerdir=%b,upperdir=%b,workdir=%b" % (folder, upper, work)
        _mount(b"overlay", folder, b"overlay", 0, options)
    for path, descriptor in real:
        _mount(b"/proc/self/fd/%d" % descriptor, path, None, _MS_BIND | _MS_REC, None)
        if path not in writable:
            change = (ctypes.c_uint64 * 4)(_MOUNT_ATTR_RDONLY)
            _syscall(_MOUNT_SETATTR, _AT_FDCWD, path, _AT_RECURSIVE, change, ctypes.sizeof(change))


def _opened(paths: list[bytes]) -> list[tuple[bytes, int]]:
    """Those that exist, each with a descriptor that `exec` closes."""
    return [(path, os.open(path, os.O_PATH)) for path in paths if os.path.exists(path)]


def _mount(source: bytes, at: bytes, kind: bytes | None, flags: int, data: bytes | None) -> None:
    _checked(_libc.mount(source, at, kind, ctypes.c_ulong(flags), data))


def _syscall(*arguments: object) -> int:
    # A variadic function would read the upper half of each register from a plain `int`.
    widened = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return _checked(_libc.syscall(*widened))


def _checked(returned: int) -> int:
    if returned < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return returned


if __name__ == "__main__":
    _layers, *_folders = map(os.fsencode, sys.argv[1:])
    make_private(_folders, _layers, [], [])
