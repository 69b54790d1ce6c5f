"""What a save does, in the order in which it happens."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.model.problem import Problem, TimedOutBefore
from valgrind_lsp.model.result import Result
from valgrind_lsp.pipeline.build_and_run import build_for, program_of
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.pipeline.selection import Selection
from valgrind_lsp.present.summary import progress_summary
from valgrind_lsp.session.consent import Consent
from valgrind_lsp.session.job import SaveJob
from valgrind_lsp.session.notifier import Notifier
from valgrind_lsp.session.queue import Queue
from valgrind_lsp.session.results import Results
from valgrind_lsp.session.run_commands import RunCommands
from valgrind_lsp.session.runs import Runs, anchor_of, key_of, version_of
from valgrind_lsp.session.saved_arguments import with_saved_arguments
from valgrind_lsp.session.unchanged import fingerprint_of, reused
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.targets.choosing import NoProgram, TargetQuery
from valgrind_lsp.targets.lookup import may_run
from valgrind_lsp.targets.prebuilt import ConfiguredProgram
from valgrind_lsp.targets.target import Built, Target, Unrelated
from valgrind_lsp.tools.common.catalogue import MEMORY, TOOLS
from valgrind_lsp.tools.common.tool import Tool
from valgrind_lsp.workspace.config import CONFIG_NAME

SAVE_TIMEOUT_SECONDS = 30

_log = logging.getLogger(__name__)


@dataclass
class Saves:
    workspaces: Workspaces
    consent: Consent
    queue: Queue
    runs: Runs
    results: Results
    notifier: Notifier
    commands: RunCommands
    show_as_saved: Callable[[Path], None]

    async def saved(self, path: Path, *, automatic: bool) -> None:
        _log.info("%s was saved %s", path, "automatically" if automatic else "by the user")
        try:
            if await self._may_run(path, automatic=automatic):
                self.queue.add(self._job_for(path, automatic=automatic))
        except Problem as problem:
            self.notifier.reset()
            self.notifier.problem(problem, on_save=True, automatic=automatic)
        finally:
            self.show_as_saved(path)

    async def _may_run(self, path: Path, *, automatic: bool) -> bool:
        if path.name == CONFIG_NAME:
            self.workspaces.of(path)  # Raises what is wrong with it.
            return False
        if (folder := self.workspaces.folder_of(path)) is None:
            return False
        allowed = self.consent.known(folder)
        if allowed is False or not await may_run(self.workspaces.of(path), path):
            return False
        if allowed is None:  # We have to ask, and the marks should not wait for the answer.
            self.show_as_saved(path)
        return await self.consent.given(folder, automatic=automatic)

    def _job_for(self, path: Path, *, automatic: bool) -> SaveJob:
        folders = tuple(self.workspaces.folders)
        return SaveJob(self._check_files, [path], folders, automatic=automatic)

    async def _check_files(self, job: SaveJob) -> str:
        outcomes: list[str] = []
        for path in filter(self.workspaces.folder_of, job.files):  # Its folder may be closed now.
            try:
                outcomes += await self._check_file(path, job)
            except NoProgram as nothing:
                self.notifier.remark(str(nothing))
            except Problem as problem:
                outcomes.append(self.notifier.job_failed(problem, job))
        for path, target in job.interrupted.items():
            if path not in job.files and target not in job.checked:
                retry = self._job_for(path, automatic=job.automatic)
                retry.is_retry = True
                self.queue.add(retry)
        return "; ".join(outcomes) or "No program contains the saved file."

    async def _check_file(self, path: Path, job: SaveJob) -> list[str]:
        workspace = self.workspaces.of(path)
        job.root = workspace.root
        found = await self.runs.find_targets(TargetQuery(workspace, workspace.root, path), job)
        outcomes: list[str] = []
        for target in (each for each in found.targets if each.identity not in job.checked):
            try:
                outcomes += await self._check_target(target, found.needing, job)
            except Unrelated:
                continue
            except Problem as problem:
                outcomes.append(self.notifier.job_failed(problem, job))
            job.checked.add(target.identity)
        return outcomes

    async def _check_target(self, target: Target, saved: Path | None, job: SaveJob) -> list[str]:
        timeout = target.settings.timeout or SAVE_TIMEOUT_SECONDS
        options = replace(self.runs.options(), on_save=True, timeout=timeout)
        selection = await asyncio.to_thread(Selection.of, with_saved_arguments(target)[0], options)
        needed = target
        if selection:
            # Of two files saved together, the second one's edit is known before its turn comes.
            is_alone = not job.automatic and len(job.files) == 1
            needed = await asyncio.to_thread(selection.for_save, saved, may_be_unedited=is_alone)
        built = await build_for(needed, MEMORY, options, job.runner, saved)
        if (
            selection
            and (wider := await asyncio.to_thread(selection.after_build, target)) is not needed
        ):
            needed, built = wider, await build_for(wider, MEMORY, options, job.runner, saved)
        outcomes = []
        for tool in await self._tools_for(target, built, selection):
            if tool.sanitizers and target.can_be_sanitized:
                outcomes += await self._check_sanitized(tool, needed, selection, options, job)
            elif selection and not tool.profiles:
                outcomes.append(await self._check_affected(tool, selection, built, job))
            else:
                if needed is not target:  # A profile is of all the tests.
                    needed = target
                    built = await build_for(target, MEMORY, options, job.runner, saved)
                outcomes.append(await self._check_with(tool, target, built, options, job))
        return outcomes

    async def _check_sanitized(
        self,
        tool: Tool,
        target: Target,
        selection: Selection | None,
        options: RunOptions,
        job: SaveJob,
    ) -> list[str]:
        """One that the configuration does not ask for speaks up only if it has something to add."""
        key, is_unasked = key_of(target, tool), target.workspace.config.on_save is None
        options = replace(options, is_second_opinion=is_unasked and tool.finds_leaks)
        try:
            if is_unasked and key_of(target, MEMORY) in self.runs.timed_out:
                raise Problem("The program does not end in time.")
            built = await build_for(target, tool, options, job.runner)
        except Problem as problem:
            if not is_unasked:
                raise
            self.results.drop(lambda each, _: replace(each, cut_short=False) == key)
            self.notifier.remark(f"{tool.name} did not run. {problem}")
            self.runs.editor.redraw()
            return []
        if selection:
            return [await self._check_affected(tool, selection, built, job)]
        outcome = await self._check_with(tool, target, built, options, job)
        stored = self.results.get(key)
        return (
            [outcome]
            if not options.is_second_opinion or (stored and stored.result.findings)
            else []
        )

    async def _check_affected(
        self, tool: Tool, selection: Selection, built: Built, job: SaveJob
    ) -> str:
        target, options = selection.target, selection.options
        job.running_target = target.identity
        result = await self.runs.run_and_show(
            target, built, tool, options, job, selection=selection
        )
        self.commands.after_save(target, tool, result, job)
        return progress_summary(result)

    async def _tools_for(
        self, target: Target, built: Built, selection: Selection | None
    ) -> list[Tool]:
        configured = target.workspace.config.on_save
        each_once = {
            test.built.program: test.built for test in built.tests if not test.built.is_wrapper
        }
        programs = [await program_of(target, each) for each in each_once.values() or [built]]

        def is_wanted(tool: Tool) -> bool:
            if tool.profiles and self.results.get(key_of(target, tool)):
                return True  # Refresh the profile that the user asked for.
            if configured is not None:
                return tool.name in configured
            was_wanted = selection is not None and tool.name in selection.tools_of_unbuilt()
            return was_wanted or any(map(tool.runs_on_save, programs))

        tools = await asyncio.to_thread(list, filter(is_wanted, TOOLS.values()))
        # If a program no longer has threads, say, the races from an earlier save must go.
        wanted = {tool.name for tool in tools}
        self.results.drop(
            lambda key, stored: (
                (key.root, key.subject) == target.identity
                and key.tool not in wanted
                and stored.is_from_save
            )
        )
        return tools

    async def _check_with(
        self, tool: Tool, target: Target, built: Built, options: RunOptions, job: SaveJob
    ) -> str:
        key, (adjusted, _) = key_of(target, tool), with_saved_arguments(target)
        if tool.counts_instructions and not isinstance(target, ConfiguredProgram):
            built = await build_for(target, tool, options, job.runner)
        if tool.profiles and (last := self.results.get(key)) and last.options:
            options = replace(options, args=last.options.args, tool_flags=last.options.tool_flags)

        fingerprint = await asyncio.to_thread(fingerprint_of, adjusted, built, options)
        if self.runs.timed_out.get(key) == version_of(adjusted, built, fingerprint):
            message = f"{tool.name} on {target.name} timed out before, so saves skip it"
            return self.notifier.problem(TimedOutBefore(f"{message} until the program changes."))
        result = await self._reuse(tool, target, built, fingerprint, job) if job.automatic else None
        if result is None:
            job.running_target = target.identity
            result = await self.runs.run_and_show(target, built, tool, options, job, fingerprint)
        if not options.is_second_opinion:
            self.commands.after_save(target, tool, result, job)
        return progress_summary(result)

    async def _reuse(
        self, tool: Tool, target: Target, built: Built, fingerprint: str | None, job: SaveJob
    ) -> Result | None:
        """Show the last result again, if the build made the very same program."""
        key = key_of(target, tool)
        if (last := self.results.last_whole_run(key)) is None:
            return None
        if (same := await asyncio.to_thread(reused, last, fingerprint, target, built)) is None:
            return None
        stored = replace(last, result=same, anchor=anchor_of(target, built, job))
        result = await self.runs.show(key, stored, job)
        self.notifier.remark(f"Nothing changed in {target.name}, so {tool.name} did not run again.")
        return result
