"""The survey of the user's loops: their costs, their trip counts, and which to make parallel.

Callgrind omits jumps that were never taken, so only taken jumps and instruction counts are used.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.loops import SourceLoop, loops_in
from valgrind_lsp.source.syntax import Syntax, syntax_of
from valgrind_lsp.tools.profile.graph import HOT_SHARE, Graph, Loop
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.recursion import Folded
from valgrind_lsp.tools.profile.table import (
    ADDRESS,
    CALLEE,
    FILE,
    FUNCTION,
    LINE,
    TARGET,
    Column,
    Table,
)

ENOUGH_ITERATIONS = 4
THREAD_COUNTS = (2, 4, 8, 16)

IsUnoptimised = Callable[[str | None], bool]  # Of an object file.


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
    backward: Sequence[Jump]  # Those that are its own, and not of its host or of inlined code.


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
    for jump in sorted(code.backward, key=lambda jump: jump.source - jump.target):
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


@dataclass(frozen=True, slots=True)
class Candidate:
    loop: Loop
    speed_ups: tuple[float, ...]  # Amdahl's bound, for each of THREAD_COUNTS.
    objection: str | None


def survey(
    profile: Profile, folded: Folded, texts: Texts, is_unoptimised: IsUnoptimised
) -> Iterator[Loop]:
    main = profile.main
    base = profile.totals[profile.events[0]] if main is None else int(folded.inclusive[main, 0])
    for file in profile.own_file_ids:
        path = profile.files[file]
        syntax = syntax_of(path, texts.get(path) or "") if path else None
        if not (path and syntax and (loops := loops_in(syntax))):
            continue
        in_file = folded.trace.instructions.of_file(file)
        for function in np.unique(in_file.keys[:, FUNCTION]).tolist():
            lines = set(in_file.keys[in_file.keys[:, FUNCTION] == function, LINE].tolist())
            start = profile.functions[function].location
            reached = [
                loop
                for loop in loops
                if any(map(loop.holds, lines))
                and not _is_anothers(profile, loop, start, path, syntax)
            ]
            if not reached:
                continue
            code = _code(folded, file, function)
            has_addresses = profile.is_own(function)
            counted = trips(code, reached) if has_addresses and profile.events[0] == "Ir" else {}
            is_plain = is_unoptimised(profile.functions[function].object)
            for loop in reached:
                count = counted.get(loop)
                # A lambda in a loop's body has lines of the loop, but does not run it.
                if not count and start and loop.holds(start.line) and loop.line != start.line:
                    continue
                if not count and is_plain and has_addresses and folded.trace.jumps.keys.size:
                    count = single_pass(code, loop)
                if not count and loop.line not in lines:
                    continue
                if count and not (
                    is_plain or (count.is_exact and count.iterations >= count.entries)
                ):
                    count = None  # An optimiser has cut it into pieces that we cannot add up.
                own, inclusive = _costs(folded, file, function, loop)
                yield Loop(
                    file=file,
                    line=loop.line,
                    last_line=loop.last_line,
                    function=function,
                    depth=loop.depth,
                    entries=count.entries if count else None,
                    iterations=count.iterations if count else None,
                    estimate=not (count and count.is_exact and is_plain),
                    self=profile.cost(own),
                    inclusive=profile.cost(inclusive),
                    hot=bool(base) and int(inclusive[0]) >= HOT_SHARE * base,
                    is_divisible=loop.is_divisible,
                )


def _is_anothers(
    profile: Profile, loop: SourceLoop, start: Location | None, path: Path, syntax: Syntax
) -> bool:
    """An optimiser may give a function a few instructions on the lines of one that it inlined."""
    around = syntax.function_at(loop.line)
    if not (around and start) or (start.path == path and start.line in around.lines):
        return False
    return Location(path, around.first_line) in profile.defined_at


def ranked(profile: Profile, graph: Graph) -> list[Candidate]:
    """Hot loops by cost, with those that have few iterations or no counter ranked lower."""
    event = profile.events[0]
    candidates = []
    for loop in (loop for loop in graph.loops if loop.hot):
        share = min(max(loop.inclusive[event] / (profile.totals[event] or 1), 0), 1)
        usable = (min(threads, max(loop.average or threads, 1)) for threads in THREAD_COUNTS)
        speed_ups = tuple(1 / (1 - share + share / threads) for threads in usable)
        candidates.append(Candidate(loop, speed_ups, _objection(profile, loop)))
    return sorted(
        candidates, key=lambda c: (bool(c.objection), -c.loop.inclusive[event], c.loop.depth)
    )


def _objection(profile: Profile, loop: Loop) -> str | None:
    if "._omp_fn." in profile.functions[loop.function].name:
        return "it is in a parallel region already"
    if loop.average is not None and loop.average < ENOUGH_ITERATIONS:
        return "it has too few iterations"
    return None if loop.is_divisible else "its iterations are not shares of a range"


def _code(folded: Folded, file: int, function: int) -> Code:
    hosts = folded.profile.hosts
    instructions, calls, jumps = (
        t.where(hosts[t.keys[:, FUNCTION]] == hosts[function]) for t in folded.trace.tables[:3]
    )
    runs = {address: int(row[0]) for (address,), row in instructions.by(ADDRESS)}
    # The cost of a call instruction includes that of the stub which it goes through.
    runs |= {address: int(row[0]) for (address,), row in calls.by(ADDRESS) if row[0]}
    here = instructions.keys[instructions.keys[:, FUNCTION] == function]
    here = here[(here[:, FILE] == file) & (here[:, LINE] > 0)]

    def taken(rows: Table) -> list[Jump]:
        return [Jump(source, to, int(row[0])) for (source, to), row in rows.by(ADDRESS, TARGET)]

    # A jump to itself is a string instruction such as `rep stos`.
    is_backward = jumps.keys[:, TARGET] < jumps.keys[:, ADDRESS]
    backward = jumps.where(is_backward & (jumps.keys[:, FUNCTION] == function))
    return Code(runs, dict(here[:, [ADDRESS, LINE]].tolist()), taken(jumps), taken(backward))


def _costs(folded: Folded, file: int, function: int, loop: SourceLoop) -> tuple[Column, Column]:
    def within(table: Table) -> Table:
        table = table.of_file(file)
        is_here = table.keys[:, FUNCTION] == function
        return table.where(is_here & table.on_lines(file, loop.line, loop.last_line))

    own = within(folded.trace.instructions).values.sum(axis=0)
    outermost = within(folded.outermost.instructions).values.sum(axis=0)
    outermost += within(folded.outermost.calls).values[:, 1:].sum(axis=0)
    # A loop that only deeper levels reach has at least its own cost and that of its plain calls.
    calls = within(folded.trace.calls)
    plain = calls.values[~folded.is_recursive[calls.keys[:, CALLEE]], 1:].sum(axis=0)
    return own, np.minimum(np.maximum(outermost, own + plain), folded.inclusive[function])
