"""Tell the user how work went, interrupting only when it helps."""

from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem, Routine
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.present.summary import summary, tests_in_words
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.queue import Job

MAX_TOLD = 200


@dataclass(frozen=True, slots=True)
class Outcome:
    """How the last job ended."""

    lines: tuple[str, ...] = ()
    has_verdict: bool = True
    has_checked: bool = False  # A tool that looks for faults ran, not only a profiler.
    has_measured: bool = False
    scope: str = ""  # Which tests ran.


class Reporter:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._told: deque[tuple[str | None, str]] = deque(maxlen=MAX_TOLD)
        self.outcome = Outcome()
        self.problems: dict[Path, Problem] = {}  # Faults of configuration files, by file.

    def start(self) -> None:
        self.outcome = Outcome()

    def problem(self, problem: Problem, *, on_save: bool = False, automatic: bool = False) -> str:
        self._record([str(problem)], has_verdict=False)
        if problem.location:
            self.problems[problem.location.path] = problem
        is_routine = automatic or isinstance(problem, Routine)
        if not is_routine and (not on_save or self.is_news(None, str(problem))):
            self._editor.tell(str(problem), Severity.ERROR)
        return str(problem)

    def failure(self, problem: Problem, job: Job) -> str:
        return self.problem(problem, on_save=bool(job.saves), automatic=job.automatic)

    def remark(self, line: str) -> None:
        self._record([line], has_verdict=True)

    def result(self, result: Result, job: Job) -> None:
        is_cancelled = result.status is Status.CANCELLED
        self._record([summary(result), *result.remarks], has_verdict=not result.problem)
        if result.has_costs:
            self.outcome = replace(self.outcome, has_measured=True)
        else:
            scope = f", {tests_in_words(result.tests, most=2)}" if result.tests else ""
            self.outcome = replace(self.outcome, has_checked=True, scope=scope)
        if not warning_about(result):
            self._told = deque((told for told in self._told if told[0] != result.target), MAX_TOLD)
        if not job.saves and not is_cancelled:
            if warning := warning_about(result):
                self._editor.tell(warning, Severity.WARNING)
            elif not result.findings:
                self._editor.tell(" ".join([f"{summary(result)}.", *result.notes]), Severity.HINT)

    def is_news(self, target: str | None, message: str) -> bool:
        """A save repeats a warning only after a run that was free of it."""
        if is_new := (target, message) not in self._told:
            self._told.append((target, message))
        return is_new

    def _record(self, lines: list[str], *, has_verdict: bool) -> None:
        for line in lines:
            self._editor.log(line, Severity.INFORMATION if has_verdict else Severity.WARNING)
        has_verdict &= self.outcome.has_verdict
        lines = [*self.outcome.lines, *lines]
        self.outcome = replace(self.outcome, lines=tuple(lines), has_verdict=has_verdict)


def warning_about(result: Result) -> str | None:
    """What the marks alone would not make the user see."""
    return result.problem or result.doubt
