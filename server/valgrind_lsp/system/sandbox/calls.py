"""The system calls that name a file, and a seccomp filter that hands them to us.

Invariant: imports only the standard library, and little of that, as `supervisor.py` loads it.
"""

import ctypes
import os
import struct

from valgrind_lsp.system.sandbox import kernel

# What a call does to a path.
OPEN, OPEN_HOW, CREAT, CHANGE, CHANGE_LINK, MAKE, BIND, REMOVE, REPLACE, LINK_TO = range(10)
LOOK, LOOK_AT_LINK, EXECUTE = 10, 11, 12
# These have a filter hand over an `OPEN` that only reads, too: any, or that of the old `open`.
# On x86, Valgrind uses that for its own files, and the C library never does.
READ, OLD_READ = 13, 14
ASK = 15  # Whether it exists.

CHANGES = frozenset(range(10))
LOOKS = frozenset([READ, LOOK, LOOK_AT_LINK])
QUERIES = frozenset([LOOK, LOOK_AT_LINK, ASK])
USES = QUERIES | {READ, OPEN, OPEN_HOW}

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

# The effect, and which arguments are the folder's descriptor, the path and the flags.
Operand = tuple[int, int | None, int | None, int | None]

# Each call's number on x86-64, on i386 and in the generic table, and its operands.
CALLS: dict[str, tuple[tuple[int | None, ...], list[Operand]]] = {
    "open": ((2, 5, None), [(OPEN, None, 0, 1)]),
    "openat": ((257, 295, 56), [(OPEN, 0, 1, 2)]),
    "openat2": ((437, 437, 437), [(OPEN_HOW, 0, 1, 2)]),
    "creat": ((85, 8, None), [(CREAT, None, 0, None)]),
    "execve": ((59, 11, 221), [(EXECUTE, None, 0, None)]),
    "execveat": ((322, 358, 281), [(EXECUTE, 0, 1, None)]),
    "stat": ((4, 106, None), [(LOOK, None, 0, None)]),
    "lstat": ((6, 107, None), [(LOOK_AT_LINK, None, 0, None)]),
    "newfstatat": ((262, None, 79), [(LOOK, 0, 1, 3)]),
    "statx": ((332, 383, 291), [(LOOK, 0, 1, 2)]),
    "access": ((21, 33, None), [(ASK, None, 0, None)]),
    "faccessat": ((269, 307, 48), [(ASK, 0, 1, None)]),
    "faccessat2": ((439, 439, 439), [(ASK, 0, 1, None)]),
    "mkdir": ((83, 39, None), [(MAKE, None, 0, None)]),
    "mkdirat": ((258, 296, 34), [(MAKE, 0, 1, None)]),
    "mknod": ((133, 14, None), [(MAKE, None, 0, None)]),
    "mknodat": ((259, 297, 33), [(MAKE, 0, 1, None)]),
    "symlink": ((88, 83, None), [(MAKE, None, 1, None)]),
    "symlinkat": ((266, 304, 36), [(MAKE, 1, 2, None)]),
    "bind": ((49, 361, 200), [(BIND, None, 1, 2)]),
    "link": ((86, 9, None), [(LINK_TO, None, 0, None), (MAKE, None, 1, None)]),
    "linkat": ((265, 303, 37), [(LINK_TO, 0, 1, 4), (MAKE, 2, 3, None)]),
    "unlink": ((87, 10, None), [(REMOVE, None, 0, None)]),
    "unlinkat": ((263, 301, 35), [(REMOVE, 0, 1, None)]),
    "rmdir": ((84, 40, None), [(REMOVE, None, 0, None)]),
    "rename": ((82, 38, None), [(REMOVE, None, 0, None), (REPLACE, None, 1, None)]),
    "renameat": ((264, 302, 38), [(REMOVE, 0, 1, None), (REPLACE, 2, 3, None)]),
    "renameat2": ((316, 353, 276), [(REMOVE, 0, 1, None), (REPLACE, 2, 3, 4)]),
    "truncate": ((76, 92, 45), [(CHANGE, None, 0, None)]),
    "truncate64": ((None, 193, None), [(CHANGE, None, 0, None)]),
    "chmod": ((90, 15, None), [(CHANGE, None, 0, None)]),
    "fchmod": ((91, 94, 52), [(CHANGE, 0, None, None)]),
    "fchmodat": ((268, 306, 53), [(CHANGE, 0, 1, None)]),
    "fchmodat2": ((452, 452, 452), [(CHANGE, 0, 1, 3)]),
    "chown": ((92, 182, None), [(CHANGE, None, 0, None)]),
    "chown32": ((None, 212, None), [(CHANGE, None, 0, None)]),
    "lchown": ((94, 16, None), [(CHANGE_LINK, None, 0, None)]),
    "lchown32": ((None, 198, None), [(CHANGE_LINK, None, 0, None)]),
    "fchown": ((93, 95, 55), [(CHANGE, 0, None, None)]),
    "fchown32": ((None, 207, None), [(CHANGE, 0, None, None)]),
    "fchownat": ((260, 298, 54), [(CHANGE, 0, 1, 4)]),
    "utime": ((132, 30, None), [(CHANGE, None, 0, None)]),
    "utimes": ((235, 271, None), [(CHANGE, None, 0, None)]),
    "futimesat": ((261, 299, None), [(CHANGE, 0, 1, None)]),
    "utimensat": ((280, 320, 88), [(CHANGE, 0, 1, 3)]),
    "utimensat_time64": ((None, 412, None), [(CHANGE, 0, 1, 3)]),
    "setxattr": ((188, 226, 5), [(CHANGE, None, 0, None)]),
    "lsetxattr": ((189, 227, 6), [(CHANGE_LINK, None, 0, None)]),
    "fsetxattr": ((190, 228, 7), [(CHANGE, 0, None, None)]),
    "setxattrat": ((463, 463, 463), [(CHANGE, 0, 1, 2)]),
    "removexattr": ((197, 235, 14), [(CHANGE, None, 0, None)]),
    "lremovexattr": ((198, 236, 15), [(CHANGE_LINK, None, 0, None)]),
    "fremovexattr": ((199, 237, 16), [(CHANGE, 0, None, None)]),
    "removexattrat": ((466, 466, 466), [(CHANGE, 0, 1, 2)]),
}
# For each machine: the number of `seccomp`, and the column of each architecture that it can run.
_MACHINES = {
    "x86_64": (317, {0xC000003E: 0, 0x40000003: 1}),
    "aarch64": (277, {0xC00000B7: 2}),
    "riscv64": (277, {0xC00000F3: 2}),
}
_SECCOMP, _COLUMNS = _MACHINES.get(os.uname().machine, (-1, {}))

