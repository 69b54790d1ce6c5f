"""Massif's snapshots of a running program."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.notes import OnlyWhatIsHeld
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.system.vgdb import Channel
from valgrind_lsp.system.worker import offload
from valgrind_lsp.tools.heap.model import Heap, Holder, Snapshot
from valgrind_lsp.tools.probe import Probe

Answers = Mapping[int, MeasuredFile[Heap]]  # By process. The last snapshot is that of the moment.


class SnapshotProbe(Probe):
    def __init__(self) -> None:
        self._latest: Answers = {}
        self._left_out: Mapping[int, Snapshot] = {}

    async def ask(self, channel: Channel, *, is_last: bool = False) -> set[int]:
        with _without_spaces(channel.folder) as at:
            pids = await channel.ask(
                lambda pid: [
                    "all_snapshots",
                    f"{at}/all.{pid}",
                    "-c",
                    "detailed_snapshot",
                    f"{at}/now.{pid}",
                ]
            )
        size = sum(file.stat().st_size for file in channel.folder.glob("all.*"))
        self._latest = await offload(partial(_answers, channel.folder, list(pids)), size)
        return set(self._latest)

    async def start_again(self, channel: Channel, reports: ReportFolder) -> None:
        await self.ask(channel)
        self._left_out = {pid: f.measurement.snapshots[-1] for pid, f in self._latest.items()}
        reports.forget_profiles()

    def amend(self, parsed: Parsed) -> None:
        ended = {file.pid for file in parsed.profiles}
        parsed.profiles += (file for pid, file in self._latest.items() if pid not in ended)
        parsed.profiles = list(map(self._amended, parsed.profiles))

    def _amended(self, file: MeasuredFile[Heap]) -> MeasuredFile[Heap]:
        snapshots = list(file.measurement.snapshots)
        answer = self._latest.get(file.pid or 0)
        if answer and answer is not file:  # Massif itself may have none of that moment.
            snapshots = sorted([*snapshots, answer.measurement.snapshots[-1]], key=lambda s: s.time)
        # One that was forked since has the blocks of the first.
        if start := self._left_out.get(file.pid or 0) or next(iter(self._left_out.values()), None):
            later = (s for s in snapshots if s.time > start.time and s.holders is not None)
            last = answer.measurement.snapshots[-1:] if answer else ()
            snapshots = [_without(each, start) for each in (start, *(list(later) or last))]
            file = replace(file, notes=(*file.notes, OnlyWhatIsHeld()))
        return _with(file, snapshots)


@contextmanager
def _without_spaces(folder: Path) -> Iterator[Path]:
    """A command of Valgrind's has no way to quote one."""
    if " " not in str(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as private:
        Path(private, "run").symlink_to(folder)
        yield Path(private, "run")


def _answers(folder: Path, pids: list[int]) -> Answers:
    answers = {}
    for pid in pids:
        parsed = Parsed()
        for name in ("all", "now"):
            with suppress(Problem):  # Before the first allocation there is no snapshot.
                parsed.read(folder / f"{name}.{pid}")
            (folder / f"{name}.{pid}").unlink(missing_ok=True)
        if snapshots := [each for file in parsed.profiles for each in file.measurement.snapshots]:
            answers[pid] = _with(parsed.profiles[0], snapshots)
    return answers


def _with(file: MeasuredFile[Heap], snapshots: list[Snapshot]) -> MeasuredFile[Heap]:
    peak, duration = max(each.heap for each in snapshots), snapshots[-1].time
    heap = replace(file.measurement, snapshots=tuple(snapshots), peak=peak, duration=duration)
    return replace(file, measurement=heap)


def _without(snapshot: Snapshot, start: Snapshot) -> Snapshot:
    """What each call path holds beyond what it held at the start."""
    now, before = Counter[Stack](), Counter[Stack]()
    for sizes, holders in ((now, snapshot.holders), (before, start.holders)):
        for holder in holders or ():
            sizes[holder.stack] += holder.bytes
    grown = now - before
    holders = tuple(Holder(size, stack) for stack, size in grown.items())
    return Snapshot(snapshot.time, grown.total(), 0, 0, holders)
