"""Launchers that take away what an older kernel or a container lacks, or that change the user."""

import os
import sys
from pathlib import Path

import pytest

from support.project import REPOSITORY

USER = 4242

# Makes one system call fail for the command that follows.
_WITHOUT = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, long = ctypes.CDLL(None).prctl, ctypes.c_long
assert prctl(38, long(1), long(0), long(0), long(0)) == 0
assert prctl(22, long(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execvp(sys.argv[2], sys.argv[2:])
"""
# Under any ruleset that does not mention them, moves between folders fail, as in Landlock 1.
_LANDLOCK_1 = """
import ctypes, os, sys
libc, long = ctypes.CDLL(None), ctypes.c_long
rules = libc.syscall(long(444), ctypes.byref(long(1 << 11)), long(8), long(0))
assert libc.prctl(38, long(1), long(0), long(0), long(0)) == 0
assert libc.syscall(long(446), long(rules), long(0)) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""
# Python may lie in root's home, which only this process then sees as open.
_AS_USER = f"""
import ctypes, os, pathlib, sys
libc, long = ctypes.CDLL(None), ctypes.c_long
assert libc.unshare(0x20000) == 0 and libc.mount(None, b"/", None, long(0x44000), None) == 0
for needed in map(pathlib.Path, sys.argv[1:3]):
    for closed in (each for each in reversed(needed.parents) if not each.stat().st_mode & 1):
        inner = [(path, os.open(path, os.O_PATH)) for path in closed.iterdir() if path.is_dir()]
        assert libc.mount(b"none", bytes(closed), b"tmpfs", long(0), b"mode=755") == 0
        for path, descriptor in inner:
            path.mkdir()
            libc.mount(b"/proc/self/fd/%d" % descriptor, bytes(path), None, long(0x5000), None)
os.setgroups([]), os.setgid({USER}), os.setuid({USER})
os.execvp(sys.argv[3], sys.argv[3:])
"""
_NUMBERS = {
    "unshare": (272, 97),
    "seccomp": (317, 277),
    "landlock": (444, 444),
    "ptrace": (101, 117),
}


def _script(text, *words):
    return [sys.executable, "-I", "-S", "-c", text, *map(str, words)]


def without(*calls):
    column = os.uname().machine != "x86_64"
    return [word for call in calls for word in _script(_WITHOUT, _NUMBERS[call][column])]


# Each still keeps the whole promise.
KERNELS = {
    "all": [],
    "no-namespaces": without("unshare"),
    "landlock-1": _script(_LANDLOCK_1),
    "no-guard": without("seccomp"),
    "only-a-guard": without("unshare", "landlock"),
}


def as_another_user(*own):
    """The folders in `own` become that user's. Whoever is not root is such a user already."""
    if os.geteuid():
        return []
    for path in (path for folder in own for path in (folder, *folder.rglob("*"))):
        os.lchown(path, USER, USER)
    return _script(_AS_USER, Path(sys.base_prefix, "bin"), REPOSITORY / "server")


def needs_root():
    if os.geteuid():
        pytest.skip("only root can set this up")