OPERANDS = {
    (architecture, number): operands
    for architecture, column in _COLUMNS.items()
    for numbers, operands in CALLS.values()
    if (number := numbers[column]) is not None
}

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # Offsets in `struct seccomp_data`.
_ALLOW, _NOTIFY = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FC00000)
_AT_EMPTY_PATH = 0x1000
_SET_MODE_FILTER, _SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 1, 4, 8, 32


def intercept(effects: frozenset[int]) -> int:
    """From now on these calls wait for an answer on the descriptor, in descendants too."""
    steps = [step for each in _COLUMNS for step in _filter_for(each, effects)] + [_ALLOW]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    kernel.give_up_new_privileges()
    flags = _SPEC_ALLOW | _NEW_LISTENER
    try:  # Since Linux 5.19, a signal need not interrupt a call while we look at it.
        return kernel.syscall(_SECCOMP, _SET_MODE_FILTER, flags | _WAIT_KILLABLE_RECV, program)
    except OSError:
        return kernel.syscall(_SECCOMP, _SET_MODE_FILTER, flags, program)


def _filter_for(architecture: int, effects: frozenset[int]) -> list[tuple[int, int, int, int]]:
    """A step is an operation, how many steps to skip if it is true or false, and a value."""
    steps = [(_LOAD, 0, 0, _NUMBER)]
    for (its_architecture, number), ((effect, folder, _, flags), *_) in OPERANDS.items():
        reads = effect == OPEN and (READ in effects or (OLD_READ in effects and folder is None))
        if its_architecture == architecture and (reads or effect in effects):
            then = [_NOTIFY]
            if effect == OPEN and flags and not reads:
                load = (_LOAD, 0, 0, _ARGUMENTS + 8 * flags)
                then = [load, (_IF_ANY_BIT, 0, 1, WRITING), _NOTIFY, _ALLOW]
            elif effect == LOOK and flags:  # The C library's `fstat` comes this way.
                load = (_LOAD, 0, 0, _ARGUMENTS + 8 * flags)
                then = [load, (_IF_ANY_BIT, 1, 0, _AT_EMPTY_PATH), _NOTIFY, _ALLOW]
            steps += [(_IF_EQUAL, 0, len(then), number), *then]
    steps.append(_ALLOW)
    return [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 0, len(steps), architecture), *steps]


def may_write(operands: list[Operand], arguments: list[int]) -> bool:
    effect, _, _, flags = operands[0]
    only_opens = effect == OPEN and flags is not None and not arguments[flags] & WRITING
    return not only_opens and effect in CHANGES
