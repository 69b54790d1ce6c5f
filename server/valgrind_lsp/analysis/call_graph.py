"""From callgrind's trace to a graph in which libraries' work is on the user's lines."""

from dataclasses import replace

import numpy as np

from valgrind_lsp.analysis.allocations import allocations
from valgrind_lsp.analysis.charging import charged
from valgrind_lsp.analysis.costs import with_definitions
from valgrind_lsp.analysis.inlining import (
    Binaries,
    Owned,
    with_inlined_code_rolled_up,
    with_true_homes,
)
from valgrind_lsp.analysis.loops import survey
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.analysis.recursion import folded
from valgrind_lsp.analysis.workers import with_workers_attached
from valgrind_lsp.model.graph import Graph
from valgrind_lsp.model.profile import Profile, Trace
from valgrind_lsp.model.table import ADDRESS, CALLEE, Table


def with_graph(
    profile: Profile,
    trace: Trace,
    texts: Texts,
    binaries: Binaries,
    owned: Owned,
    *,
    keeps_levels: bool,
) -> Profile:
    if profile.own_files:
        profile = with_true_homes(profile, trace, texts, binaries, owned)
        profile, trace = with_inlined_code_rolled_up(profile, trace, binaries, owned)
    parts = folded(profile, with_workers_attached(profile, trace), keeps_levels=keeps_levels)
    profile = with_definitions(parts.profile, texts)

    keys = parts.trace.calls.keys.copy()
    keys[:, ADDRESS] = 0
    calls = Table(keys, parts.trace.calls.values).summed()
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
    return replace(profile, graph=replace(graph, allocations=allocations(profile, graph)))
