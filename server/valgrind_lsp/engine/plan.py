"""Decide which tools run on which cases, and which last results still hold. Nothing here runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import accumulate, compress, filterfalse
from pathlib import Path

from valgrind_lsp.build.target import Variant
from valgrind_lsp.engine.history import Entry, History
from valgrind_lsp.engine.request import Policy, Request, Reuse
from valgrind_lsp.model.case import Case, program_in
from valgrind_lsp.model.notes import Note, OnlyWaits, RacesUnchecked, SynchronisationUnseen
from valgrind_lsp.model.result import Shard
from valgrind_lsp.model.status import Status
from valgrind_lsp.registry import DEFAULT_TOOL, ROLES
from valgrind_lsp.testing.batches import Batch, for_a_profile
from valgrind_lsp.tools.catalogue import TOOLS, tool_for
from valgrind_lsp.tools.tool import Program, Tool
from valgrind_lsp.workspace.config import Config

HEAD_START_SECONDS = 2  # Of runs after the first. The other programs wait meanwhile.


@dataclass(frozen=True, slots=True)
class Pass:
    """One tool, over some of a target's cases."""

    tool: Tool
    cases: frozenset[str] | None = None  # None for all.
    is_second_opinion: bool = False  # It only adds to memcheck, and may fail without a fuss.


@dataclass(frozen=True, slots=True)
class Plan:
    to_run: list[Batch]
    kept: list[Entry]  # Their results still hold.


@dataclass(frozen=True, slots=True)
class HeadStart:
    """What a save builds and runs before it builds the other programs."""

    programs: frozenset[str]  # By name.
    cases: frozenset[str] | None = None  # None for all of theirs.


def tools_on_save(config: Config) -> tuple[str, ...]:
    return ROLES if config.on_save is None else tuple(config.on_save)


def variant_for(tool: Tool, request: Request) -> Variant:
    is_profile = tool.counts_instructions
    optimised = is_profile and request.may_optimise
    return Variant(is_profile, request.opt_level, optimised, tool.sanitizers)


def passes(
    wanted: Collection[str],
    programs: Mapping[str, Program],
    config: Config,
    marked: Set[tuple[str, str]],
    policy: Policy,
) -> Iterator[Pass]:
    """`programs` has that of each case. `marked` has each tool and case that now has findings."""
    configured = [TOOLS[name] for name in config.on_save or ()]
    by_program = {role for role in wanted if role in ROLES} - {each.role for each in configured}
    alike = {id(program): program for program in programs.values()}  # Many cases share one.
    suited = {
        key: [t for t in TOOLS.values() if t.role in by_program and t.runs_on_save(program)]
        for key, program in alike.items()
    }

    def applies(tool: Tool, case: str) -> bool:
        usual = suited[id(programs[case])]
        has_marks = (tool.name, case) in marked
        if tool in usual or (has_marks and not tool.cannot_judge_races(programs[case])):
            return True
        # A user who asks for a check gets one, even where a save would see no use in it.
        is_last_resort = tool is tool_for(tool.role or tool.name) and not policy.is_unasked
        return is_last_resort and all(each.role != tool.role for each in usual)

    for tool in TOOLS.values():
        if tool.name in wanted or (tool in configured and tool.role in wanted):
            yield Pass(tool)
        elif tool.role in by_program:
            cases = frozenset(case for case in programs if applies(tool, case))
            both = {tool, tool_for("memory")}
            is_second = (
                tool.role == "memory"
                and len(both) > 1
                and all(both <= set(each) for each in suited.values())
            )
            if cases:
                yield Pass(tool, None if len(cases) == len(programs) else cases, is_second)


def unchecked_races(programs: Mapping[str, Program], covered: Set[tuple[str, str]]) -> list[Note]:
    """For the programs that have threads, and no tool to check them."""
    checked = {case for tool, case in covered if TOOLS[tool].role == "threads"}
    left = {id(program): program for case, program in programs.items() if case not in checked}
    with_threads = (p for p in left.values() if p.binary.starts_threads or p.binary.futex_locks)
    reasons = map(tool_for("threads").cannot_judge_races, with_threads)
    means = (each.means for each in reasons if isinstance(each, SynchronisationUnseen))
    return [RacesUnchecked(each) for each in dict.fromkeys(means)]


