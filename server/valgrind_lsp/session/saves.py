"""What a save does, in the order in which it happens."""

import asyncio
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.problem import Problem, Routine
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.pipeline.build_and_run import build_for, program_of
from valgrind_lsp.pipeline.fingerprint import fingerprint
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.pipeline.renewing import renewed
from valgrind_lsp.present.summary import summary
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.results import Entry
from valgrind_lsp.session.run_commands import RunCommands
from valgrind_lsp.session.runs import anchor_of, find_targets, key_of, run_and_show, show
from valgrind_lsp.session.saved_arguments import with_kept
from valgrind_lsp.session.session import Session
from valgrind_lsp.targets.choosing import NoProgram, TargetQuery
from valgrind_lsp.targets.lookup import may_run
from valgrind_lsp.targets.prebuilt import ConfiguredProgram
from valgrind_lsp.targets.target import Built, Target, Unrelated
from valgrind_lsp.tools import MEMORY, TOOLS
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace.config import CONFIG_NAME

SAVE_TIMEOUT_SECONDS = 30


class Saves:
    def __init__(self, session: Session, orders: RunCommands) -> None:
        self._session, self._orders = session, orders

    async def saved(self, path: Path, *, automatic: bool) -> None:
        session = self._session
        try:
            if await self._may_run(path, automatic=automatic):
                session.jobs.queue.add_save(self._job_for(path, automatic=automatic))
        except Problem as problem:
            session.reporter.start()
            session.reporter.problem(problem, on_save=True, automatic=automatic)
        finally:
            self._show_as_saved(path)

    def _job_for(self, path: Path, *, automatic: bool) -> Job:
        folders = tuple(self._session.folders.paths)
        return Job(self._check_files, {path: None}, automatic, folders=folders)

    async def _may_run(self, path: Path, *, automatic: bool) -> bool:
        session = self._session
        if path.name == CONFIG_NAME:
            session.look_again.set()
            session.workspace_of(path)  # Raises what is wrong with it.
            return False
        if (folder := session.folders.holding(path)) is None:
            return False
        allowed = session.consent.known(folder, session.settings)
        if allowed is False or not await may_run(session.workspace_of(path), path):
            return False
        if not allowed:  # The answer may be long in coming.
            self._show_as_saved(path)
        return await session.consent.given(folder, session.settings, automatic=automatic)

    def _show_as_saved(self, path: Path) -> None:
        self._session.documents.being_saved.discard(path)
        self._session.documents.reread(path)
        self._session.editor.redraw(costs=bool(self._session.views(path)))

    async def _check_files(self, job: Job) -> str:
        session = self._session
        outcomes: list[str] = []
        for path in list(job.saves):
            try:
                outcomes += await self._check_file(path, job)
            except NoProgram as nothing:
                session.editor.log(str(nothing))
            except Problem as problem:
                outcomes.append(session.reporter.failure(problem, job))
        for path, target in job.displaced.items():
            if path not in job.saves and target not in job.checked:
                again = self._job_for(path, automatic=job.automatic)
                again.is_second_try = True
                session.jobs.queue.add(again)
        return "; ".join(outcomes) or "No program contains the saved file."

    async def _check_file(self, path: Path, job: Job) -> list[str]:
        workspace = self._session.workspace_of(path)
        found = await find_targets(self._session, TargetQuery(workspace, workspace.root, path), job)
        outcomes: list[str] = []
        for target in (each for each in found.targets if each.identity not in job.checked):
            try:
                outcomes += await self._check_target(target, found.needing, job)
            except Unrelated:
                continue
            except Problem as problem:
                outcomes.append(self._session.reporter.failure(problem, job))
            job.checked.add(target.identity)
        return outcomes

    async def _check_target(self, target: Target, saved: Path | None, job: Job) -> list[str]:
        timeout = target.settings.timeout or SAVE_TIMEOUT_SECONDS
        options = replace(self._session.options(), on_save=True, timeout=timeout)
        built = await build_for(target, MEMORY, options, job.runner, saved)
        tools = await self._tools_for(target, built)
        return [await self._check_with(tool, target, built, options, job) for tool in tools]

    async def _tools_for(self, target: Target, built: Built) -> list[Tool]:
        results, configured = self._session.results, target.workspace.config.on_save
        program = await program_of(built)

        def is_wanted(tool: Tool) -> bool:
            if tool.profiles and results.get(key_of(target, tool)):
                return True
            return tool.runs_on_save(program) if configured is None else tool.name in configured

        tools = await asyncio.to_thread(list, filter(is_wanted, TOOLS.values()))
        # A program that lost its threads keeps no races from an earlier save.
        wanted = {tool.name for tool in tools}
        results.drop(
            lambda key, entry: (
                (key.root, key.subject) == target.identity
                and key.tool not in wanted
                and bool(entry.options and entry.options.on_save)
            )
        )
        return tools

    async def _check_with(
        self, tool: Tool, target: Target, built: Built, options: RunOptions, job: Job
    ) -> str:
        session, key, wanted = self._session, key_of(target, tool), with_kept(target)[0]
        # A change to the configuration, such as a longer limit, earns another try.
        if session.timed_out.get(key) == wanted:
            message = f"{tool.name} on {target.name} timed out before, so saves skip it."
            message += " Run it yourself once, or clear the results, to have it back."
            return session.reporter.problem(Routine(message))
        if tool.counts_instructions and not isinstance(target, ConfiguredProgram):
            built = await build_for(target, tool, options, job.runner)
        if tool.profiles and (last := session.results.get(key)) and (asked := last.options):
            options = replace(options, args=asked.args, tool_flags=asked.tool_flags)

        inputs = await asyncio.to_thread(fingerprint, wanted, built, options)
        if same := await self._same_as_before(tool, target, built, inputs):
            entry = Entry(same, anchor_of(target, built, job), options, inputs)
            result = await show(session, key, entry, job)
            session.reporter.remark(
                f"Nothing changed in {target.name} or its input, so {tool.name} did not run again."
            )
        else:
            result = await run_and_show(session, target, built, tool, options, job, inputs)
        if result.status is Status.TIMED_OUT:
            session.timed_out[key] = wanted
        if not job.automatic:
            self._orders.offer_help(target, tool, result)
        return summary(result)

    async def _same_as_before(
        self, tool: Tool, target: Target, built: Built, inputs: str | None
    ) -> Result | None:
        earlier = self._session.results.verdict_on(key_of(target, tool), inputs)
        return earlier and await asyncio.to_thread(renewed, earlier, target, built)
