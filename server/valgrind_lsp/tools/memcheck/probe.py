"""Memcheck's search for leaks in a running program. Each search restates all that is lost."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.text_log import read_text_log
from valgrind_lsp.model.finding import Fault
from valgrind_lsp.model.report import Error, Leak, Report, Summary
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.system.vgdb import Channel
from valgrind_lsp.system.worker import offload
from valgrind_lsp.tools.memcheck.growth import Series
from valgrind_lsp.tools.probe import Probe

Leaks = Mapping[int, Sequence[Error]]  # By process.

_SEARCH = ("leak_check", "full", "kinds", "all", "any")
_CLOSING_WORDS = (b"LEAK SUMMARY", b"no leaks are possible")


class LeakProbe(Probe):
    def __init__(self) -> None:
        self._latest: Leaks = {}
        self._left_out: Leaks | None = None
        self._ended_before: set[int] = set()
        self._series = Series()

    async def ask(self, channel: Channel, *, is_last: bool = False) -> set[int]:
        files = await channel.ask(lambda _: _SEARCH)
        size = sum(file.stat().st_size for file in files.values())
        leaks = await offload(partial(_leaks_in, files), size)
        earlier = {pid: self._latest[pid] for pid in self._latest.keys() & channel.processes()}
        self._latest = earlier | leaks
        self._series.add(leaks, only_if_changed=is_last)
        return set(leaks)

    async def start_again(self, channel: Channel, reports: ReportFolder) -> None:
        self._series = Series()
        self._ended_before = reports.processes() - set(channel.processes())
        await self.ask(channel)
        self._left_out = self._latest

    def amend(self, parsed: Parsed) -> None:
        ended = {report.pid for report in parsed.reports if report.complete}
        newest = {report.pid: report for report in parsed.reports}  # An `exec` starts another.
        parents = {report.pid: report.parent_pid for report in parsed.reports}

        def amended(report: Report) -> Report:
            if report.pid in self._latest.keys() - ended and newest[report.pid] is report:
                errors = (*report.errors, *self._latest[report.pid or 0])
                report = replace(report, errors=errors, errors_before_exit=len(report.errors))
            if (left_out := self._left_out) is None:
                return report
            pid = report.pid
            for _ in parents:  # One that was forked since has its ancestor's blocks.
                if pid is None or pid in left_out:
                    break
                pid = parents.get(pid)
            has_ended = report.pid in self._ended_before
            return _without(report, report.errors if has_ended else left_out.get(pid or 0, ()))

        parsed.reports = list(map(amended, parsed.reports))

    def faults(self, scope: Scope) -> Iterable[Fault]:
        return self._series.faults(scope)


def _leaks_in(files: Mapping[int, Path]) -> dict[int, Sequence[Error]]:
    leaks: dict[int, Sequence[Error]] = {}
    for pid, file in files.items():
        if any(map(file.read_bytes().__contains__, _CLOSING_WORDS)):
            with file.open("rb") as stream:
                errors = (error for report in read_text_log(stream) for error in report.errors)
                leaks[pid] = [error for error in errors if error.leak and error.stack]
        file.unlink()
    return leaks


def _without(report: Report, earlier: Sequence[Error]) -> Report:
    """Less the bytes and blocks that were there before, call path by call path."""

    def path_of(error: Error) -> object:  # As it is in both the XML and the text.
        return error.kind, *((f.function, f.path and f.path.name, f.line) for f in error.stack)

    sizes, blocks = Counter[object](), Counter[object]()
    for error in earlier:
        if error.leak:
            sizes[path_of(error)] += error.leak.bytes
            blocks[path_of(error)] += error.leak.blocks

    def rest(errors: Sequence[Error]) -> Iterator[Error]:
        for error in errors:
            if error.leak is None:
                yield error
                continue
            path = path_of(error)
            size, count = error.leak.bytes - sizes[path], error.leak.blocks - blocks[path]
            sizes[path], blocks[path] = max(-size, 0), max(-count, 0)
            if count > 0:
                yield structs.replace(error, leak=Leak(max(size, 0), count))

    first = report.errors[: report.errors_before_exit]
    errors = (*first, *rest(report.errors[len(first) :]))
    return replace(report, errors=errors, summary=Summary())
