"""The survey of the user's loops: their costs, their trip counts, and which to make parallel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.analysis.recursion import Folded
from valgrind_lsp.analysis.trips import Code, Jump, single_pass, trips
from valgrind_lsp.model.graph import HOT_SHARE, Graph, Loop
from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.table import ADDRESS, CALLEE, FILE, FUNCTION, LINE, TARGET, Column, Table
from valgrind_lsp.source.loops import SourceLoop, loops_in
from valgrind_lsp.source.syntax import syntax_of

ENOUGH_ITERATIONS = 4
THREAD_COUNTS = (2, 4, 8, 16)

IsUnoptimised = Callable[[str | None], bool]  # Of an object file.


@dataclass(frozen=True, slots=True)
class Candidate:
    loop: Loop
    speed_ups: tuple[float, ...]  # Amdahl's bound, for each of THREAD_COUNTS.
    objection: str | None


def survey(
    profile: Profile, folded: Folded, texts: Texts, is_unoptimised: IsUnoptimised
) -> Iterator[Loop]:
    main = main_of(profile)
    base = profile.totals[profile.events[0]] if main is None else int(folded.inclusive[main, 0])
    for file in profile.own_file_ids:
        path = profile.files[file]
        syntax = syntax_of(path, texts.get(path) or "") if path else None
        if not (loops := loops_in(syntax) if syntax else []):
            continue
        in_file = folded.trace.instructions.of_file(file)
        for function in np.unique(in_file.keys[:, FUNCTION]).tolist():
            lines = set(in_file.keys[in_file.keys[:, FUNCTION] == function, LINE].tolist())
            reached = [loop for loop in loops if any(map(loop.holds, lines))]
            code = _code(folded, file, function)
            has_addresses = profile.is_own(function)
            counted = trips(code, reached) if has_addresses and profile.events[0] == "Ir" else {}
            is_plain = is_unoptimised(profile.functions[function].object)
            start = profile.functions[function].line
            for loop in reached:
                count = counted.get(loop)
                # A lambda in a loop's body has lines of the loop, but does not run it.
                if not count and start and loop.holds(start) and loop.line != start:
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


def main_of(profile: Profile) -> int | None:
    return next(
        (i for i, function in enumerate(profile.functions) if function.name == "main"), None
    )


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
    instructions, calls, jumps = (
        t.where(t.keys[:, FUNCTION] == function) for t in folded.trace.tables[:3]
    )
    runs = {address: int(row[0]) for (address,), row in instructions.by(ADDRESS)}
    # The cost of a call instruction includes that of the stub which it goes through.
    runs |= {address: int(row[0]) for (address,), row in calls.by(ADDRESS) if row[0]}
    here = instructions.keys[
        (instructions.keys[:, FILE] == file) & (instructions.keys[:, LINE] > 0)
    ]
    taken = [
        Jump(source, target, int(row[0])) for (source, target), row in jumps.by(ADDRESS, TARGET)
    ]
    return Code(runs, dict(here[:, [ADDRESS, LINE]].tolist()), taken)


def _costs(folded: Folded, file: int, function: int, loop: SourceLoop) -> tuple[Column, Column]:
    def within(table: Table) -> Table:
        table = table.of_file(file)
        lines = table.keys[:, LINE]
        return table.where(
            (table.keys[:, FUNCTION] == function) & (loop.line <= lines) & (lines <= loop.last_line)
        )

    own = within(folded.trace.instructions).values.sum(axis=0)
    outermost = within(folded.outermost.instructions).values.sum(axis=0)
    outermost += within(folded.outermost.calls).values[:, 1:].sum(axis=0)
    # A loop that only deeper levels reach has at least its own cost and that of its plain calls.
    calls = within(folded.trace.calls)
    plain = calls.values[~np.isin(calls.keys[:, CALLEE], list(folded.levels)), 1:].sum(axis=0)
    return own, np.minimum(np.maximum(outermost, own + plain), folded.inclusive[function])
