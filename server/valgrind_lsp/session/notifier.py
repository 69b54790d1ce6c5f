"""Tell the user how work went: always in the log, and in a pop-up only when that helps."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.notes import TestsSetAside
from valgrind_lsp.model.problem import IN_THE_LOG, Problem, Question, Routine, as_problem
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.present.notes import FrontEnd, remarks, worded
from valgrind_lsp.present.reach import reach_in_words
from valgrind_lsp.present.summary import summary, tests_in_words
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.job import CommandJob, Job, SaveJob
from valgrind_lsp.session.workspaces import Workspaces

MAX_REMEMBERED_WARNINGS = 200


@dataclass(frozen=True, slots=True)
class Outcome:
    """How the last job ended, for the status bar."""

    lines: tuple[str, ...] = ()
    has_verdict: bool = True
    has_checked: bool = False  # A tool that looks for faults ran, not only a profiler.
    has_measured: bool = False
    scope: str = ""  # Which tests ran.


class Notifier:
    def __init__(self, editor: Editor, workspaces: Workspaces) -> None:
        self._editor, self._workspaces = editor, workspaces
        self._warned: deque[tuple[str | None, str]] = deque(maxlen=MAX_REMEMBERED_WARNINGS)
        self.outcome = Outcome()

    def reset(self) -> None:
        self.outcome = Outcome()

    @contextmanager
    def reporting_errors(self, *, once: bool = False) -> Iterator[None]:
        """For work outside a job. Unless the configuration is at fault, the status stays."""
        try:
            yield
        except Exception as error:
            problem = as_problem(error, IN_THE_LOG)
            if problem.location:
                self.reset()
                self.problem(problem)
                self._editor.redraw()
            elif not once or self.is_new_warning(None, str(problem)):
                self._editor.log(str(problem), Severity.WARNING)
                self._editor.tell(str(problem), Severity.ERROR)

    def problem(self, problem: Problem, *, on_save: bool = False, automatic: bool = False) -> str:
        """Record that there is no verdict, and return the reason."""
        # A question's own message is worded for the command line.
        message = problem.question if isinstance(problem, Question) else str(problem)
        self._record([message], has_verdict=False)
        if problem.location:
            self._workspaces.problems[problem.location.path] = problem
        is_routine = automatic or isinstance(problem, Routine)
        if not is_routine and (not on_save or self.is_new_warning(None, message)):
            self._editor.tell(message, Severity.ERROR)
        return message

    def job_failed(self, problem: Problem, job: Job) -> str:
        if isinstance(job, SaveJob):
            return self.problem(problem, on_save=True, automatic=job.automatic)
        return self.problem(problem)

    def remark(self, line: str) -> None:
        self._record([line], has_verdict=True)

    def result(self, result: Result, job: Job) -> None:
        told = remarks(result, FrontEnd.EDITOR)
        if reach := reach_in_words(result):
            told.insert(1 if result.verdict.problem else 0, reach)
        self._record([summary(result), *told], has_verdict=not result.verdict.problem)
        if result.measurement:
            self.outcome = replace(self.outcome, has_measured=True)
        else:
            scope = f", {tests_in_words(result.run.tests, most=2)}" if result.run.tests else ""
            self.outcome = replace(self.outcome, has_checked=True, scope=scope)
        warning = warning_about(result)
        if not warning:
            others = (warned for warned in self._warned if warned[0] != result.run.target)
            self._warned = deque(others, MAX_REMEMBERED_WARNINGS)
        if isinstance(job, CommandJob) and result.status is not Status.CANCELLED:
            if warning:
                self._editor.tell(warning, Severity.WARNING)
            elif not result.findings:
                self._editor.tell(" ".join([f"{summary(result)}.", *told]), Severity.HINT)

    def is_new_warning(self, target: str | None, message: str) -> bool:
        """Saves show a warning once, and again only after a run of that target had none."""
        if is_new := (target, message) not in self._warned:
            self._warned.append((target, message))
        return is_new

    def _record(self, lines: list[str], *, has_verdict: bool) -> None:
        for line in lines:
            self._editor.log(line, Severity.INFORMATION if has_verdict else Severity.WARNING)
        has_verdict &= self.outcome.has_verdict
        lines = [*self.outcome.lines, *lines]
        self.outcome = replace(self.outcome, lines=tuple(lines), has_verdict=has_verdict)


def warning_about(result: Result) -> str | None:
    """What the user must know about a result, and cannot see from its marks."""
    verdict = result.verdict
    if verdict.problem:
        return worded(verdict.problem, FrontEnd.EDITOR)
    if result.run.tests:  # A failing test is marked where it fails, and needs no pop-up.
        aside = (note for note in verdict.notes if isinstance(note, TestsSetAside))
        return next((worded(note, FrontEnd.EDITOR) for note in aside), None)
    return " ".join(worded(doubt, FrontEnd.EDITOR) for doubt in verdict.doubts) or None
