"""A mount namespace in which some folders lie under overlays, and all else is read-only.

It lives as long as we hold its descriptors, so one command after another can join it.
"""

import asyncio
import logging
import os
import re
import socket
import threading
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.supervision import ISOLATE, helper
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.folders import cache_folder

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Namespace:
    descriptors: tuple[int, ...]  # To join, in this order.
    root: Path  # Its `/`, as we can reach it.
    changes: dict[Path, Path]  # For each covered folder, the folder that takes its changes.
    has_own_users: bool  # Then every other user's files belong to `nobody`.


@asynccontextmanager
async def namespace(
    covered: Sequence[Path],
    temporary: Sequence[Path],
    writable: Sequence[Path],
    pipes: Sequence[Path],
    *,
    has_own_network: bool,
) -> AsyncIterator[Namespace | None]:
    """None if the kernel will not make it: Docker and Ubuntu 24.04 forbid that by default."""
    mounts = _mount_points()
    divided = [each for each in (*covered, *temporary) if any(each in m.parents for m in mounts)]
    if not set(divided) <= set(temporary):
        _log.info("No overlay can cover %s, as it holds other mounts.", divided[0])
        yield None
        return
    folders = list(dict.fromkeys([*covered, *temporary]))
    # An overlay cuts off sockets and pipes, and may miss what we add to the cache later.
    sockets = () if has_own_network else _sockets()
    hidden = {*sockets, *pipes, real_path(cache_folder())}.difference(folders)
    real = [each for each in hidden if not set(folders).isdisjoint(each.parents)]
    with run_folder() as layers:
        lists = ([*map(bytes, each)] for each in (folders, divided, writable, real))
        if not (held := await _made((bytes(layers), *lists, has_own_network))):
            yield None
            return
        root, top = (Path(f"/proc/self/fd/{each}") for each in held[:2])
        try:
            changes = {folder: top / str(n) for n, folder in enumerate(folders)}
            yield Namespace(held[2:], root, changes, has_own_users=len(held) > 3 + has_own_network)
        finally:
            threading.Thread(target=_close, args=[held]).start()  # Unmounting takes a while.


async def _made(order: object) -> tuple[int, ...]:
    """Descriptors of its root, of its layers and of its namespaces."""
    loop, has_answered = asyncio.get_running_loop(), asyncio.Event()
    with helper(ISOLATE, order) as line:
        loop.add_reader(line, has_answered.set)
        try:
            await has_answered.wait()
        finally:
            loop.remove_reader(line)
        said, descriptors, _, _ = socket.recv_fds(line, 1024, 5)
    if not descriptors:
        _log.info("No namespace: %s", os.fsdecode(said))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return tuple(descriptors)


def _close(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _mount_points() -> list[Path]:
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    names = (re.sub(rb"\\(\d{3})", lambda n: bytes([int(n[1], 8)]), x.split()[4]) for x in lines)
    return [Path(os.fsdecode(name)) for name in names]


def _sockets() -> set[Path]:
    listing = Path("/proc/net/unix").read_bytes()
    names = set(re.findall(rb"(?m)^(?:\S+ +){7}(/.*)", listing))
    return {real_path(os.fsdecode(name)) for name in names}
