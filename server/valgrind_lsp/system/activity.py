"""What running processes are doing, as the kernel tells it: working, or waiting and for what."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from valgrind_lsp.system.sandbox import ports

_INPUT, _SLEEP, _OTHER = range(3)
# The calls that wait. Each has its number on x86-64 and in the generic table, what it waits for,
# and the argument that gives its time limit: in milliseconds if it is negative, else by address.
_CALLS = {
    "accept": (43, 202, _INPUT, None),
    "accept4": (288, 242, _INPUT, None),
    "read": (0, 63, _INPUT, None),
    "readv": (19, 65, _INPUT, None),
    "recvfrom": (45, 207, _INPUT, None),
    "recvmsg": (47, 212, _INPUT, None),
    "recvmmsg": (299, 243, _INPUT, 4),
    "openat": (257, 56, _INPUT, None),  # Of a named pipe.
    "poll": (7, None, _INPUT, -2),
    "ppoll": (271, 73, _INPUT, 2),
    "select": (23, None, _INPUT, 4),
    "pselect6": (270, 72, _INPUT, 4),
    "epoll_wait": (232, None, _INPUT, -3),
    "epoll_pwait": (281, 22, _INPUT, -3),
    "epoll_pwait2": (441, 441, _INPUT, 3),
    "sigtimedwait": (128, 137, _INPUT, 2),
    "msgrcv": (70, 188, _INPUT, None),
    "mq_timedreceive": (243, 183, _INPUT, 4),
    "nanosleep": (35, 101, _SLEEP, 0),
    "clock_nanosleep": (230, 115, _SLEEP, 2),
    "futex": (202, 98, _OTHER, 3),
    "wait4": (61, 260, _OTHER, None),
    "waitid": (247, 95, _OTHER, None),
    "pause": (34, None, _OTHER, None),
    "sigsuspend": (130, 133, _OTHER, None),
}
_NAMES = {row[os.uname().machine != "x86_64"]: name for name, row in _CALLS.items()}
_COUNT_OF_DESCRIPTORS = {"poll": 1, "ppoll": 1, "select": 0, "pselect6": 0}  # Which argument.
_SWITCHES = re.compile(rb"ctxt_switches:\s*(\d+)")
# By process and inode. The kernel takes tens of milliseconds to list its TCP sockets.
_listening: dict[tuple[int, int], str] = {}


class Wait(NamedTuple):
    call: str = "a system call"
    is_for_input: bool = False  # From outside, and not from a lock, a clock or its own pipe.
    is_sleep: bool = False
    has_limit: bool = True


@dataclass(frozen=True, slots=True)
class Activity:
    """At one moment."""

    waits: tuple[Wait, ...] | None  # One for each thread. None if any thread is at work.
    switches: int = 0  # It grows whenever a thread that waits is woken.
    address: str | None = None  # On which they listen, such as "port 80".

    @property
    def awaits_event(self) -> bool:
        """A server may also look for connections between short sleeps."""
        return any(w.is_for_input or (w.has_limit and self.address) for w in self.waits or ())

    @property
    def call(self) -> str:
        return max(self.waits or [Wait()], key=lambda wait: wait.is_for_input).call


def descendants(root: int) -> list[int]:
    found = [root]
    for pid in found:
        with suppress(OSError):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                found += map(int, (thread / "children").read_bytes().split())
    return found[1:]


def activity_of(pids: Iterable[int]) -> Activity:
    pids = list(pids)
    waits, switches = list[Wait](), 0
    try:
        for thread in (each for pid in pids for each in Path(f"/proc/{pid}/task").iterdir()):
            status = (thread / "status").read_bytes()
            if b"\nState:\tS" in status:
                waits.append(_wait_of(thread))
                switches += sum(map(int, _SWITCHES.findall(status)))
            elif b"\nState:\tZ" not in status:
                return Activity(None, address=_address_of(pids))
    except OSError:  # One has just ended.
        return Activity(None)
    return Activity(tuple(waits) or None, switches, _address_of(pids))


def _wait_of(thread: Path) -> Wait:
    try:
        number, *arguments = (int(word, 0) for word in (thread / "syscall").read_text().split())
        _, _, awaited, limit_at = _CALLS[name := _NAMES[number]]
        if name.startswith("read") and str((thread / f"fd/{arguments[0]}").readlink()).startswith(
            "pipe:"
        ):
            awaited = _OTHER
    except (OSError, ValueError, KeyError):  # The kernel may tell only a debugger.
        return Wait()
    if name in _COUNT_OF_DESCRIPTORS and not arguments[_COUNT_OF_DESCRIPTORS[name]]:
        awaited = _SLEEP
    has_limit = limit_at is not None and bool(
        arguments[limit_at] if limit_at >= 0 else not arguments[-limit_at] & 2**31
    )
    return Wait(f"`{name}`", awaited == _INPUT, awaited == _SLEEP, has_limit)


def _address_of(pids: list[int]) -> str | None:
    sockets = [(pid, inode) for pid in pids for inode in _sockets_of(pid)]
    if known := next(filter(None, map(_listening.get, sockets)), None):
        return known
    listeners = ports.listeners(pids[0]) if sockets else {}
    for pid, inode in sockets:
        if address := listeners.get(inode):
            if address[0] == b"tcp":  # Another kind may yet be connected, and so turn out a client.
                _listening[pid, inode] = ports.in_words(address)
            return ports.in_words(address)
    return None


def _sockets_of(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            if socket := re.fullmatch(r"socket:\[(\d+)\]", str(descriptor.readlink())):
                yield int(socket[1])
