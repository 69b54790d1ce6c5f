"""A long day's work in an editor, and what the server holds between its runs."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from support.project import HANG, LEAK, source

SAVES_A_ROUND = 5


@dataclass(frozen=True)
class Footprint:
    descriptors: int
    children: int
    files: int  # And folders, in the cache and the temporary folder.
    megabytes: float = field(compare=False)


async def work(editor, rounds):
    """Each round has two runs, a failed build, a superseded and a cancelled run."""
    for serial in rounds:
        text = source(LEAK).replace("40", str(serial + 2))
        assert "1 error" in await editor.check("main.c", text)
        for typed in range(1, 6):
            editor.type("main.c", "\n" * typed + text)
            assert await editor.hover("main.c", 3 + typed)
        assert "1 error" in await editor.check("main.c", f"{text}// {serial}\n")
        assert "error" in await editor.check("main.c", f"{text}broken{serial}")
        before, hangs = len(editor.outcomes), editor.log.count("hanging as")
        editor.save("main.c", f"{text}int superseded{serial};\n")
        await editor.until(lambda: len(editor.client.progress_reports) > before)  # noqa: B023
        editor.save("main.c", HANG.replace("4", str(serial + 2)))
        await editor.until(lambda: editor.log.count("hanging as") > hangs)  # noqa: B023
        await editor.command("cancel")
        assert await editor.outcome(before + 1) == "Cancelled"
        editor.client.log_messages.clear()
        editor.client.history.clear()


def _own_entries(top):
    """Not a mirror's links to what lies beside the project, which other tests add to."""
    paths = (Path(at, name) for at, inner, files in os.walk(top) for name in files + inner)
    return (path for path in paths if not (path.is_symlink() and "tree" in path.parts))


def footprint(pid, folders):
    process = Path(f"/proc/{pid}")
    children = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            children += int(stat.read_text().rpartition(")")[2].split()[1]) == pid
    return Footprint(
        descriptors=len(list((process / "fd").iterdir())),
        children=children,
        files=sum(1 for top in folders for _ in _own_entries(top)),
        megabytes=int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1]) / 1024,
    )


async def footprint_at_rest(editor, folders):
    """Once a fix is proved, and a mark's going stale shows that the watcher has seen the last change."""
    text = source(LEAK)
    # Only a later save searches for leaks natively, with a library that stays in the cache.
    await editor.check("main.c", text + "int earlier;\n")
    await editor.check("main.c", text)
    await editor.actions("main.c", 3)
    editor.project.write("main.c", text + "int behind_its_back;\n")
    await editor.until(lambda: editor.messages("main.c")[0].startswith("Stale:"))
    return footprint(editor.pid, folders)
