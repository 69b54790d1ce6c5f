"""From the traces of a native run, and each thread's instructions, to regions and a timeline."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path

from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.formats.result_schema import Activity
from valgrind_lsp.model.stack import Location
from valgrind_lsp.system.binary import ReadableBinaries
from valgrind_lsp.tools.openmp.directives import Directive, directives_in, directives_within
from valgrind_lsp.tools.openmp.model import Construct, Lane, Parallelism, Region, Solo, Stretch
from valgrind_lsp.tools.openmp.trace import Kind, Place, ProcessTrace, Site

_ENDS_IN_A_BARRIER = ("barrier", "for", "do", "single", "sections", "workshare")

Counted = Sequence[Counter[int]]  # Each thread's instructions by address, with those of calls.
Instructions = Mapping[Place, Counted]  # For each region's function.

# Its address, and its region. Barriers that end their functions share one return address.
_Barrier = tuple[Place | None, Place | None]

_DYNAMIC = re.compile(
    r"(?i)schedule\s*\((?![^)]*static)|^\s*(task|sections|single|parallel\s+sections)"
)
_AT_BARRIERS, _AT_LOCKS = (Kind.BARRIER, Kind.TASKWAIT), (Kind.CRITICAL, Kind.LOCK, Kind.ORDERED)


class Places:
    def __init__(self, sites: Sequence[Site], ownership: Ownership, texts: Texts) -> None:
        self._ownership = ownership
        self._lines = self.lines_of(
            Place(s.place.binary, s.place.offset - step)
            for s in sites
            if s.place
            for step in (0, 1)
        )
        self._directives = cache(lambda path: directives_in(path, texts.get(path) or ""))
        self._barriers = self._barriers_in_order(sites)

    def of(self, site: Site) -> Location | None:
        if site.kind in (Kind.REGION, Kind.BODY):
            return self.of_region(site.place)
        if site.kind is Kind.BARRIER and (site.place, site.region) in self._barriers:
            return self._barriers[site.place, site.region]
        # A return address is in the code that follows; the byte before it is in the call.
        step = int(site.kind not in (Kind.CRITICAL, Kind.ORDERED))
        place = site.place
        line = self._lines.get(Place(place.binary, place.offset - step)) if place else None
        names = _ENDS_IN_A_BARRIER if site.kind is Kind.BARRIER else (site.kind.name.lower(),)
        return self._nearest(line, names)

    def of_region(self, place: Place | None) -> Location | None:
        return self._nearest(self._lines.get(place) if place else None, ("parallel",))

    def within(self, region: Location | None) -> list[Directive]:
        """A region's own directive, and those inside it."""
        return directives_within(self._directives(region.path), region.line) if region else []

    def lines_of(self, wanted: Iterable[Place]) -> dict[Place, Location]:
        binaries, ownership, lines = ReadableBinaries(Path.is_file), self._ownership, {}
        for binary, places in groupby(sorted(set(wanted)), lambda place: place.binary):
            for offset, chain in binaries.inlined_at(binary, [p.offset for p in places]).items():
                resolved = [f.location.moved(ownership.resolve_path) for f in chain if f.location]
                # An instruction may be of code that was inlined into the region.
                if own := [at for at in resolved if ownership.owns_path(at.path)]:
                    lines[Place(binary, offset)] = own[-1]
        return lines

    def _nearest(self, line: Location | None, names: Iterable[str]) -> Location | None:
        if line is None:
            return None
        named = [each for each in self._directives(line.path) if each.words[0] in names]
        around = [each for each in named if each.holds(line.line)]
        if around:
            return Location(line.path, around[-1].line)
        nearest = min(named, key=lambda d: abs(d.line - line.line), default=None)
        return Location(line.path, nearest.line) if nearest else line

    def _barriers_in_order(self, sites: Sequence[Site]) -> dict[_Barrier, Location]:
        """Match barriers to directives by order, as GCC gives their calls an earlier line."""
        found: dict[_Barrier, Location] = {}
        barriers = [site for site in sites if site.kind is Kind.BARRIER]
        for region in {site.region for site in barriers}:
            met = dict.fromkeys(
                s.place for s in sorted(barriers, key=lambda s: s.first) if s.region == region
            )
            location = self.of_region(region)
            spelled = [
                each
                for each in self.within(location)[1:]
                if each.words[0] in _ENDS_IN_A_BARRIER and "nowait" not in each.text.lower()
            ]
            # The last may be left out, as the region's end follows it.
            if location and len(spelled) - len(met) in (0, 1):
                found |= {
                    (p, region): Location(location.path, d.line)
                    for p, d in zip(met, spelled, strict=False)
                }
        return found


