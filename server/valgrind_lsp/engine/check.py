"""The only way to run anything: choose the targets, check each, and follow up on older marks."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.build.choosing import candidates_for, no_program_contains, one_of
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.build.target import Unrelated, Variant
from valgrind_lsp.engine.history import Entry
from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.engine.plan import variant_for
from valgrind_lsp.engine.request import Dropped, Failed, Key, Policy, Request, Reuse
from valgrind_lsp.engine.target_check import TargetCheck
from valgrind_lsp.model.case import Declaration
from valgrind_lsp.model.events import Event
from valgrind_lsp.model.problem import NoProgram, Problem, Question, TimedOutBefore
from valgrind_lsp.source.includes import with_includers
from valgrind_lsp.system.cache import cache_in_use
from valgrind_lsp.system.process import Cancellation, Runner
from valgrind_lsp.testing.frameworks import declarations
from valgrind_lsp.tools.catalogue import tool_for
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.workspace import Workspace

Events = AsyncGenerator[Event, None]


def check(
    request: Request, policy: Policy, ledger: Ledger, cancellation: Cancellation | None = None
) -> Events:
    """What the user must hear of is a `Failed` event. Only `Cancelled` and our bugs are raised."""
    return events_of(
        lambda runner: Check(policy, ledger, runner).run(request), policy, cancellation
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
                async with runner.prestarting_supervisors():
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


@dataclass
class Check:
    policy: Policy
    ledger: Ledger
    runner: Runner
    _handled: set[Entry] = field(default_factory=set)  # Those that this check made or vouched for.

    async def run(self, request: Request) -> None:
        problems = await self._attempt(request)
        for problem in problems:
            self.runner.tell(Failed(problem))
        can_go_on = all(isinstance(each, NoProgram | TimedOutBefore) for each in problems)
        if self.policy.follows_up and request.tools and request.query.file and can_go_on:
            await self._follow_up(request, request.query.file)

    async def targets_for(self, request: Request) -> list[TargetCheck]:
        query, known = request.query, request.answers
        if request.test and query.file:
            query = replace(query, part=_declaration(query.workspace, query.file, request.test))
        if self.policy.remembers:
            known = {**answers.recall(query.workspace.root).choices, **known}
        variants = [variant_for(tool_for(name), request) for name in request.tools]
        optimised = bool(variants) and all(variant.optimised for variant in variants)
        context = BuildContext(
            self.runner, known, optimised=optimised, prefers_tests=self.policy.is_unasked
        )
        found = await candidates_for(query, context)
        parts = request, self.policy, self.ledger, self.runner, self._handled
        checks = {t.name: TargetCheck(t, found.containing, *parts) for t in found.targets}
        if not request.just_one or len(checks) == 1:
            return list(checks.values())
        # Only the linker can tell which loose programs use a file.
        for name, each in list(checks.items()) if all(t.is_loose for t in found.targets) else ():
            try:
                await each.listing(variants[0] if variants else Variant())
            except Unrelated:
                del checks[name]
        if len(checks) > 1:
            return [checks[context.answer(one_of(list(checks)))]]
        return list(checks.values())

    async def _attempt(self, request: Request) -> list[Problem]:
        query, problems, is_related = request.query, list[Problem](), False
        try:
            checks = await self.targets_for(request)
        except Problem as problem:
            return [problem]
        for each in checks:
            with suppress(Unrelated):
                try:
                    if each.target.name not in request.skipped_targets:
                        await each.run()
                except Problem as problem:
                    problems.append(problem)
                is_related = True
        if not is_related:
            problems.append(
                no_program_contains(query.workspace, query.file or Path(query.name or ""))
            )
        return problems

    async def _follow_up(self, saved: Request, file: Path) -> None:
        """A mark goes when its fault is mended, so whatever made it has to run again."""
        workspace = saved.query.workspace
        users = await asyncio.to_thread(with_includers, workspace, file)
        text, has_run = workspace.read_source(file), bool(self._handled)
        again: dict[tuple[Key, int], list[Entry]] = defaultdict(list)
        for key, entry in self.ledger.entries_in(workspace.root):
            is_shown = entry.has_marks or entry.result.measurement
            if entry in self._handled or not is_shown or entry.sources.isdisjoint(users):
                continue
            if key.subject in saved.skipped_targets:
                continue
            if entry.can_repeat:
                again[key, id(entry.request)].append(entry)
            elif has_run and entry.result.texts.get(file, text) != text:
                self._drop(key, [entry])
        # The history has taken in the edit by now, so the save would look like one without any.
        reuse = Reuse.TESTS if self.policy.reuse is Reuse.TESTS_IF_EDITED else self.policy.reuse
        follower = replace(self, policy=replace(self.policy, reuse=reuse))
        for (key, _), entries in again.items():
            first = entries[0].request or saved
            request = replace(
                first,
                query=replace(first.query, workspace=workspace),
                tools=(key.tool,),
                only_cases=frozenset(case for entry in entries for case in entry.ids),
                valgrind_path=saved.valgrind_path,
            )
            problems = await follower._attempt(request)
            if real := [each for each in problems if not isinstance(each, NoProgram | Question)]:
                self.runner.tell(Failed(real[0]))
            else:  # Whatever did not run again is no longer there.
                self._drop(key, [entry for entry in entries if entry not in self._handled])

    def _drop(self, key: Key, entries: list[Entry]) -> None:
        if self.ledger.history(key.root, key.subject).drop(entries):
            self.runner.tell(Dropped(key))


def _declaration(workspace: Workspace, file: Path, name: str) -> Declaration:
    for found in declarations(file, workspace.read_source(file) or ""):
        if found.name == name:
            return found
    raise NoProgram(f"{file.name} has no test `{name}`. If it is new, save the file first.")
