"""How often a loop was entered and how often its body began, from callgrind's jump counts.

Callgrind omits jumps that were never taken, so only taken jumps and instruction counts are used.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from valgrind_lsp.source.loops import SourceLoop


@dataclass(frozen=True, slots=True)
class Jump:
    source: int
    target: int
    taken: int


@dataclass(frozen=True, slots=True)
class Code:
    """The instructions of one function that ran, by address."""

    runs: Mapping[int, int]
    lines: Mapping[int, int]  # For those in the file at hand.
    jumps: Sequence[Jump]


@dataclass(frozen=True, slots=True)
class Trips:
    entries: int
    iterations: int
    is_exact: bool


def trips(code: Code, loops: Sequence[SourceLoop]) -> dict[SourceLoop, Trips]:
    found = {}
    for loop, circuits in _circuits(code, loops).items():
        counts = [_count(code, loop, back) for back in circuits]
        entries, iterations = (sum(column) for column in zip(*counts, strict=True))
        is_exact = len(counts) == 1 and not (
            loop.exits_are_mixed and _tests_first(code, circuits[0])
        )
        if entries > 0 and iterations >= 0:
            found[loop] = Trips(entries, iterations, is_exact)
    return found


def _circuits(code: Code, loops: Sequence[SourceLoop]) -> dict[SourceLoop, list[list[Jump]]]:
    """For each loop, its copies in the machine code, each as its backward jumps."""
    circuits: dict[tuple[SourceLoop, int], list[Jump]] = defaultdict(list)
    addresses = sorted(code.lines)
    # A jump to itself is a string instruction such as `rep stos`.
    backward = (jump for jump in code.jumps if jump.target < jump.source)
    for jump in sorted(backward, key=lambda jump: jump.source - jump.target):
        lines = {code.lines[at] for at in addresses if jump.target <= at <= jump.source}
        around = [
            loop for loop in loops if lines and loop.holds(min(lines)) and loop.holds(max(lines))
        ]
        loop = around[-1] if around else None
        # Lines cannot tell two loops on one line apart, but the outer encloses the inner's code.
        while loop and loop.outer and _encloses_a_copy(jump, loop, circuits):
            loop = loop.outer
        if loop:
            circuits[loop, jump.target].append(jump)
    copies = defaultdict(list)
    for (loop, _), jumps in circuits.items():
        copies[loop].append(jumps)
    return copies


def _encloses_a_copy(
    jump: Jump, loop: SourceLoop, circuits: Mapping[tuple[SourceLoop, int], list[Jump]]
) -> bool:
    return any(
        owner == loop and jump.target < top and jumps[-1].source < jump.source
        for (owner, top), jumps in circuits.items()
    )


def _count(code: Code, loop: SourceLoop, back: list[Jump]) -> tuple[int, int]:
    top, inside = back[0].target, _extent(back)
    repeats = sum(jump.taken for jump in back)
    if not _tests_first(code, back):  # It is entered by a jump to its test, below the body.
        return _jumps_in(code, back), repeats
    from_inside = sum(j.taken for j in code.jumps if j.target == top and j.source in inside)
    entries = code.runs.get(top, 0) - from_inside
    body = (at for at in inside if at in code.lines and code.lines[at] not in loop.heading)
    test = range(top, next(body, inside.stop))
    # A failed test before the body is a pass that began no iteration.
    failed = sum(j.taken for j in code.jumps if j.source in test and j.target not in inside)
    return entries, entries + repeats - (failed if loop.heading else 0)


def _tests_first(code: Code, back: list[Jump]) -> bool:
    return not _jumps_in(code, back)


def _jumps_in(code: Code, back: list[Jump]) -> int:
    inside = _extent(back)
    return sum(j.taken for j in code.jumps if j.source not in inside and j.target in inside[1:])


def _extent(back: list[Jump]) -> range:
    return range(back[0].target, max(jump.source for jump in back) + 1)
