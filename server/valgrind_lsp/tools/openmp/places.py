"""From addresses in a trace to the directives that they stand for."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.formats.openmp_trace import Kind, Place, Site
from valgrind_lsp.model.stack import Location
from valgrind_lsp.run.inlining import ReadableBinaries
from valgrind_lsp.source.directives import Directive, directives_in

_ENDS_IN_A_BARRIER = ("barrier", "for", "do", "single", "sections", "workshare")


class Places:
    def __init__(self, sites: Sequence[Site], ownership: Ownership, texts: Texts) -> None:
        self._lines = _lines_of(sites, ownership)
        self._directives = cache(lambda path: directives_in(path, texts.get(path) or ""))
        self._barriers = self._barriers_in_order(sites)

    def of(self, site: Site) -> Location | None:
        if site.kind in (Kind.REGION, Kind.BODY):
            return self.of_region(site.place)
        if site.kind is Kind.BARRIER and site.place in self._barriers:
            return self._barriers[site.place]
        # A return address is in the code that follows; the byte before it is in the call.
        step = int(site.kind not in (Kind.CRITICAL, Kind.ORDERED))
        line = (
            self._lines.get(Place(site.place.binary, site.place.offset - step))
            if site.place
            else None
        )
        names = _ENDS_IN_A_BARRIER if site.kind is Kind.BARRIER else (site.kind.name.lower(),)
        return self._nearest(line, names)

    def of_region(self, place: Place | None) -> Location | None:
        return self._nearest(self._lines.get(place) if place else None, ("parallel",))

    def within(self, region: Location | None) -> list[Directive]:
        """A region's own directive, and those inside it."""
        directives: list[Directive] = self._directives(region.path) if region else []
        own = next((each for each in directives if region and each.line == region.line), None)
        return [each for each in directives if own and own.line <= each.line <= own.end_line]

    def _nearest(self, line: Location | None, names: Iterable[str]) -> Location | None:
        if line is None:
            return None
        named = [each for each in self._directives(line.path) if each.words[0] in names]
        around = [each for each in named if each.line <= line.line <= each.end_line]
        nearest = (
            around[-1]
            if around
            else min(named, key=lambda d: abs(d.line - line.line), default=None)
        )
        return Location(line.path, nearest.line) if nearest else line

    def _barriers_in_order(self, sites: Sequence[Site]) -> dict[Place | None, Location]:
        """Match barriers to directives by order, as GCC gives their calls an earlier line."""
        found: dict[Place | None, Location] = {}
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
                    p: Location(location.path, d.line) for p, d in zip(met, spelled, strict=False)
                }
        return found


def _lines_of(sites: Sequence[Site], ownership: Ownership) -> dict[Place, Location]:
    wanted = sorted(
        {Place(s.place.binary, s.place.offset - step) for s in sites if s.place for step in (0, 1)}
    )
    binaries = ReadableBinaries(Path.is_file)
    lines = {}
    for binary, places in groupby(wanted, lambda place: place.binary):
        for offset, chain in binaries.inlined_at(
            binary, [place.offset for place in places]
        ).items():
            resolved = [
                Location(ownership.resolve_path(at.path), at.line) for at in chain if at.line
            ]
            # A region's first instruction may be of code inlined into it.
            if own := [at for at in resolved if ownership.owns_path(at.path)]:
                lines[Place(binary, offset)] = own[-1]
    return lines
