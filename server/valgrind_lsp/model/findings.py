"""The findings of a result, and those that suppressions or a fix have taken away."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from valgrind_lsp.model.finding import MAX_RELATED, Finding, sentence
from valgrind_lsp.model.measurement import Move
from valgrind_lsp.model.notes import UnusedSuppression
from valgrind_lsp.model.report import Error
from valgrind_lsp.model.stack import Location, Stack


@dataclass(frozen=True, slots=True)
class Findings:
    items: tuple[Finding, ...] = ()  # The worst first, then by file and line.
    fixed: tuple[Finding, ...] | None = None  # None if there is no earlier result to compare with.
    errors: tuple[Error, ...] = ()  # Valgrind's own, from which a suppression can be written.
    suppressed: int = 0
    unused: tuple[UnusedSuppression, ...] = ()

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    @classmethod
    def merged(cls, parts: Sequence["Findings"]) -> "Findings":
        alike: dict[object, Finding] = {}
        for finding in chain.from_iterable(parts):
            key: tuple[object, ...] = finding.kind, finding.location or finding.id
            if finding.kind == "NonZeroExit":  # Two failed tests may share their `main`.
                key += (finding.message,)
            alike[key] = _added(alike[key], finding) if key in alike else finding
        return cls(
            tuple(sorted(alike.values(), key=worst_first)),
            errors=tuple(error for part in parts for error in part.errors),
            suppressed=sum(part.suppressed for part in parts),
            unused=tuple(u for u in parts[0].unused if all(u in part.unused for part in parts)),
        )

    def moved(self, move: Move) -> "Findings":
        def moved(findings: Sequence[Finding]) -> tuple[Finding, ...]:
            return tuple(finding.moved(lambda at: at.moved(move)) for finding in findings)

        return replace(
            self,
            items=moved(self.items),
            fixed=None if self.fixed is None else moved(self.fixed),
            unused=tuple(UnusedSuppression(u.name, u.location.moved(move)) for u in self.unused),
        )

    def stacks(self) -> Iterator[Stack]:
        for finding in self:
            yield finding.stack
            yield from (each.stack for each in finding.related)

    def paths(self) -> set[Path]:
        places = [finding.location for finding in self]
        places += (each.location for finding in self for each in finding.related)
        return {place.path for place in places if place}


def worst_first(finding: Finding) -> tuple[int, bool, Location | None, str]:
    return finding.severity.rank, finding.location is None, finding.location, finding.kind


def _added(first: Finding, other: Finding) -> Finding:
    count = first.count + other.count
    size = None if first.bytes is None else first.bytes + (other.bytes or 0)
    ranks = tuple(sorted({*first.ranks, *other.ranks}))
    related = {(each.message, each.location): each for each in (*first.related, *other.related)}
    return replace(
        first,
        id=min(first.id, other.id),
        message=sentence(first.wording, count, size, ranks) if first.wording else first.message,
        ranks=ranks,
        tests=tuple(sorted({*first.tests, *other.tests})),
        related=tuple(related.values())[:MAX_RELATED],
        paths=tuple(sorted((Counter(first.paths) | Counter(other.paths)).elements())),
        count=count,
        bytes=size,
        repair=first.repair if first.repair == other.repair else None,
        is_new=first.is_new if other.is_new is False else other.is_new,
    )
