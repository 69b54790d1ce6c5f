"""Start a built program: its command line, its environment, its input and its folder."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from valgrind_lsp.pipeline.isolation import isolated
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.pipeline.suppressing import files_for_valgrind
from valgrind_lsp.run import valgrind
from valgrind_lsp.run.installation import find_valgrind
from valgrind_lsp.run.launching import SRUN_ENVIRONMENT, is_srun, launcher_words
from valgrind_lsp.run.process import Command, Outcome, Runner, Stop, Watcher
from valgrind_lsp.run.scratch import MAX_WRITTEN_BYTES, Scratch
from valgrind_lsp.run.stdin import Input
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.tools.common.tool import Preparation, Program, Tool
from valgrind_lsp.workspace.config import words


@dataclass(frozen=True, slots=True)
class Ending:
    """How a launch ended."""

    command: Command
    outcome: Outcome
    scratch: Scratch | None
    lacked_input: bool

    @property
    def stopped(self) -> Stop | None:
        if self.scratch and self.outcome.exit_code == -signal.SIGXFSZ:
            return Stop.WROTE_TOO_MUCH
        return self.outcome.stopped


@dataclass(frozen=True)
class Launch:
    """All that is needed to run one built program under one tool."""

    target: Target
    built: Built
    program: Program
    tool: Tool
    extras: Preparation
    options: RunOptions
    stdin: Input

    @property
    def args(self) -> tuple[str, ...]:
        given = words(self.target.settings.args) if self.options.args is None else self.options.args
        return (*self.built.args, *given)

    @property
    def cannot_be_repeated(self) -> bool:
        """What was typed or piped cannot be given again."""
        reads_once = self.stdin.start is None and self.program.binary.may_read_input
        return reads_once or bool(self.options.debugger_flags)

    @property
    def may_prompt(self) -> bool:
        return bool(self.options.debugger_flags) or (
            self.cannot_be_repeated and self.stdin.is_terminal
        )

    def valgrind_words(self, reports: ReportFolder, extra_flags: Sequence[str] = ()) -> list[str]:
        workspace, settings, options = self.target.workspace, self.target.settings, self.options
        suppressions = () if self.tool.profiles else files_for_valgrind(workspace, reports.path)
        chosen = options.valgrind_path
        return [
            # What a launcher starts may be in a container, with a Valgrind of its own.
            (chosen or "valgrind") if settings.launcher else find_valgrind(chosen),
            f"--tool={self.tool.name}",
            *valgrind.common_flags(self.program.binary),
            *self.tool.flags(reports, workspace.config.options),
            *self.extras.flags,
            *extra_flags,
            *(f"--suppressions={file}" for file in suppressions),
            *(["--gen-suppressions=all"] if options.streams and not self.tool.profiles else []),
            *options.tool_flags,
            *options.debugger_flags,
            *words(settings.valgrind_args),
        ]

    async def run(
        self,
        runner: Runner,
        before_program: Sequence[str],
        *,
        env: Mapping[str, str | None] | None = None,
        watcher: Watcher | None = None,
        quiet: bool = False,
    ) -> Ending:
        target, options = self.target, self.options
        environment = {**self._environment(), **(env or {})}
        launcher = launcher_words(words(target.settings.launcher), environment)
        if is_srun(launcher):
            environment |= SRUN_ENVIRONMENT
        async with isolated(target, self.built, self.args, runner.confinement) as isolation:
            scratch = isolation.scratch

            async def watch() -> Stop | None:
                if scratch is not None and await asyncio.to_thread(scratch.is_overfull):
                    return Stop.WROTE_TOO_MUCH
                return await watcher() if watcher else None

            command = Command(
                [*launcher, *before_program, str(self.built.program), *self.args],
                isolation.cwd,
                environment,
                self.stdin.descriptor,
                timeout=options.timeout,
                max_file_bytes=MAX_WRITTEN_BYTES if scratch else 0,
                terminal=options.terminal,
                quiet=quiet or options.quiet,
                is_background=options.is_background,
                confinement=isolation.confinement,
                stops_on_interrupt=is_srun(launcher),
            )
            outcome = await runner.run(command, watch)
        # A launcher reads its input to pass it on, whether or not the program wants any.
        lacked_input = self.stdin.was_wanted_in_vain and not target.settings.launcher
        return Ending(command, outcome, scratch, lacked_input)

    def _environment(self) -> dict[str, str | None]:
        ours = {**valgrind.DEFAULT_ENVIRONMENT, **self.tool.environment, **self.extras.defaults}
        defaults = {name: value for name, value in ours.items() if name not in os.environ}
        needed, chosen = self.built.env, self.target.settings.env
        env = {**defaults, **valgrind.ENVIRONMENT, **needed, **chosen}
        for name in needed.keys() & chosen.keys():
            if name.endswith("PATH") and (folders := needed[name]):
                env[name] = folders + os.pathsep + chosen[name]
        for name, first in self.extras.searches.items():
            env[name] = os.pathsep.join(
                filter(None, [first, env.get(name) or os.environ.get(name)])
            )
        return env
