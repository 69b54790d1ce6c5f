"""From a run's cost files to one profile."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.analysis.costs import localised, own_cost
from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.formats.cost_file import CostFile
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.profile import Profile, add_profiles
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import counted, listed, percent

MAX_RANKS = 16  # Whose lines are kept apart; every rank's total is.

_FORK = frozenset(("fork", "_Fork", "__fork", "__libc_fork"))


def with_profile(
    result: Result, files: Sequence[CostFile], ownership: Ownership, texts: Texts
) -> Result:
    programs = [file for file in files if _has_own_code(file.profile, ownership)] or list(files)
    kept = _without_forked_children(programs)
    if len({frozenset(file.profile.events) for file in kept}) > 1:
        raise Problem("These profiles count different events. Show them one at a time.")
    profile = localised(add_profiles([file.profile for file in kept]), ownership, texts)
    notes = [_share_outside(profile)]
    if ranks := sorted({file.rank for file in kept if file.rank is not None}):
        parts = {r: add_profiles([f.profile for f in kept if f.rank == r]) for r in ranks}
        profile = replace(
            profile,
            rank_totals={rank: part.totals for rank, part in parts.items()},
            by_rank={r: parts[r].with_paths(ownership.resolve_path) for r in ranks[:MAX_RANKS]},
        )
        event = profile.events[0]
        shares = (
            f"rank {r} {percent(parts[r].totals[event], profile.totals[event])}" for r in ranks
        )
        notes.append(f"Of the cost ({event}): {listed(shares, most=MAX_RANKS)}.")
    if children := len(programs) - len(kept):
        notes.append(
            f"The cost of {counted(children, 'forked child', 'forked children')} is left out, as "
            "a child's profile repeats what its parent did before the fork."
        )
    command = result.command or kept[0].command
    return replace(result, profile=profile, command=command, notes=(*result.notes, *notes))


def with_sum(together: Result, parts: Sequence[Result]) -> Result:
    profiles = [part.profile for part in parts if part.profile]
    own = frozenset[Path]().union(*(profile.own_files for profile in profiles))
    profile = replace(add_profiles(profiles), own_files=own)
    stale = set(map(_share_outside, profiles))
    notes = (_share_outside(profile), *(note for note in together.notes if note not in stale))
    return replace(together, profile=profile, notes=notes)


def _has_own_code(profile: Profile, ownership: Ownership) -> bool:
    return any(ownership.owns_path(ownership.resolve_path(path)) for path in profile.files if path)


def _without_forked_children(files: Sequence[CostFile]) -> list[CostFile]:
    """Of the processes that forked and share a command, the parent has the lowest id."""
    if len(files) == 1:
        return list(files)
    parents: dict[object, int | None] = {}
    kept = []
    for file in sorted(files, key=lambda file: file.pid or 0):
        forks = any("ork" in f.name and short_name(f.name) in _FORK for f in file.profile.functions)
        if not forks or parents.setdefault((file.rank, file.command), file.pid) == file.pid:
            kept.append(file)
    return kept


def _share_outside(profile: Profile) -> str:
    event = profile.events[0]
    total = profile.totals[event]
    return (
        f"{percent(total - own_cost(profile)[event], total)} of the cost ({event}) lies outside "
        "your lines: in libraries, in system headers and in starting the program."
    )
