"""From the cost files of one run to one profile."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from valgrind_lsp.findings.placing import Scope, Texts
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.system.binary import ReadableBinaries
from valgrind_lsp.tools.profile.definitions import with_definitions
from valgrind_lsp.tools.profile.graph import Allocation, Graph
from valgrind_lsp.tools.profile.inlining import (
    Owned,
    with_inlined_code_apart,
    with_inlined_code_reunited,
    with_inlined_lines_apart,
    with_true_homes,
)
from valgrind_lsp.tools.profile.loops import survey
from valgrind_lsp.tools.profile.model import Profile, Trace
from valgrind_lsp.tools.profile.places import charged
from valgrind_lsp.tools.profile.recursion import folded
from valgrind_lsp.tools.profile.table import (
    ADDRESS,
    CALLEE,
    FUNCTION,
    Column,
    Table,
)
from valgrind_lsp.tools.profile.workers import with_workers_attached

MAX_RANKS = 16  # Line costs are kept for this many ranks, and totals for all.

_FORK = frozenset(("fork", "_Fork", "__fork", "__libc_fork"))
_ALLOCATOR = re.compile(
    r"(__GI_)?(__libc_|__)?(malloc|calloc|realloc|reallocarray|aligned_alloc|posix_memalign"
    r"|memalign|p?valloc)(@.*)?$|operator new(\[\])?\((?!unsigned long, void\*\))"
)

_Place = tuple[int, int]  # File and line.
CostFile = MeasuredFile[Profile]


def profile_of(files: Sequence[CostFile], scope: Scope, binaries: ReadableBinaries) -> Profile:
    ownership = scope.ownership

    def owned(location: Location) -> Location | None:
        here = location.moved(ownership.resolve_path)
        return here if here.line and ownership.owns_path(here.path) else None

    if len({frozenset(file.measurement.events) for file in files}) > 1:
        raise Problem("These profiles count different events. Show them one at a time.")
    profile = Profile.merged([file.measurement for file in files]).moved(ownership.resolve_path)
    if not profile.trace:
        profile = with_inlined_code_reunited(profile)
    profile = profile.owning(frozenset(filter(ownership.owns_path, profile.paths())))
    if trace := profile.trace:
        profile = _with_graph(
            profile, trace, scope.texts, binaries, owned, keeps_levels=scope.is_own_run
        )
    else:
        profile = with_inlined_lines_apart(profile, scope.texts, owned)
        profile = with_definitions(profile, profile.lines, scope.texts)
    ranks = sorted({file.rank for file in files if file.rank is not None})
    parts = {
        rank: Profile.merged([replace(f.measurement, trace=None) for f in files if f.rank == rank])
        for rank in ranks
    }
    return replace(
        profile,
        rank_totals={rank: part.totals for rank, part in parts.items()},
        by_rank={rank: parts[rank].moved(ownership.resolve_path) for rank in ranks[:MAX_RANKS]},
    ).with_copies_united()


def without_repeats(files: Sequence[CostFile]) -> list[CostFile]:
    """Leave out the forked children whose costs include their parent's before the fork.

    Of the processes that forked and share a command, the parent has the lowest id.
    """
    if len(files) == 1:
        return list(files)
    parents: dict[object, CostFile] = {}
    restarting = {(file.rank, file.command) for file in files if file.restarts_at_forks}
    kept = []
    for file in sorted(files, key=lambda file: file.pid or 0):
        names = (function.name for function in file.measurement.functions)
        forks = any("ork" in name and short_name(name) in _FORK for name in names)
        parent = parents.setdefault((file.rank, file.command), file) if forks else file
        # Process ids wrap around, so the parent that restarted need not come first.
        if parent.pid == file.pid or (file.rank, file.command) in restarting:
            kept.append(file)
    return kept


def _with_graph(
    profile: Profile,
    trace: Trace,
    texts: Texts,
    binaries: ReadableBinaries,
    owned: Owned,
    *,
    keeps_levels: bool,
) -> Profile:
    if profile.own_files:
        profile = with_true_homes(profile, trace, texts, binaries, owned)
        trace = profile.trace or trace
        profile, trace = with_inlined_code_apart(profile, trace, texts, binaries, owned)
    parts = folded(profile, with_workers_attached(profile, trace), keeps_levels=keeps_levels)
    profile = with_definitions(parts.profile, parts.trace.instructions, texts)

    calls = parts.trace.calls.with_column(ADDRESS, 0).summed()
    # Calls at two levels of a recursion overlap.
    calls.values[:, 1:] = np.minimum(calls.values[:, 1:], parts.inclusive[calls.keys[:, CALLEE]])
    graph = Graph(
        inclusive=parts.inclusive,
        calls=calls,
        charged=charged(profile, parts.trace.instructions, calls),
        levels=parts.levels,
        cycles=parts.cycles,
        loops=tuple(survey(profile, parts, texts, binaries.is_unoptimised)),
        chained=parts.chained,
    )
    return replace(profile, graph=replace(graph, allocations=_allocations(profile, graph)))


def _allocations(profile: Profile, graph: Graph) -> tuple[Allocation, ...]:
    """Each library function hands its allocations up to its callers, until a line of the user's."""
    if not profile.own_files:
        return ()
    allocators = {i for i, each in enumerate(profile.functions) if _ALLOCATOR.match(each.name)}
    own_files = set(profile.own_file_ids)

    def library_callers(function: int) -> list[int]:
        calls = graph.calls_to(function)
        callers: list[int] = calls.keys[~profile.in_own_lines(calls), FUNCTION].tolist()
        return [caller for caller in callers if caller not in allocators]

    order = _callees_first(sorted(allocators), library_callers)
    position = {function: index for index, function in enumerate(order)}
    beneath: dict[int, float] = defaultdict(float)
    counts: dict[_Place, float] = defaultdict(float)
    is_shared: set[int] = set()  # Functions whose own figure is already an estimate.
    estimated: set[_Place] = set()
    for function in order:
        calls = graph.calls_to(function)
        # `new` calling `malloc` is one allocation, and a recursive call is no new cause.
        is_cause = [
            caller not in allocators
            and (function in allocators or mine or position[caller] > position[function])
            for caller, mine in zip(
                calls.keys[:, FUNCTION].tolist(), profile.in_own_lines(calls), strict=True
            )
        ]
        calls = calls.where(np.array(is_cause, bool))
        amounts = (
            calls.values[:, 0] if function in allocators else _shares(beneath[function], calls)
        )
        is_estimate = function in is_shared or (function not in allocators and len(amounts) > 1)
        for ((file, line, caller, _, _), _row), amount in zip(calls, amounts.tolist(), strict=True):
            if file in own_files and line:
                counts[file, line] += amount
                estimated |= {(file, line)} if is_estimate and amount else set()
            else:
                beneath[caller] += amount
                is_shared |= {caller} if is_estimate and amount else set()
    found = (Allocation(*at, round(count), at in estimated) for at, count in counts.items())
    return tuple(sorted((each for each in found if each.calls), key=lambda each: -each.calls))


def _shares(amount: float, calls: Table) -> NDArray[np.float64] | Column:
    """Callgrind does not say which calls allocated, but those that did cost more."""
    counts, costs = calls.values[:, 0], np.maximum(calls.values[:, 1], 0)
    if not counts.sum():
        return np.zeros(len(counts))
    each = costs / np.maximum(counts, 1)
    excess = (each - each[counts > 0].min()) * counts
    is_uniform = round(amount) % counts.sum() == 0
    cheapest_need_none = amount <= counts[excess > 0].sum()
    weights = counts if is_uniform or not excess.any() else excess if cheapest_need_none else costs
    shares: NDArray[np.float64] = amount * weights / weights.sum()
    return shares


def _callees_first(starts: list[int], callers: Callable[[int], list[int]]) -> list[int]:
    """A depth-first search's order of finishing, reversed."""
    seen, finished = set(starts), []
    for start in starts:
        way = [(start, iter(callers(start)))]
        while way:
            unseen = next((each for each in way[-1][1] if each not in seen), None)
            if unseen is None:
                finished.append(way.pop()[0])
            else:
                seen.add(unseen)
                way.append((unseen, iter(callers(unseen))))
    return finished[::-1]
