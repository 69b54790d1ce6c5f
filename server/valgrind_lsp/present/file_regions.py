"""OpenMP's regions on the directives of one file."""

from collections.abc import Iterator
from functools import cached_property

from valgrind_lsp.model.parallelism import Parallelism
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import duration
from valgrind_lsp.present import markdown
from valgrind_lsp.present.file_view import FileView, Label
from valgrind_lsp.present.region_nodes import (
    MAX_THREADS,
    construct_in_words,
    region_in_words,
    threads_table,
)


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
                yield Label(region.location.line, region_in_words(region, self._run))
            for each in region.constructs:
                if each.location and each.location.path == self.path:
                    yield Label(each.location.line, construct_in_words(each, region))

    def _hover(self, line: int) -> Iterator[str]:
        here = Location(self.path, line)
        for region in self._run.regions:
            if region.location == here:
                yield f"**Parallel region**: {markdown.escaped(region_in_words(region, self._run))}"
                yield threads_table(region)
                yield "Times are from a native run. Imbalance is the busiest thread over the mean."
            for each in (each for each in region.constructs if each.location == here):
                rows = (
                    [str(n), duration(time)] for n, time in enumerate(each.waited[:MAX_THREADS])
                )
                yield f"**Waiting at this {markdown.escaped(each.kind)}**, in a native run"
                yield markdown.table(["Thread", "Waited"], "rr", rows)
