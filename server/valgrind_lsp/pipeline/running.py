"""Run a built program under one Valgrind tool."""

import asyncio
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.formats.reading import Evidence
from valgrind_lsp.model.events import Interim, Step
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.pipeline.environment import environment_for
from valgrind_lsp.pipeline.interpreting import OwnRun, interpret
from valgrind_lsp.pipeline.request import Request
from valgrind_lsp.pipeline.suites import run_tests
from valgrind_lsp.pipeline.suppressing import files_for_valgrind
from valgrind_lsp.pipeline.verdict import Attempt, judged, refused
from valgrind_lsp.run import valgrind
from valgrind_lsp.run.binary import inspect_binary
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.installation import find_valgrind
from valgrind_lsp.run.launching import launcher_words
from valgrind_lsp.run.process import Command, Runner, Stop
from valgrind_lsp.run.scratch import MAX_WRITTEN_BYTES, Scratch, make_scratch
from valgrind_lsp.run.stdin import Input, open_input
from valgrind_lsp.run.symptoms import obstacle_in_binary
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.run.worker import offload
from valgrind_lsp.source.includes import string_literals
from valgrind_lsp.targets.choosing import Candidates, no_program_contains, one_of
from valgrind_lsp.targets.projects.project import Discovery
from valgrind_lsp.targets.target import Built, Target, Unrelated, Variant
from valgrind_lsp.tools.tool import Preparation, Program, Tool
from valgrind_lsp.workspace.config import words

MAX_STREAMED_BYTES = 512 * 1024  # A larger report is read once, at the end.


async def build_for(
    target: Target, tool: Tool, request: Request, runner: Runner, needing: Path | None = None
) -> Built:
    if not target.settings.launcher:
        find_valgrind(request.valgrind_path)  # No use building without it.
    return await target.build(runner, Variant(tool.counts_instructions, request.opt_level), needing)


async def build_one_of(
    candidates: Candidates, tool: Tool, request: Request, discovery: Discovery
) -> tuple[Target, Built]:
    targets, needing = candidates.targets, candidates.needing
    if len(targets) > 1 and not all(target.is_loose for target in targets):
        name = discovery.answer(one_of([target.name for target in targets]))
        targets = [target for target in targets if target.name == name]
    fitting = {}
    for target in targets:  # Only the linker can tell which loose programs use a file.
        with suppress(Unrelated):
            built = await build_for(target, tool, request, discovery.runner, needing)
            fitting[target.name] = target, built
    if not fitting:
        raise no_program_contains(targets[0].workspace, needing or Path())
    name, *others = fitting
    return fitting[discovery.answer(one_of([name, *others])) if others else name]


async def program_of(built: Built) -> Program:
    return Program(await asyncio.to_thread(inspect_binary, built.program), built.texts)


async def run_tool(
    target: Target, built: Built, tool: Tool, request: Request, runner: Runner
) -> Result:
    if built.tests:
        return await run_tests(
            target, built, request, runner, lambda t, b, r: run_tool(t, b, tool, r, runner)
        )
    program = await program_of(built)
    if obstacle := obstacle_in_binary(
        program.binary, needs_dynamic_linking=not tool.counts_instructions
    ):
        return refused(target, built, tool, obstacle)
    source = request.stdin
    if target.settings.stdin and not isinstance(source, Path) and not request.typed:
        source = target.workspace.root / target.settings.stdin
    with open_input(source) as stdin:
        extras = await tool.prepare(program, request.valgrind_path or "valgrind", runner)
        run = _Run(target, built, program, tool, extras, request, runner, stdin)
        result = await run.with_detail_if_needed()
    result = replace(result, notes=(*result.notes, *extras.notes))
    return result.doubted(extras.doubt) if extras.doubt else result


