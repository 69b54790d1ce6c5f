"""The work of a job: build targets, run tools on them, and keep the results."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.events import Event, Interim
from valgrind_lsp.model.problem import Cancelled, Problem, Question
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.model.words import listed
from valgrind_lsp.pipeline.request import Request
from valgrind_lsp.pipeline.running import build_for, build_one_of, program_of, run_tool
from valgrind_lsp.run.process import Runner
from valgrind_lsp.session.context import Context
from valgrind_lsp.session.kept import with_kept
from valgrind_lsp.session.questions import Questions
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.results import Entry, Key
from valgrind_lsp.targets.choosing import Candidates, Wish, candidates_for, no_program_contains
from valgrind_lsp.targets.projects.project import Discovery
from valgrind_lsp.targets.target import Built, Target, Unrelated
from valgrind_lsp.tools import MEMORY, TOOLS
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.config import CONFIG_NAME

SAVE_TIMEOUT_SECONDS = 30

Offer = Callable[[Target, Tool, Result], None]


class Runs:
    def __init__(self, context: Context, offer: Offer) -> None:
        self._editor, self._results = context.editor, context.results
        self._reporter, self._documents, self._offer = context.reporter, context.documents, offer
        self._questions = Questions(context)
        self._timed_out: dict[Key, Target] = {}

    def forget(self) -> None:
        self._timed_out.clear()
        self._questions.forget()

    async def candidates(
        self, wish: Wish, job: Job, runner: Runner, just_one: tuple[Tool, Request] | None = None
    ) -> Candidates:
        discovery = Discovery(runner, answers.recall(wish.workspace.root).choices)
        try:
            found = await candidates_for(wish, discovery)
            if just_one and len(found.targets) > 1:
                target, _ = await build_one_of(found, *just_one, discovery)
                return replace(found, targets=[target])
        except Question as question:
            raise self._questions.put(wish.workspace, question, job) from None
        return found

    async def for_command(
        self, candidates: Candidates, tool: Tool, request: Request, job: Job, runner: Runner
    ) -> str:
        outcomes = []
        for target in candidates.targets:
            with suppress(Unrelated):
                built = await build_for(target, tool, request, runner, candidates.needing)
                outcomes.append(await self._run(target, built, tool, request, job, runner))
        if not outcomes and candidates.needing:
            raise no_program_contains(candidates.targets[0].workspace, candidates.needing)
        return "; ".join(outcomes)

    async def for_save(
        self, save: Candidates, request: Request, job: Job, runner: Runner
    ) -> list[str]:
        outcomes: list[str] = []
        for target in (each for each in save.targets if each.identity not in job.checked):
            try:
                outcomes += await self._for_save(target, save.needing, request, job, runner)
            except Unrelated:
                continue
            except Problem as problem:
                outcomes += [self._reporter.problem(problem, on_save=True, automatic=job.automatic)]
            job.checked.add(target.identity)
        return outcomes

    async def _for_save(
        self, target: Target, saved: Path | None, request: Request, job: Job, runner: Runner
    ) -> list[str]:
        request = replace(request, timeout=target.settings.timeout or SAVE_TIMEOUT_SECONDS)
        built = await build_for(target, MEMORY, request, runner, saved)
        outcomes = []
        for tool in await self._tools_on_save(target, built):
            key = _key(target, tool)
            # A change to the configuration, such as a longer limit, earns another try.
            if self._timed_out.get(key) == with_kept(target)[0]:
                message = f"{tool.name} on {target.name} timed out before, so saves skip it."
                message += " Run it yourself once, or clear the results, to have it back."
                outcomes.append(self._reporter.problem(Problem(message), automatic=True))
                continue
            needs_its_own = tool.counts_instructions and target.is_loose
            program = await build_for(target, tool, request, runner) if needs_its_own else built
            asked = (entry := self._results.get(key)) and entry.request
            same = (
                replace(request, args=asked.args, tool_flags=asked.tool_flags)
                if asked and tool.profiles
                else request
            )
            outcomes.append(await self._run(target, program, tool, same, job, runner))
        return outcomes

    async def _tools_on_save(self, target: Target, built: Built) -> list[Tool]:
        configured = target.workspace.config.on_save
        program = await program_of(built)

        def is_wanted(tool: Tool) -> bool:
            if tool.profiles and self._results.get(_key(target, tool)):
                return True
            return tool.runs_on_save(program) if configured is None else tool.name in configured

        tools = await asyncio.to_thread(list, filter(is_wanted, TOOLS.values()))
        # A program that lost its threads keeps no races from an earlier save.
        wanted = {tool.name for tool in tools}
        self._results.drop(
            lambda key, entry: (
                (key.root, key.subject) == target.identity
                and key.tool not in wanted
                and bool(entry.request and entry.request.on_save)
            )
        )
        return tools

    async def _run(
        self, target: Target, built: Built, tool: Tool, request: Request, job: Job, runner: Runner
    ) -> str:
        key = _key(target, tool)
        anchor = next(iter(job.saves or built.texts), target.workspace.root / CONFIG_NAME)
        job.program = target.identity

        def stream(event: Event) -> None:
            if isinstance(event, Interim):
                self._results.stream(key, Entry(event.result, anchor))
                self._editor.redraw()

        self._documents.refresh(built.texts)
        unsaved = [] if job.saves else self._documents.unsaved(built.texts)
        wanted, note = with_kept(target)
        job.listeners.append(stream)
        try:
            result = await run_tool(wanted, built, tool, request, runner)
        finally:
            job.listeners.remove(stream)
        self._documents.refresh(result.texts)
        result = replace(result, notes=(*result.notes, note)) if note else result
        if unsaved:
            names = listed(path.name for path in unsaved)
            result = result.doubted(f"The unsaved changes in {names} were not checked. Save first.")
        if result.status is Status.CANCELLED and (job.saves or not result.has_content):
            raise Cancelled
        if result.status is not Status.FAILED:
            result = self._results.finish(key, Entry(result, anchor, request))
            for file in target.workspace.suppression_files():
                self._reporter.problems.pop(file, None)
        self._timed_out.pop(key, None)
        if job.saves and result.status is Status.TIMED_OUT:
            self._timed_out[key] = wanted
        outcome = self._reporter.result(result, job)
        checked = [] if result.problem else [anchor]
        self._editor.redraw(costs=tool.profiles, checked=checked)
        if job.saves and not job.automatic:
            self._offer(target, tool, result)
        return outcome


def _key(target: Target, tool: Tool) -> Key:
    return Key(target.workspace.root, target.name, tool.name)
