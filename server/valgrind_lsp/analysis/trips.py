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


_Circuits = dict[tuple[SourceLoop, int], list[Jump]]  # Backward jumps, by loop and target.


def trips(code: Code, loops: Sequence[SourceLoop]) -> dict[SourceLoop, Trips]:
    """Entries and iterations of each loop that repeated at least once."""
    circuits = _circuits(code, loops)
    copies = defaultdict(list)
    for (loop, _), back in circuits.items():
        copies[loop].append(_count(code, loop, back, _extent(loop, back, circuits)))
    totals = {
        loop: Trips(
            sum(each.entries for each in found),
            sum(each.iterations for each in found),
            len(found) == 1 and found[0].is_exact,
        )
        for loop, found in copies.items()
    }
    return {loop: t for loop, t in totals.items() if t.entries > 0 and t.iterations >= 0}


def single_pass(code: Code, loop: SourceLoop) -> Trips | None:
    """For an unoptimised loop that never jumped back, whose lines ran once an entry at most."""
    held = sorted(at for at, line in code.lines.items() if loop.holds(line))
    heading = [at for at in held if code.lines[at] in loop.heading]
    body = [at for at in held if loop.has_in_body(code.lines[at])]
    if not loop.has_lines_to_itself or not (heading if loop.heading else body):
        return None
    entries = code.runs[(heading or body)[0]]
    if any(code.runs[at] > entries for at in heading):
        return None  # It did repeat, in a way that we cannot follow.
    return Trips(entries, code.runs[body[0]] if body else 0, not loop.is_irregular)


def _circuits(code: Code, loops: Sequence[SourceLoop]) -> _Circuits:
    circuits: _Circuits = defaultdict(list)
    addresses = sorted(code.lines)
    # A jump to itself is a string instruction such as `rep stos`.
    backward = (jump for jump in code.jumps if jump.target < jump.source)
    for jump in sorted(backward, key=lambda jump: jump.source - jump.target):
        lines = {code.lines[at] for at in addresses if jump.target <= at <= jump.source}
        around = [
            each for each in loops if lines and all(map(each.holds, (min(lines), max(lines))))
        ]
        loop = around[-1] if around else None
        # Lines cannot tell two loops on one line apart, but the outer encloses the inner's code.
        while loop and loop.outer and _encloses_a_copy(jump, loop, circuits):
            loop = loop.outer
        if loop:
            circuits[loop, jump.target].append(jump)
    return circuits


def _encloses_a_copy(jump: Jump, loop: SourceLoop, circuits: _Circuits) -> bool:
    return any(
        owner == loop and jump.target != top and jump.target <= jumps[-1].source < jump.source
        for (owner, top), jumps in circuits.items()
    )


def _extent(loop: SourceLoop, back: list[Jump], circuits: _Circuits) -> range:
    """A loop that starts with another may jump back to that one's test, which is below its body."""
    top, end = back[0].target, max(jump.source for jump in back)
    inner = [
        start
        for (other, start), jumps in circuits.items()
        if other.depth > loop.depth and top <= jumps[-1].source <= end
    ]
    return range(min([top, *inner]), end + 1)


def _count(code: Code, loop: SourceLoop, back: list[Jump], inside: range) -> Trips:
    repeats, is_exact = sum(jump.taken for jump in back), not loop.is_irregular
    arrivals = [jump for jump in code.jumps if jump.target in inside]
    # Code of the body that lies apart, such as a `catch`, comes back without entering anew.
    returns = [
        jump
        for jump in arrivals
        if jump.source in inside
        or (jump.source > inside.stop and loop.has_in_body(code.lines.get(jump.source, 0)))
    ]
    jumps_in = sum(j.taken for j in arrivals if j not in returns and j.target != inside.start)
    at_the_top = code.runs.get(inside.start, 0)
    entries = jumps_in or at_the_top - sum(j.taken for j in returns if j.target == inside.start)
    if not loop.heading:
        return Trips(entries, entries + repeats, is_exact)
    if jumps_in or loop.has_empty_body:  # Its test is last, so each iteration begins with a jump.
        return Trips(entries, repeats, is_exact)
    # A failed test before the body is a pass that began no iteration.
    body = (at for at, line in code.lines.items() if at in inside and line not in loop.heading)
    test = range(inside.start, min(body, default=inside.stop))
    failed = sum(j.taken for j in code.jumps if j.source in test and j.target not in inside)
    return Trips(entries, entries + repeats - failed, is_exact and not loop.exits_are_mixed)