class _Run:
    def __init__(
        self,
        target: Target,
        built: Built,
        program: Program,
        tool: Tool,
        extras: Preparation,
        request: Request,
        runner: Runner,
        stdin: Input,
    ) -> None:
        self._target, self._built, self._program, self._tool = target, built, program, tool
        self._request, self._runner, self._stdin = request, runner, stdin
        given = words(target.settings.args) if request.args is None else request.args
        self._args = [*built.args, *given]
        self._extras = extras
        self._streamed_bytes = 0

    async def with_detail_if_needed(self) -> Result:
        tool, stdin = self._tool, self._stdin
        is_debugged = bool(self._request.debugger_flags)
        reads_once = is_debugged or (stdin.start is None and self._program.binary.may_read_input)
        prompts = is_debugged or (reads_once and stdin.is_terminal)
        self._runner.tell(Step(f"{tool.activity} {self._target.name}", may_prompt=prompts))
        # What was typed or piped cannot be given again, so such a run has to be the only one.
        result = await self._attempt(tool.detail_flags if reads_once else (), is_first=True)
        if reads_once or result.problem or not tool.needs_detail(result):
            return result
        self._runner.tell(Interim(result))
        self._runner.tell(Step(f"Tracing where uninitialised values in {result.target} come from"))
        stdin.rewind()
        with suppress(Cancelled):
            return tool.with_detail(result, await self._attempt(tool.detail_flags, is_first=False))
        return result

    async def _attempt(self, extra_flags: Sequence[str], *, is_first: bool) -> Result:
        target, request = self._target, self._request
        with ExitStack() as cleanup:
            reports = ReportFolder(
                cleanup.enter_context(run_folder()), bool(target.settings.launcher)
            )
            scratch = None
            if request.on_save and target.is_loose and target.folder.is_dir():
                top = cleanup.enter_context(run_folder())
                scratch = await asyncio.to_thread(
                    make_scratch, target.workspace, target.folder.resolve(), top, self._strings()
                )
            command = Command(
                self._words(reports, extra_flags),
                scratch.folder if scratch else target.folder,
                self._environment(),
                self._stdin.descriptor,
                timeout=request.timeout,
                max_file_bytes=MAX_WRITTEN_BYTES if scratch else 0,
                terminal=request.terminal,
                quiet=not is_first,
            )
            watcher = partial(self._watch, reports, scratch, streams=is_first and request.streams)
            outcome = await self._runner.run(command, watcher)
            if request.keep_reports and is_first:
                _keep(reports, request.keep_reports)
            attempt = Attempt(
                target=target,
                built=self._built,
                program=self._program,
                tool=self._tool,
                command=command,
                args=tuple(self._args),
                outcome=outcome,
                reports=reports,
                scratch=scratch,
                # A launcher reads its input to pass it on, whether or not the program wants any.
                lacked_input=self._stdin.was_wanted_in_vain and not target.settings.launcher,
            )
            return await offload(partial(judged, attempt), reports.size())

    def _strings(self) -> Iterator[str]:
        yield from self._args
        for text in self._built.texts.values():
            yield from string_literals(text)

    def _words(self, reports: ReportFolder, extra_flags: Sequence[str]) -> list[str]:
        workspace, settings = self._target.workspace, self._target.settings
        chosen = self._request.valgrind_path
        suppressions = () if self._tool.profiles else files_for_valgrind(workspace, reports.path)
        return [
            *launcher_words(words(settings.launcher), self._environment()),
            # What a launcher starts may be in a container, with a Valgrind of its own.
            (chosen or "valgrind") if settings.launcher else find_valgrind(chosen),
            f"--tool={self._tool.name}",
            *valgrind.common_flags(self._program.binary),
            *self._tool.flags(reports, workspace.config.options),
            *self._extras.flags,
            *extra_flags,
            *(f"--suppressions={file}" for file in suppressions),
            *(
                ["--gen-suppressions=all"]
                if self._request.streams and not self._tool.profiles
                else []
            ),
            *self._request.tool_flags,
            *self._request.debugger_flags,
            *words(settings.valgrind_args),
            str(self._built.program),
            *self._args,
        ]

    def _environment(self) -> dict[str, str | None]:
        return environment_for(self._target, self._built, self._tool, self._extras)

    async def _watch(
        self, reports: ReportFolder, scratch: Scratch | None, *, streams: bool
    ) -> Stop | None:
        if scratch is not None and await asyncio.to_thread(scratch.is_overfull):
            return Stop.WROTE_TOO_MUCH
        if streams and self._streamed_bytes < (size := reports.size()) < MAX_STREAMED_BYTES:
            self._streamed_bytes = size
            with suppress(Problem):  # Too little is written yet to tell what it is.
                result = await asyncio.to_thread(self._findings_so_far, reports)
                self._runner.tell(Interim(replace(result, target=self._target.name)))
        return None

    def _findings_so_far(self, reports: ReportFolder) -> Result:
        run = OwnRun(self._built.texts, interrupted=True, our_signals=("SIGTERM", "SIGXFSZ"))
        evidence = Evidence(Evidence.of(reports.reports()).reports)
        return interpret(self._target.workspace, self._tool.name, evidence, run)


def _keep(reports: ReportFolder, destination: Path) -> None:
    try:
        destination.mkdir(parents=True, exist_ok=True)
        for file in reports.path.iterdir():
            shutil.copyfile(file, destination / file.name)
    except OSError as error:
        raise Problem(f"Cannot keep the reports in {destination}: {error.strerror}.") from None
