"""Try a serial loop in parallel, on a copy of its program, under the race check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from valgrind_lsp.analysis.outputs import first_change
from valgrind_lsp.model.finding import Finding, Severity
from valgrind_lsp.model.notes import Note, Quoted
from valgrind_lsp.model.problem import BuildFailed, Cancelled, Problem
from valgrind_lsp.model.result import Result, Run, Status
from valgrind_lsp.model.stack import Location
from valgrind_lsp.pipeline.build_and_run import build_for, run_tool
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.pipeline.program_copy import copy_of, original_of
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.process import Runner
from valgrind_lsp.source.clauses import clause_for, is_read_after, racing_variable
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.source.loops import loops_in
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.source.text import line_at, split_lines, trimmed
from valgrind_lsp.targets.loose import LooseProgram
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.tools.common.catalogue import THREADS

MAX_ROUNDS = 5  # Each finds the clauses that the one before it uncovered.

_FOR_THIS_INPUT = "This verdict holds for the input of this run."


class NoVerdict(Exception):
    """The race check on the copy proved nothing."""

    def __init__(self, cause: Note) -> None:
        self.cause = cause


@dataclass(frozen=True, slots=True)
class TrialOutcome:
    message: str
    directive: str | None  # The whole line to put above the loop, if it passed.
    result: Result  # With the accesses that make its iterations depend on each other.


async def try_in_parallel(
    target: Target, loop: Location, options: RunOptions, runner: Runner
) -> TrialOutcome:
    if not isinstance(target, LooseProgram):
        raise Problem("A loop can be tried only in loose files, which we compile ourselves.")
    built = await build_for(target, THREADS, options, runner)
    trial = _Trial(target, built, loop, options, runner)
    clauses = trial.first_clauses()
    try:
        for _ in range(MAX_ROUNDS):
            # Blocks expose a dependence at any distance, and single iterations a rare one.
            races = await trial.races(clauses) or await trial.races(
                [*clauses, "schedule(static, 1)"]
            )
            more = [clause for clause in trial.clauses_for(races) if clause not in clauses]
            if not more:
                break
            clauses += more
    except BuildFailed as failure:
        cause = failure.message.partition("rror: ")[2].partition(". Fix that")[0] or failure.message
        return TrialOutcome(f"OpenMP does not take this loop: {cause}.", None, trial.result(()))
    if races:
        lines = " and ".join(
            str(n) for n in sorted({race.location.line for race in races if race.location})
        )
        message = (
            f"The iterations of this loop depend on each other, on line {lines}. {_FOR_THIS_INPUT}"
        )
        return TrialOutcome(message, None, trial.result(races))
    directive = trial.directive(clauses)
    if changed := await trial.changed_output():
        message = f"With `{directive.strip()}`, the program no longer prints `{changed}`."
        return TrialOutcome(
            f"{message} No race was seen, but it is not the same program.", None, trial.result(())
        )
    message = f"With `{directive.strip()}`, no race was seen, and the output is the same."
    return TrialOutcome(f"{message} {_FOR_THIS_INPUT}", directive, trial.result(()))


class _Trial:
    def __init__(
        self,
        target: LooseProgram,
        built: Built,
        loop: Location,
        options: RunOptions,
        runner: Runner,
    ) -> None:
        self._target, self._built, self._loop = target, built, loop
        self._options, self._runner = replace(options, streams=False), runner
        self._text = built.texts.get(loop.path, "")
        syntax = syntax_of(loop.path, self._text)
        found = next(
            (each for each in (loops_in(syntax) if syntax else ()) if each.line == loop.line), None
        )
        if found is None:
            raise Problem(
                f"No loop of {target.name} starts on line {loop.line} of {loop.path.name}."
            )
        self._lines, self._counter = range(found.line, found.last_line + 1), found.lasting_counter
        self._output = ""  # Of the latest run.

    def first_clauses(self) -> list[str]:
        """OpenMP makes the counter private by itself, which loses its last value."""
        is_kept = self._counter and is_read_after(
            self._loop.path, self._text, self._lines, self._counter
        )
        return [f"lastprivate({self._counter})"] if is_kept else []

    async def changed_output(self) -> str | None:
        """A line that the serial program prints each time, and the latest copy did not."""
        parallel = self._output
        if not first_change(serial := await self._serial_output(), serial, parallel):
            return None
        return first_change(serial, await self._serial_output(), parallel)

    async def _serial_output(self) -> str:
        with run_folder() as top:
            return (await self._run(self._copy(top, ""))).run.output

    async def _run(self, copy: LooseProgram) -> Result:
        built = await build_for(copy, THREADS, self._options, self._runner)
        result = await run_tool(copy, built, THREADS, self._options, self._runner)
        if result.status is Status.CANCELLED:
            raise Cancelled
        return result

    def directive(self, clauses: Sequence[str]) -> str:
        line = line_at(self._text, self._loop.line)
        is_fortran = source_language(self._loop.path) is Language.FORTRAN
        # In Fortran's fixed form, a directive starts in the first column.
        indent = (
            "" if self._loop.path.suffix.lower() in (".f", ".for") else line[: trimmed(line).start]
        )
        return indent + " ".join(
            ["!$omp parallel do" if is_fortran else "#pragma omp parallel for", *clauses]
        )

    def clauses_for(self, races: Sequence[Finding]) -> list[str]:
        path = self._loop.path
        lines = (race.location.line for race in races if race.path == path and race.location)
        variables = dict.fromkeys(
            filter(None, (racing_variable(path, self._text, line) for line in lines))
        )
        return list(
            filter(None, (clause_for(path, self._text, self._lines, name) for name in variables))
        )

    def result(self, races: Sequence[Finding]) -> Result:
        hints = (
            replace(
                race,
                kind="LoopDependence",
                severity=Severity.INFORMATION,
                message=f"If the loop on line {self._loop.line} were parallel: {race.message}",
            )
            for race in races
        )
        target = self._target
        run = Run(THREADS.name, target.workspace.root, target.name, texts=self._built.texts)
        return Result(run).with_findings(hints)

    async def races(self, clauses: Sequence[str]) -> list[Finding]:
        """Those that the loop takes part in, on the lines of the original."""
        with run_folder() as top:
            result = await self._run(self._copy(top, self.directive(clauses)))
        self._output = result.run.output
        back = partial(self._in_the_original, top)
        findings = (each.moved(back) for each in result.findings if each.kind == "Race")
        races = [
            race
            for race in findings
            if any(f.path == self._loop.path and f.line in self._lines for f in race.stack)
        ]
        endings = (f.message for f in result.findings if f.kind in ("FatalSignal", "NonZeroExit"))
        causes = [result.verdict.problem, *result.verdict.doubts, *map(Quoted, endings)]
        if not races and (cause := next(filter(None, causes), None)):
            raise NoVerdict(cause)
        return races

    def _copy(self, top: Path, directive: str) -> LooseProgram:
        lines = list(split_lines(self._text))
        lines.insert(self._loop.line - 1, directive)
        return copy_of(self._target, {**self._built.texts, self._loop.path: "\n".join(lines)}, top)

    def _in_the_original(self, top: Path, at: Location) -> Location:
        path = original_of(at.path, top)
        return Location(path, at.line - (path == self._loop.path and at.line > self._loop.line))
