"""Try a serial loop in parallel, on a copy of its program, under the race check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from valgrind_lsp.build.choosing import no_program_contains
from valgrind_lsp.build.loose import LooseProgram
from valgrind_lsp.build.target import Variant
from valgrind_lsp.engine.check import Events, events_of, targets_for
from valgrind_lsp.engine.copies import copy_of, original_of, run_copy
from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.engine.outputs import is_about_time, is_close
from valgrind_lsp.engine.request import Policy, Request
from valgrind_lsp.engine.running import ToolRun
from valgrind_lsp.engine.tool_pass import CheckContext
from valgrind_lsp.model.case import Built
from valgrind_lsp.model.events import Event
from valgrind_lsp.model.finding import ENDINGS, Finding, Severity
from valgrind_lsp.model.notes import FrontEnd, Note, Quoted
from valgrind_lsp.model.problem import BuildFailed, Cancelled, Problem
from valgrind_lsp.model.result import Result, Run
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.status import Status
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.source.loops import loops_in
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.source.text import line_at, split_lines, trimmed
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.process import Cancellation, Runner
from valgrind_lsp.tools.catalogue import tool_for
from valgrind_lsp.tools.openmp.clauses import clause_for, is_read_after, racing_variable

MAX_ROUNDS = 5  # Each finds the clauses that the one before it uncovered.

_TOOL = "helgrind"
_FOR_THIS_INPUT = "This verdict holds for the input of this run."


def first_change(original: str, again: str, changed: str) -> str | None:
    """The first line of `original` that `changed` lacks, among those that `again` repeats."""
    outputs = (output.splitlines() for output in (original, again, changed))
    for line, repeat, other in zip_longest(*outputs, fillvalue=""):
        if line == repeat and not is_about_time(line) and not is_close(line, other):
            return line.strip()[:80] or "nothing more"
    return None


class NoVerdict(Exception):
    """The race check on the copy proved nothing."""

    def __init__(self, cause: Note) -> None:
        self.cause = cause

    def problem(self, front_end: FrontEnd) -> Problem:
        return Problem(f"The trial gave no verdict. {self.cause.worded(front_end)}")


@dataclass(frozen=True, slots=True)
class TrialOutcome(Event):
    message: str
    directive: str | None  # The whole line to put above the loop, if it passed.
    result: Result  # With the accesses that make its iterations depend on each other.


def try_in_parallel(
    loop: Location, request: Request, policy: Policy, cancellation: Cancellation
) -> Events:
    """Its last event is a `TrialOutcome`. Any `Problem` is raised."""

    async def work(runner: Runner) -> None:
        wanted = replace(request, tools=(_TOOL,), just_one=True)
        checks = await targets_for(wanted, CheckContext(policy, Ledger(), runner))
        if not checks:
            raise no_program_contains(request.query.workspace, loop.path)
        if not isinstance(target := checks[0].target, LooseProgram):
            raise Problem("A loop can be tried only in loose files, which we compile ourselves.")
        built = (await checks[0].listing(Variant())).built
        run = ToolRun(target, tool_for(_TOOL), wanted, policy, runner)
        runner.tell(await _outcome_of(_Trial(target, built, loop, run)))

    return events_of(work, policy, cancellation)


async def _outcome_of(trial: "_Trial") -> TrialOutcome:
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
        cause = failure.first_error.partition("rror: ")[2] or failure.first_error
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
    def __init__(self, target: LooseProgram, built: Built, loop: Location, run: ToolRun) -> None:
        self._target, self._built, self._loop, self._tool_run = target, built, loop, run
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
        result = await run_copy(self._tool_run, copy)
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
        run = Run(_TOOL, target.workspace.root, target.name, texts=self._built.texts)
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
        endings = (f.message for f in result.findings if f.kind in ENDINGS)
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
