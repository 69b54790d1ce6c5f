"""From the cost files of one run to one profile."""

from collections.abc import Sequence
from dataclasses import replace

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.system.binary import ReadableBinaries
from valgrind_lsp.tools.profile.call_graph import with_graph
from valgrind_lsp.tools.profile.costs import localised, with_definitions
from valgrind_lsp.tools.profile.model import Profile

MAX_RANKS = 16  # Line costs are kept for this many ranks, and totals for all.

_FORK = frozenset(("fork", "_Fork", "__fork", "__libc_fork"))

CostFile = MeasuredFile[Profile]


def profile_of(files: Sequence[CostFile], scope: Scope, binaries: ReadableBinaries) -> Profile:
    ownership = scope.ownership

    def owned(location: Location) -> Location | None:
        here = location.moved(ownership.resolve_path)
        return here if here.line and ownership.owns_path(here.path) else None

    if len({frozenset(file.measurement.events) for file in files}) > 1:
        raise Problem("These profiles count different events. Show them one at a time.")
    profile = localised(Profile.merged([file.measurement for file in files]), ownership)
    if trace := profile.trace:
        profile = with_graph(
            profile, trace, scope.texts, binaries, owned, keeps_levels=scope.is_own_run
        )
    else:
        profile = with_definitions(profile, scope.texts)
    ranks = sorted({file.rank for file in files if file.rank is not None})
    parts = {
        rank: Profile.merged([replace(f.measurement, trace=None) for f in files if f.rank == rank])
        for rank in ranks
    }
    return replace(
        profile,
        rank_totals={rank: part.totals for rank, part in parts.items()},
        by_rank={rank: parts[rank].moved(ownership.resolve_path) for rank in ranks[:MAX_RANKS]},
    )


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
