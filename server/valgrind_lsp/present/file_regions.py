"""OpenMP's regions on the directives of one file."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from valgrind_lsp.model.parallelism import Parallelism, Region
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import counted, duration, rough_percent
from valgrind_lsp.present import markdown
from valgrind_lsp.present.file_view import FileView, Label
from valgrind_lsp.present.region_nodes import threads_table, waiting_share

MAX_ROWS = 5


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
                text = f"{share} of the time · imbalance {region.imbalance:.2f}"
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
            f"{region.imbalance:.2f} times the mean."
        )
        yield threads_table(region, _extremes(region.instructions or region.work))


def _extremes(amounts: Sequence[int]) -> list[int]:
    """The threads that a hover has room for: those with the most, and the one with the least."""
    ranked = sorted(range(len(amounts)), key=lambda thread: -amounts[thread])
    return sorted({*ranked[: MAX_ROWS - 1], *ranked[-1:]})
