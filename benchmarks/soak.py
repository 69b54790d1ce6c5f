"""What 500 saves, with edits and cancellations between them, leave in the server."""

import asyncio
import logging
import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import Row

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.editor import another_editor
from support.project import Project
from support.soak import SAVES_A_ROUND, Footprint, footprint_at_rest, work

SAVES = 500
WARM_UP_SAVES = 50  # Imports, threads and bounded caches.


def rows(folder: Path) -> Iterator[Row]:
    logging.disable()  # The client would print each build that is broken on purpose.
    before, after = asyncio.run(_soak(folder))
    what = f"{SAVES} saves, edits and cancellations"
    figures = f"{before.megabytes:.1f} MB, then {after.megabytes:.1f} MB"
    yield Row(f"{what}: memory", figures, after.megabytes / before.megabytes, "× the memory", 1.05)
    for name in ("descriptors", "children", "files"):
        first, last = getattr(before, name), getattr(after, name)
        yield Row(f"{what}: {name}", f"{first}, then {last}", last - first, "more", 0)


async def _soak(folder: Path) -> tuple[Footprint, Footprint]:
    folders = {"XDG_CACHE_HOME": folder / "cache", "TMPDIR": folder / "temporary"}
    folders["TMPDIR"].mkdir()
    settings = [f"{name}={path}" for name, path in folders.items()]
    launcher = ["env", f"XDG_STATE_HOME={folder / 'state'}", *settings]
    rounds = range((WARM_UP_SAVES + SAVES) // SAVES_A_ROUND)
    warm = WARM_UP_SAVES // SAVES_A_ROUND
    async with another_editor(Project(folder / "project"), launcher) as editor:
        await work(editor, rounds[:warm])
        before = await footprint_at_rest(editor, folders.values())
        await work(editor, rounds[warm:])
        return before, await footprint_at_rest(editor, folders.values())
