"""From a run's cost files to one profile."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.analysis.call_graph import with_graph
from valgrind_lsp.analysis.costs import localised, own_cost, with_definitions
from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.formats.cost_file import CostFile
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.profile import Profile, Trace, add_profiles
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import counted, listed, percent
from valgrind_lsp.run.inlining import ReadableBinaries
from valgrind_lsp.workspace.workspace import real_path

MAX_RANKS = 16  # Whose lines are kept apart; every rank's total is.

_NOTABLE_SHARE = 0.05
_FORK = frozenset(("fork", "_Fork", "__fork", "__libc_fork"))


def with_profile(
    result: Result,
    files: Sequence[CostFile],
    ownership: Ownership,
    texts: Texts,
    *,
    is_own_run: bool,
) -> Result:
    programs = [file for file in files if _has_own_code(file.profile, ownership)] or list(files)
    kept = _without_forked_children(programs)
    if len({frozenset(file.profile.events) for file in kept}) > 1:
        raise Problem("These profiles count different events. Show them one at a time.")
    profile = localised(add_profiles([file.profile for file in kept]), ownership)
    if profile.trace:
        profile = _with_calls(profile, profile.trace, ownership, texts, is_own_run=is_own_run)
    else:
        profile = with_definitions(profile, texts)
    notes = [_share_outside(profile), *_graph_notes(profile)]
    if ranks := sorted({file.rank for file in kept if file.rank is not None}):
        parts = {
            r: add_profiles([replace(f.profile, trace=None) for f in kept if f.rank == r])
            for r in ranks
        }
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


def _with_calls(
    profile: Profile, trace: Trace, ownership: Ownership, texts: Texts, *, is_own_run: bool
) -> Profile:
    def owned(location: Location) -> Location | None:
        path = ownership.resolve_path(location.path)
        return (
            Location(path, location.line) if location.line and ownership.owns_path(path) else None
        )

    def may_read(binary: Path) -> bool:
        return is_own_run or ownership.workspace.can_read(real_path(binary))

    binaries = ReadableBinaries(may_read)
    return with_graph(profile, trace, texts, binaries, owned, keeps_levels=is_own_run)


def _graph_notes(profile: Profile) -> Iterator[str]:
    graph, event = profile.graph, profile.events[0]
    for cycle in graph.cycles if graph else ():
        if cycle.inclusive[event] >= _NOTABLE_SHARE * profile.totals[event]:
            names = listed(
                (f"`{short_name(profile.functions[m].name)}`" for m in cycle.members), most=5
            )
            doubt = " That may be an artefact of a shared function; `--separate-callers` tells."
            yield f"{names} call one another in a cycle.{doubt * cycle.may_be_artefact}"
    if graph and any(loop.estimate and loop.iterations is not None for loop in graph.loops):
        yield (
            "Machine iterations are those of the compiled loop, which an optimiser may have "
            "unrolled or vectorised. An unoptimised build (`--opt-level 0`) gives exact counts."
        )


def _has_own_code(profile: Profile, ownership: Ownership) -> bool:
    return any(map(ownership.owns_reported, profile.files))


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
        + " What your lines cause there is charged to them."
        * bool(profile.graph and profile.own_files)
    )
