"""The only way to run anything: choose the targets, check each, and follow up on older marks."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.build.choosing import PROGRAM, candidates_for, no_program_contains, one_of
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.build.target import Unrelated, Variant
from valgrind_lsp.engine.history import Entry
from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.engine.plan import variant_for
from valgrind_lsp.engine.request import Failed, Key, Policy, Request, Reuse, Tally
from valgrind_lsp.engine.target_check import TargetCheck
from valgrind_lsp.engine.tool_pass import CheckContext
from valgrind_lsp.model.case import Declaration
from valgrind_lsp.model.events import Event
from valgrind_lsp.model.problem import NoProgram, NoTest, Problem, Question
from valgrind_lsp.source.includes import with_includers
from valgrind_lsp.system.cache import cache_in_use
from valgrind_lsp.system.process import Cancellation, Runner
from valgrind_lsp.system.supervision import get_ready
from valgrind_lsp.testing.frameworks import declarations
from valgrind_lsp.tools.catalogue import TOOLS, tool_for
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.config import TargetSettings
from valgrind_lsp.workspace.workspace import Workspace

Events = AsyncGenerator[Event, None]


def check(
    request: Request, policy: Policy, ledger: Ledger, cancellation: Cancellation | None = None
) -> Events:
    """What the user must hear of is a `Failed` event. Only `Cancelled` and our bugs are raised."""
    return events_of(
        lambda runner: _run(request, CheckContext(policy, ledger, runner)), policy, cancellation
    )


async def events_of(
    work: Callable[[Runner], Awaitable[None]], policy: Policy, cancellation: Cancellation | None
) -> Events:
    """All that the work tells its runner. If the reader gives up, the work is stopped."""
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    runner = Runner(
        events.put_nowait, policy.sandbox, cancellation or Cancellation(), policy.is_background
    )

    async def perform() -> None:
        try:
            with cache_in_use():
                get_ready()
                await work(runner)
        finally:
            events.put_nowait(None)

    task = asyncio.create_task(perform())
    try:
        while event := await events.get():
            yield event
        await task
    finally:
        task.cancel()
        await asyncio.wait([task])


async def targets_for(request: Request, context: CheckContext) -> list[TargetCheck]:
    query, known, policy = request.query, request.answers, context.policy
    if request.test and query.file:
        query = replace(query, part=_declaration(query.workspace, query.file, request.test))
    if policy.remembers:
        known = {**answers.recall(query.workspace.users.root).choices, **known}
    variants = [variant_for(tool_for(name), request) for name in request.tools] or [Variant()]
    optimised = all(variant.optimised for variant in variants)
    prefers_tests = policy.is_unasked or query.tests
    building = BuildContext(context.runner, known, optimised=optimised, prefers_tests=prefers_tests)
    found = await candidates_for(query, building)
    checks = {t.name: TargetCheck(t, found.containing, request, context) for t in found.targets}
    if request.just_one and len(checks) > 1 and all(each.is_loose for each in found.targets):
        for name in list(checks):  # Only the linker can tell which loose programs use a file.
            try:
                await checks[name].listing(variants[0])
            except Unrelated:
                del checks[name]
    if request.just_one and len(checks) > 1:
        return [checks[building.answer(one_of(list(checks)))]]
    return list(checks.values())


async def _run(request: Request, context: CheckContext) -> None:
    problems = await _attempt(request, context, context.runner.tell)
    for problem in problems:
        context.runner.tell(Failed(problem))
    can_go_on = all(isinstance(each, NoProgram) for each in problems)
    if context.policy.follows_up and request.tools and request.query.file and can_go_on:
        await _follow_up(request, request.query.file, context)


async def _attempt(
    request: Request, context: CheckContext, count: Callable[[Tally], None] = lambda _: None
) -> list[Problem]:
    """One target's problem does not hold up the others."""
    try:
        checks = await targets_for(request, context)
    except Problem as problem:
        return [problem]
    problems, unrelated = [], 0
    due = {c.target.name: c for c in checks if c.target.name not in request.skipped_targets}
    done, waiting = frozenset[str](), frozenset(due)
    count(Tally(done, waiting))
    for name, each in due.items():
        done, waiting = done | {name}, waiting - {name}
        try:
            await each.run()
        except Unrelated:
            unrelated, done = unrelated + 1, done - {name}
        except Problem as problem:
            problems.append(problem)
        count(Tally(done, waiting))
    if unrelated == len(checks):
        query = request.query
        return [no_program_contains(query.workspace, query.file or Path(query.name or ""))]
    return problems


async def _follow_up(saved: Request, file: Path, context: CheckContext) -> None:
    """A mark goes when its fault is mended, so whatever made it has to run again."""
    workspace, policy = saved.query.workspace, context.policy
    shown = [
        (key, entry)
        for key, entry in context.ledger.entries_in(workspace.root)
        if entry.has_marks or entry.result.measurement
        if entry not in context.handled and _target_of(entry) not in saved.skipped_targets
    ]
    if not shown:  # As after most saves, which then need no search for the file's includers.
        return
    users = await asyncio.to_thread(with_includers, workspace, file)
    text, has_run = workspace.read_source(file), bool(context.handled)
    again: dict[tuple[Key, int], list[Entry]] = defaultdict(list)
    for key, entry in shown:
        if entry.sources.isdisjoint(users):
            continue
        globs = workspace.config.targets.get(_target_of(entry), TargetSettings()).sources
        if globs is not None and not workspace.matches(file, globs):
            continue  # The user has said which saves may run that target.
        if entry.can_repeat:
            again[key, id(entry.request)].append(entry)
        elif has_run and entry.result.texts.get(file, text) != text:
            context.drop(key, [entry])
    if policy.reuse is Reuse.TESTS_IF_EDITED:  # By now the history has taken in the edit.
        context = replace(context, policy=replace(policy, reuse=Reuse.TESTS))
    for (key, _), entries in again.items():
        first, cases = entries[0].request or saved, (case for e in entries for case in e.ids)
        request = replace(
            first,
            query=replace(first.query, workspace=workspace),
            tools=(key.tool,),
            only_cases=None if TOOLS[key.tool].profiles else frozenset(cases),
            valgrind_path=saved.valgrind_path,
        )
        problems = await _attempt(request, context)
        if real := [
            each for each in problems if not isinstance(each, NoProgram | NoTest | Question)
        ]:
            context.runner.tell(Failed(real[0]))
        else:  # Whatever did not run again is no longer there.
            context.drop(key, [entry for entry in entries if entry not in context.handled])


def _target_of(entry: Entry) -> str:
    return entry.request.answers[PROGRAM][0] if entry.request else ""


def _declaration(workspace: Workspace, file: Path, name: str) -> Declaration:
    for found in declarations(file, workspace.read_source(file) or ""):
        if found.name == name:
            return found
    raise NoProgram(f"{file.name} has no test `{name}`. If it is new, save the file first.")