def parallelism(
    traces: Sequence[ProcessTrace], places: Places, instructions: Instructions
) -> Parallelism:
    sites = [site for trace in traces for site in trace.sites]
    by_region: dict[object, list[Site]] = defaultdict(list)
    for site in sites:  # A template's instantiations share their directive.
        place = site.place if site.kind is Kind.REGION else site.region
        by_region[places.of_region(place) or place].append(site)
    duration = sum(trace.duration for trace in traces)
    regions = [_region(own, places, instructions) for key, own in by_region.items() if key]
    # The program's own threads may each be in a region at once.
    regions = [replace(each, elapsed=min(each.elapsed, duration)) for each in regions]
    parallel = sum(
        site.nanoseconds for site in sites if site.kind is Kind.REGION and not site.depth
    )
    began = min(trace.began for trace in traces)
    ordered = sorted(traces, key=lambda trace: trace.rank or 0)
    return Parallelism(
        duration=duration,
        serial=max(duration - parallel, 0),
        regions=tuple(
            sorted((r for r in regions if r.entries and r.work), key=lambda region: -region.elapsed)
        ),
        lanes=tuple(
            lane for trace in ordered for lane in _lanes(trace, places, trace.began - began)
        ),
        is_cut=any(trace.is_cut for trace in traces),
    )


def is_static(region: Location | None, places: Places) -> bool:
    """Otherwise, the work that a thread gets under Valgrind says nothing of a real run."""
    directives = places.within(region)
    return bool(directives) and not any(_DYNAMIC.search(each.text) for each in directives)


def _region(sites: list[Site], places: Places, instructions: Instructions) -> Region:
    threads = 1 + max((site.member for site in sites if site.kind is Kind.BODY), default=-1)

    def by_thread(chosen: Iterable[Site]) -> list[int]:
        times = [0] * threads
        for site in chosen:
            times[min(site.member, threads - 1)] += site.nanoseconds
        return times

    def of(*kinds: Kind) -> list[Site]:
        return [site for site in sites if site.kind in kinds]

    waits: dict[tuple[Kind, Location | None], list[Site]] = defaultdict(list)
    for site in of(*_AT_BARRIERS, *_AT_LOCKS) if threads else ():
        waits[site.kind, places.of(site)].append(site)
    elapsed = sum(site.nanoseconds for site in of(Kind.REGION))
    busy, barriers, locks = (
        by_thread(of(*k) if threads else ()) for k in ([Kind.BODY], _AT_BARRIERS, _AT_LOCKS)
    )
    location = next((places.of(site) for site in of(Kind.REGION)), None)
    counted = {s.place: instructions.get(s.place, ()) for s in of(Kind.REGION) if s.place}
    is_counted = all(len(each) == threads for each in counted.values()) and not of(Kind.TASK)
    if not (is_counted and is_static(location, places)):
        counted = {}
    # The members of an outer team run their inner regions side by side.
    by_starter = Counter[tuple[bool, int]]()
    for site in of(Kind.REGION):
        by_starter[bool(site.depth), site.member] += site.nanoseconds
    region = Region(
        location=location,
        entries=sum(site.entries for site in of(Kind.REGION)),
        elapsed=by_starter.pop((False, 0), 0) + max(by_starter.values(), default=0),
        work=tuple(max(t - b - w, 0) for t, b, w in zip(busy, barriers, locks, strict=True)),
        # What is left of the region when a thread is done is its wait at the closing barrier.
        at_barriers=tuple(b + max(elapsed - t, 0) for t, b in zip(busy, barriers, strict=True)),
        at_locks=tuple(locks),
        instructions=tuple(
            sum(each.total() for each in thread) for thread in zip(*counted.values(), strict=True)
        ),
        constructs=tuple(
            Construct(kind.name.lower(), at, sum(s.entries for s in alike), tuple(by_thread(alike)))
            for (kind, at), alike in waits.items()
        ),
        has_tasks=bool(of(Kind.TASK)),
    )
    solos = (*_singles(region, of(Kind.SINGLE), places), *_masters(region, counted, places))
    return replace(region, solos=solos)


