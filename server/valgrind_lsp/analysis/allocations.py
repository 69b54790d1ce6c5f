"""Count calls of `malloc`, `new` and their kin on the user's line that causes them."""

import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from valgrind_lsp.model.graph import Allocation, Graph
from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.table import FUNCTION, Column, Table

_ALLOCATOR = re.compile(
    r"(__GI_)?(__libc_|__)?(malloc|calloc|realloc|reallocarray|aligned_alloc|posix_memalign"
    r"|memalign|p?valloc)(@.*)?$|operator new(\[\])?\((?!unsigned long, void\*\))"
)

_Place = tuple[int, int]  # File and line.


def allocations(profile: Profile, graph: Graph) -> tuple[Allocation, ...]:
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
