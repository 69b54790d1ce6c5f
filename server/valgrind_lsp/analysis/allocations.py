"""Count calls of `malloc`, `new` and their kin on the user's line that causes them."""

import re
from collections import Counter

from valgrind_lsp.model.graph import Allocation, Graph
from valgrind_lsp.model.profile import Profile

MAX_DEPTH = 100

_ALLOCATOR = re.compile(
    r"(__GI_)?(__libc_|__)?(malloc|calloc|realloc|reallocarray|aligned_alloc|posix_memalign"
    r"|memalign|p?valloc)(@.*)?$|operator new(\[\])?\((?!unsigned long, void\*\))"
)
_Shares = dict[tuple[int, int] | None, float]  # By file and line; None for no line of the user's.


def allocations(profile: Profile, graph: Graph) -> tuple[Allocation, ...]:
    allocators = {
        i for i, function in enumerate(profile.functions) if _ALLOCATOR.match(function.name)
    }
    own_files = set(profile.own_file_ids)
    known: dict[int, _Shares] = {}

    def origins(file: int, line: int, caller: int, depth: int) -> _Shares:
        """A library function's calls are shared among its callers as often as each calls it."""
        if file in own_files and line:
            return {(file, line): 1}
        if caller not in known:
            known[caller] = {}  # A call from within its own recursion has no say.
            weights: dict[tuple[int, int] | None, float] = {}
            for (at, on, above, _, _), row in graph.calls_to(caller) if depth < MAX_DEPTH else ():
                for place, share in origins(at, on, above, depth + 1).items():
                    weights[place] = weights.get(place, 0) + share * int(row[0])
            total = sum(weights.values())
            known[caller] = {p: w / total for p, w in weights.items() if w} or {None: 1}
        return known[caller]

    counts: dict[tuple[int, int], float] = {}
    estimated: Counter[tuple[int, int]] = Counter()
    for allocator in allocators:
        for (file, line, caller, _, _), row in graph.calls_to(allocator):
            # `new` calling `malloc` is one allocation.
            shares = {} if caller in allocators else origins(file, line, caller, 0)
            for place, share in shares.items():
                if place:
                    counts[place] = counts.get(place, 0) + share * int(row[0])
                    estimated[place] += len(shares) > 1
    found = (Allocation(*at, round(count), bool(estimated[at])) for at, count in counts.items())
    return tuple(sorted((each for each in found if each.calls), key=lambda each: -each.calls))
