"""OpenMP: a row for each thread over time, and the table of regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from valgrind_lsp.formats.result_schema import Activity
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.tools.openmp.model import Lane, Parallelism, Region
from valgrind_lsp.views.html import (
    Entry,
    Head,
    Listing,
    SortableTable,
    annotated_files,
    code_at,
    place_at,
)

MAX_STRETCHES = 12_000  # In all of the rows together.


@dataclass(frozen=True, slots=True)
class TimelineSection:
    result: Result
    plot: dict[str, object]
    height: int
    is_pruned: bool
    regions: SortableTable
    listings: Sequence[Listing]


def timeline_section(result: Result, run: Parallelism) -> TimelineSection:
    most = MAX_STRETCHES // max(len(run.lanes), 1)
    rows = [(row, each) for row, lane in enumerate(run.lanes) for each in lane.stretches[:most]]
    places = {at: index for index, at in enumerate(dict.fromkeys(s.location for _, s in rows))}
    plot: dict[str, object] = {
        "lanes": [_name(lane) for lane in run.lanes],
        "places": [
            {"text": p.text, "path": p.path, "line": p.line}
            for p in (place_at(at, result) for at in places)
        ],
        # Waiting lies inside work, so it is drawn later.
        "layers": [
            {
                "activity": activity,
                "bars": [
                    [row, s.start, s.end, places[s.location]]
                    for row, s in rows
                    if s.activity == activity
                ],
            }
            for activity in get_args(Activity)
        ],
    }
    is_pruned = any(len(lane.stretches) > most for lane in run.lanes)
    height = min(90 + 28 * len(run.lanes), 1200)
    return TimelineSection(
        result, plot, height, is_pruned, _table(result, run), _listings(result, run)
    )


def _name(lane: Lane) -> str:
    thread = f"thread {lane.thread}"
    return thread if lane.rank is None else f"rank {lane.rank}, {thread}"


def _in_hundredths(figure: int) -> str:
    return f"{figure / 100:.2f}×"


def _table(result: Result, run: Parallelism) -> SortableTable:
    heads = [
        Head("Time", "microseconds, and their share of the run", run.duration // 1000),
        Head("Entries", "times that it started"),
        Head("Threads", "in its largest team"),
        Head("Imbalance", "the busiest thread, × the mean", 0, _in_hundredths, is_exact=False),
        Head("At barriers", "microseconds that all its threads waited"),
        Head("At locks", "likewise"),
    ]

    def entry(region: Region) -> Entry:
        code = code_at(result, region.location) if region.location else "in a library"
        waits = (sum(times) // 1000 for times in (region.at_barriers, region.at_locks))
        figures = [
            region.elapsed // 1000,
            region.entries,
            region.threads,
            round(100 * region.imbalance),
            *waits,
        ]
        return Entry(
            f"{code} (imbalance by {region.basis})", place_at(region.location, result), figures
        )

    return SortableTable("Regions", "Directive", heads, list(map(entry, run.regions)))


def _listings(result: Result, run: Parallelism) -> list[Listing]:
    figures: dict[Location, list[int]] = {}
    for region in run.regions:
        for at in filter(None, (each.location for each in region.constructs)):
            figures.setdefault(at, [])
        if region.location:
            figures[region.location] = [region.elapsed // 1000]
    return annotated_files(result, figures)