def batches_for(
    cases: Sequence[Case], only: Set[str] | None, shard: Shard | None, tool: Tool
) -> tuple[list[Batch], list[Batch]]:
    """All that can be run or kept by itself, and those of them that are asked for."""
    batches = list(for_a_profile(cases) if tool.profiles else map(Batch.of, cases))
    chosen = [each for each in batches if each.first.is_chosen]
    # By name, so that every machine makes the same split, whatever it remembers.
    part, parts = shard or (1, 1)
    names = set(sorted({each.name for each in chosen})[part - 1 :: parts])
    mine = (each for each in chosen if each.name in names)
    return batches, [each for each in mine if only is None or not only.isdisjoint(each.ids)]


def plan(
    tool: Tool,
    recipes: Mapping[Batch, str],
    wanted: Sequence[Batch],
    history: History,
    required: Set[Entry],
    policy: Policy,
) -> Plan:
    """`recipes` has all the batches, in their order. The `required` entries do not hold."""

    def last(batch: Batch) -> Entry | None:
        return history.last.get((tool.name, batch.first.id))

    def holds(batch: Batch) -> bool:
        entry = last(batch)
        if entry is None or entry.recipe != recipes[batch]:
            return False
        is_same_run = all(history.last.get((tool.name, each)) is entry for each in batch.ids)
        is_test = batch.test is not None and not tool.profiles
        return is_same_run and not is_due(entry, required, policy, is_test=is_test)

    due = [batch for batch in recipes if not holds(batch)]
    renewed = {fixture for batch in due if batch.test for fixture in batch.test.sets_up}
    stale = {*due, *(b for b in wanted if b.test and renewed & b.test.fixtures)}
    if tool.profiles and not stale.isdisjoint(wanted):  # A profile is of all the cases at once.
        stale = set(wanted)
    asked = set(wanted)
    helpers = {name for batch in asked & stale for name in batch.first.fixtures}
    to_run = [b for b in recipes if (b in asked and b in stale) or b.name in helpers]
    kept = filter(None, map(last, filterfalse(set(to_run).__contains__, wanted)))
    return Plan(to_run, list(dict.fromkeys(kept)))


def is_due(entry: Entry, required: Set[Entry], policy: Policy, *, is_test: bool = True) -> bool:
    if entry.is_slow and policy.skips_slow:
        return False
    if policy.reuse is Reuse.NOTHING or not (is_test or policy.reuse is Reuse.TESTS_AND_PROGRAMS):
        return True
    if entry in required or not entry.is_current:
        return True
    if entry.result.verdict.problem:
        would_recur = entry.result.status is Status.TIMED_OUT or isinstance(
            entry.result.verdict.problem, OnlyWaits
        )
        return not (policy.skips_slow and would_recur)
    # The command line reports only what it has seen itself.
    return bool(entry.result.findings) and not (policy.streams and entry.can_suppress)


def programs_to_spare(
    programs: Sequence[Path], history: History, required: Set[Entry], policy: Policy
) -> frozenset[str]:
    """The names of those that need not be built, as none of their tests has to run."""
    checks = (entry for entry in history.entries() if entry.is_listed)
    due = {name for entry in checks if is_due(entry, required, policy) for name in entry.programs}
    settled = [each.name for each in programs if each in history.programs and each.name not in due]
    if len(settled) == len(programs):  # One build still tells whether the file compiles.
        del settled[:1]
    return frozenset(settled) - {each.name for each in programs if each not in history.programs}


def head_start(
    tests: Set[str], saved: Path, history: History, required: Set[Entry], policy: Policy
) -> HeadStart | None:
    """`tests` names the test programs to be built. None if nothing points to one of them."""
    last = [each for each in history.entries(DEFAULT_TOOL) if each.is_listed]
    near = (e for e in last if e.ran_the_edit and program_in(e.ids[0]) in tests)
    if due := [each for each in near if is_due(each, required, policy)]:
        # One with marks tells whether the edit has mended them.
        due.sort(key=lambda each: (not each.has_marks, each.seconds))
        alike = [each for each in due if each.programs == due[0].programs]
        spent = accumulate((each.seconds for each in alike[1:]), initial=0.0)
        quick = compress(alike, (seconds <= HEAD_START_SECONDS for seconds in spent))
        return HeadStart(due[0].programs, frozenset(case for e in quick for case in e.ids))
    # Of a program that has never run, only the name tells anything.
    new = tests - {name for each in last for name in each.programs}
    named = [name for name in new if saved.stem.lower() in name.lower()]
    return HeadStart(frozenset([min(sorted(named), key=len)])) if named else None
