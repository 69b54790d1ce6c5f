"""OpenMP's regions and timeline in each front end."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import counted, duration, percent, rough_percent
from valgrind_lsp.tools.openmp.model import Construct, Parallelism, Region
from valgrind_lsp.views import markdown
from valgrind_lsp.views.file_view import FileView, Label
from valgrind_lsp.views.presenter import Presenter, Section, View
from valgrind_lsp.views.tree import LINE, Brief, Node
from valgrind_lsp.workspace.workspace import label

MAX_THREADS = 64

MAX_ROWS = 5


def imbalance_in_words(region: Region) -> str:
    return f"imbalance {region.imbalance:.2f}× the mean"


def region_in_words(region: Region, run: Parallelism) -> str:
    parts = [
        f"{counted(region.entries, 'entry', 'entries')} · {counted(region.threads, 'thread')}",
        f"{percent(region.elapsed, run.duration)} of the time ({duration(region.elapsed)})",
        f"{imbalance_in_words(region)}, by {region.basis}",
        f"waits {duration(sum(region.at_barriers))} at barriers",
    ]
    if any(region.at_locks):
        parts[-1] += f", {duration(sum(region.at_locks))} at locks"
    return " · ".join(parts)


def construct_in_words(construct: Construct, region: Region) -> str:
    waited = sum(construct.waited)
    return (
        f"{counted(construct.entries, 'entry', 'entries')} by "
        f"{counted(region.threads, 'thread')} · waits {duration(waited)} at the "
        f"{construct.kind}, {percent(waited, region.thread_time)} of their time"
    )


def waiting_share(construct: Construct, region: Region) -> str:
    return rough_percent(sum(construct.waited), region.thread_time)


def threads_table(region: Region, threads: Sequence[int]) -> str:
    columns = {
        "Thread": [str(number) for number in range(region.threads)],
        "Instructions": [f"{count:,}" for count in region.instructions],
        "Work": list(map(duration, region.work)),
        "At barriers": list(map(duration, region.at_barriers)),
        "At locks": list(map(duration, region.at_locks)),
    }
    shown = {head: [cells[n] for n in threads] for head, cells in columns.items() if cells}
    return markdown.table(list(shown), "r" * len(shown), zip(*shown.values(), strict=True))


def region_nodes(run: Parallelism, root: Path) -> list[Node]:
    def named(what: str, at: Location | None) -> str:
        return f"{what} at {label(at.path, root)}:{LINE}" if at else f"{what} in a library"

    def place(at: Location | None) -> str:
        return f"{at.path.name}:{LINE}" if at else "in a library"

    def inside(region: Region) -> list[Node]:
        return [
            Node(
                named(each.kind, each.location),
                construct_in_words(each, region),
                icon="line",
                location=each.location,
                share=waiting_share(each, region),
                brief=Brief(f"waiting at {each.kind}", place(each.location)),
            )
            for each in region.constructs
        ]

    regions = [
        Node(
            named("parallel region", region.location),
            region_in_words(region, run),
            threads_table(region, range(min(region.threads, MAX_THREADS))),
            "loop",
            region.location,
            children=partial(inside, region) if region.constructs else None,
            share=rough_percent(region.elapsed, run.duration),
            brief=Brief(place(region.location), imbalance_in_words(region)),
        )
        for region in run.regions
    ]
    return [
        *regions,
        Node(
            "serial",
            f"{percent(run.serial, run.duration)} of the time ({duration(run.serial)})",
            share=rough_percent(run.serial, run.duration),
            brief=Brief("serial", duration(run.serial)),
        ),
    ]


class FileRegions(FileView):
    @cached_property
    def _run(self) -> Parallelism:
        assert isinstance(self.result.measurement, Parallelism)
        return self.result.measurement

    def _hints(self, threshold_percent: float) -> Iterator[Label]:
        return iter(())  # A directive's figures are too many for the end of its line.

    def _lenses(self) -> Iterator[Label]:
        for region in self._run.regions:
            if region.location and region.location.path == self.path:
                share = rough_percent(region.elapsed, self._run.duration)
                text = f"{share} of the time · {imbalance_in_words(region)}"
                yield Label(region.location.line, text)
            for each in region.constructs:
                if each.location and each.location.path == self.path:
                    yield Label(
                        each.location.line, f"Waits {waiting_share(each, region)} of the time"
                    )

    def _hover(self, line: int) -> Iterator[str]:
        here = Location(self.path, line)
        for region in self._run.regions:
            if region.location == here:
                yield from self._region_hover(region)
            for each in (each for each in region.constructs if each.location == here):
                yield (
                    f"**Threads wait {waiting_share(each, region)} of their time at this "
                    f"{markdown.escaped(each.kind)}** ({duration(sum(each.waited))} in "
                    f"{counted(each.entries, 'entry', 'entries')}), in a native run."
                )
                rows = ([str(n), duration(each.waited[n])] for n in _extremes(each.waited))
                yield markdown.table(["Thread", "Waited"], "rr", rows)

    def _region_hover(self, region: Region) -> Iterator[str]:
        yield (
            f"**{rough_percent(region.elapsed, self._run.duration)} of the time** "
            f"({duration(region.elapsed)} in a native run), in "
            f"{counted(region.entries, 'entry', 'entries')} by "
            f"{counted(region.threads, 'thread')}. By {region.basis}, the busiest thread does "
            f"{region.imbalance:.2f}× the mean."
        )
        yield threads_table(region, _extremes(region.instructions or region.work))


def _extremes(amounts: Sequence[int]) -> list[int]:
    """The threads that a hover has room for: those with the most, and the one with the least."""
    ranked = sorted(range(len(amounts)), key=lambda thread: -amounts[thread])
    return sorted({*ranked[: MAX_ROWS - 1], *ranked[-1:]})


class TimelinePresenter(Presenter[Parallelism]):
    def headline(self, threads: Parallelism) -> str:
        return counted(len(threads.regions), "parallel region")

    def views(
        self, result: Result, threads: Parallelism, event: str, earlier: Result | None
    ) -> Iterator[View]:
        regions = partial(region_nodes, threads, result.root)
        node = Node("OpenMP regions", result.run.target or "", children=regions, expanded=True)
        yield View("regions", node, printed_depth=2)

    def file_view(
        self, result: Result, threads: Parallelism, path: Path
    ) -> type[FileRegions] | None:
        return FileRegions if path in result.texts else None

    def section(
        self, result: Result, threads: Parallelism, event: str, earlier: Result | None
    ) -> Section:
        from valgrind_lsp.tools.openmp.page import timeline_section

        content = timeline_section(result, threads)
        return Section("Timeline", "timeline.html", content, result, has_plot=True)


PRESENTER = TimelinePresenter()
