"""OpenMP's regions and timeline in each front end."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from valgrind_lsp.model.parallelism import Parallelism
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import counted
from valgrind_lsp.present.file_regions import FileRegions
from valgrind_lsp.present.measurements import Presenter, Section, View
from valgrind_lsp.present.region_nodes import region_nodes
from valgrind_lsp.present.tree import Node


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
        from valgrind_lsp.present.report.timeline import timeline_section

        content = timeline_section(result, threads)
        return Section("Timeline", "timeline.html", content, result, has_plot=True)


PRESENTER = TimelinePresenter()
