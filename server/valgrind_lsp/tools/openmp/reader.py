"""OpenMP's threads over time: the JSON's `regions` and `timeline`."""

from msgspec import Struct

from valgrind_lsp.formats import result_schema as schema
from valgrind_lsp.formats.limits import decoded
from valgrind_lsp.formats.measurements import OpenFile
from valgrind_lsp.formats.result_json import read_location, write_location
from valgrind_lsp.tools.openmp.model import Construct, Lane, Parallelism, Region, Stretch


class _Sections(Struct):
    timeline: schema.Timeline
    regions: list[schema.Region] = []


def read(file: OpenFile) -> None:
    """A trace names addresses in the program, so only the run that made it can read it."""


def to_json(parallelism: Parallelism) -> dict[str, object]:
    return {"regions": _write_regions(parallelism), "timeline": _write_timeline(parallelism)}


def _write_regions(parallelism: Parallelism) -> list[schema.Region]:
    return [
        schema.Region(
            **write_location(region.location),
            entries=region.entries,
            threads=region.threads,
            imbalance=round(region.imbalance, 4),
            basis=region.basis,
            elapsed=region.elapsed,
            work=region.work,
            at_barriers=region.at_barriers,
            at_locks=region.at_locks,
            instructions=region.instructions,
            has_tasks=region.has_tasks,
            constructs=[
                schema.Construct(
                    **write_location(c.location), kind=c.kind, entries=c.entries, waited=c.waited
                )
                for c in region.constructs
            ],
        )
        for region in parallelism.regions
    ]


def _write_timeline(parallelism: Parallelism) -> schema.Timeline:
    used = (each.location for lane in parallelism.lanes for each in lane.stretches)
    places = {location: index for index, location in enumerate(dict.fromkeys(used))}
    lanes = [
        schema.Lane(
            lane.rank,
            lane.thread,
            [(s.start, s.end, s.activity, places[s.location]) for s in lane.stretches],
        )
        for lane in parallelism.lanes
    ]
    listed = [schema.Place(**write_location(location)) for location in places]
    return schema.Timeline(
        parallelism.duration, parallelism.serial, parallelism.is_cut, listed, lanes
    )


def from_json(result: bytes) -> Parallelism:
    sections = decoded(result, _Sections)
    regions, timeline = sections.regions, sections.timeline
    places = [read_location(place) for place in timeline.places]
    return Parallelism(
        duration=timeline.duration,
        serial=timeline.serial,
        is_cut=timeline.is_cut,
        regions=tuple(map(_read_region, regions)),
        lanes=tuple(
            Lane(
                lane.rank,
                lane.thread,
                tuple(Stretch(a, b, what, places[at]) for a, b, what, at in lane.stretches),
            )
            for lane in timeline.lanes
        ),
    )


def _read_region(region: schema.Region) -> Region:
    by_thread = region.at_barriers, region.at_locks, region.instructions or region.work
    if any(len(each) != len(region.work) for each in by_thread):
        raise ValueError("a region's lists differ in their number of threads")
    constructs = (
        Construct(c.kind, read_location(c), c.entries, c.waited) for c in region.constructs
    )
    return Region(
        location=read_location(region),
        entries=region.entries,
        elapsed=region.elapsed,
        work=region.work,
        at_barriers=region.at_barriers,
        at_locks=region.at_locks,
        instructions=region.instructions,
        constructs=tuple(constructs),
        has_tasks=region.has_tasks,
    )