def _singles(region: Region, sites: list[Site], places: Places) -> Iterator[Solo]:
    times = Counter[Location | None]()
    for site in sites:
        times[places.of(site)] += site.nanoseconds
    # The time of one with `nowait` runs on through the work that follows it.
    pairs = pairwise(places.within(region.location))
    runs_on = {d.line for d, after in pairs if d.has("nowait") and after.words[0] != "barrier"}
    yield from (
        Solo("single", at, time) for at, time in times.items() if at and at.line not in runs_on
    )


def _masters(region: Region, counted: Instructions, places: Places) -> Iterator[Solo]:
    """No call marks such a block. Its instructions tell its time, or a barrier that follows it."""
    if region.location is None or region.threads < 2:
        return
    path, directives = region.location.path, places.within(region.location)
    for block, following in zip(directives, [*directives[1:], None], strict=False):
        if block.words[0] not in ("master", "masked"):
            continue
        first = Counter[Place]()
        for place, threads in counted.items():
            first.update({Place(place.binary, at): count for at, count in threads[0].items()})
        lines = places.lines_of(first)
        count = sum(first[p] for p, at in lines.items() if at.path == path and block.holds(at.line))
        elapsed = region.work[0] * count // max(first.total(), 1)
        if not counted and following and following.words[0] == "barrier":
            waits = (
                c.waited for c in region.constructs if c.location == Location(path, following.line)
            )
            elapsed = sum(min(waited[1:]) - waited[0] for waited in waits)
        yield Solo(block.words[0], Location(path, block.line), elapsed)


def _lanes(trace: ProcessTrace, places: Places, shift: int) -> Iterator[Lane]:
    spans = [span for thread in trace.threads for span in thread]
    outermost = sorted(
        (start, end) for site, start, end in spans if site.kind is Kind.REGION and not site.depth
    )
    located = {site: places.of(site) for site in trace.sites}

    def stretches(
        thread: list[tuple[Site, int, int]],
    ) -> Iterator[tuple[int, int, Activity, Location | None]]:
        for site, start, end in thread:
            if site.kind is Kind.BODY:
                yield start, end, "work", located[site]
                index = bisect_right(outermost, (start, trace.duration)) - 1
                if site.depth == 1 and index >= 0 and end < outermost[index][1]:
                    yield end, outermost[index][1], "barrier", located[site]
            elif site.kind in (*_AT_BARRIERS, *_AT_LOCKS):
                yield start, end, "lock" if site.kind in _AT_LOCKS else "barrier", located[site]
        if any(site.kind is Kind.REGION and not site.depth for site, _, _ in thread):
            ends, starts = [0, *(end for _, end in outermost)], [start for start, _ in outermost]
            if not trace.is_cut:
                starts.append(trace.duration)
            for start, end in zip(ends, starts, strict=False):
                if start < end:
                    yield start, end, "serial", None

    threads = sorted(
        filter(None, trace.threads), key=lambda thread: min(s.member for s, _, _ in thread)
    )
    for number, thread in enumerate(threads):
        found = (Stretch(a + shift, b + shift, what, at) for a, b, what, at in stretches(thread))
        yield Lane(
            trace.rank, number, tuple(sorted(found, key=lambda each: (each.start, -each.end)))
        )
