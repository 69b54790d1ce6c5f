"""Tell the user how work went: always in the log, and in a pop-up only when that helps."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum

from valgrind_lsp.engine.request import Key
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.notes import FrontEnd, OnlyWaits, TestsSetAside, WantsArguments
from valgrind_lsp.model.problem import (
    IN_THE_LOG,
    BuildFailed,
    Problem,
    Question,
    Routine,
    Unanswered,
    as_problem,
)
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.status import Status
from valgrind_lsp.output.summary import (
    arguments_in_words,
    summary,
    summary_with_reach,
    tests_in_words,
)
from valgrind_lsp.reach.views import reach_in_words
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.tools.catalogue import TOOLS

MAX_REMEMBERED_WARNINGS = 200


class Setback(Enum):
    """Why there is no verdict, as the status bar says it."""

    QUESTION = "needs an answer"
    BUILD = "does not compile"
    TIME_LIMIT = "timed out"
    CANCELLED = "cancelled"
    BLIND = "could not be checked"
    INCOMPLETE = "incomplete"
    PARTIAL = "partial, as it only waits"
    OTHER = "failed"


_SETBACK_OF_PROBLEM: dict[type[Problem], Setback] = {
    Unanswered: Setback.QUESTION,
    Question: Setback.QUESTION,
    BuildFailed: Setback.BUILD,
}
_SETBACK_OF_STATUS = {
    Status.TIMED_OUT: Setback.TIME_LIMIT,
    Status.CANCELLED: Setback.CANCELLED,
    Status.BLIND: Setback.BLIND,
    Status.INCOMPLETE: Setback.INCOMPLETE,
}


@dataclass(frozen=True, slots=True)
class Outcome:
    """How the last job ended, for the status bar."""

    lines: tuple[str, ...] = ()
    setbacks: tuple[tuple[Setback, Key | None], ...] = ()  # With the run that each befell.
    completed: tuple[Key, ...] = ()
    has_checked: bool = False  # A tool that looks for faults ran, not only a profiler.
    has_measured: bool = False
    what_ran: str = ""  # Which tests, or with which arguments.

    @property
    def setback(self) -> Setback | None:
        """The first that leaves no verdict."""
        return next((each[0] for each in self.setbacks if not self._reservation(*each)), None)

    @property
    def scope(self) -> str:
        reservations = dict.fromkeys(self._reservation(*each) for each in self.setbacks)
        return self.what_ran + "".join(f", {each}" for each in reservations if each)

    def _reservation(self, setback: Setback, key: Key | None) -> str | None:
        """If another tool finished what was too slow under this one, there is a verdict."""
        if setback is not Setback.TIME_LIMIT or key is None or not (role := TOOLS[key.tool].role):
            return None
        others = [each.tool for each in self.completed if each._replace(tool=key.tool) == key]
        if alike := [tool for tool in others if TOOLS[tool].role == role]:
            return f"by {alike[0]} alone"
        return "too slow to check for races" if others and role == "threads" else None


class Notifier:
    def __init__(self, editor: Editor, workspaces: Workspaces) -> None:
        self._editor, self._workspaces = editor, workspaces
        self._warned: deque[tuple[str | None, str]] = deque(maxlen=MAX_REMEMBERED_WARNINGS)
        self.outcome = Outcome()
        self.checked: list[Key] = []  # The results that the latest verdict is about.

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
        kinds = (
            setback for kind, setback in _SETBACK_OF_PROBLEM.items() if isinstance(problem, kind)
        )
        self._record([message], next(kinds, Setback.OTHER))
        if problem.location:
            self._workspaces.problems[problem.location.path] = problem
        is_routine = automatic or isinstance(problem, Routine)
        if not is_routine and (not on_save or self.is_new_warning(None, message)):
            self._editor.tell(message, Severity.ERROR)
        return message

    def job_failed(self, problem: Problem, job: Job) -> str:
        return self.problem(problem, on_save=job.is_save, automatic=job.automatic)

    def remark(self, line: str) -> None:
        self._record([line])

    def skipped_as_slow(self, key: Key, name: str) -> str:
        line = f"{key.tool} on {name} timed out before, so saves skip it until the program changes."
        self._record([line], Setback.TIME_LIMIT, key)
        return line

    def answered(self) -> None:
        if self.outcome.setback is Setback.QUESTION:
            self.reset()
            self._editor.redraw()

    def cancelled(self) -> None:
        self._record(["The run was cancelled."], Setback.CANCELLED)

    def result(self, key: Key, result: Result, job: Job, *, is_minor: bool = False) -> None:
        """A minor one only adds to the last, so it gets no pop-up of its own."""
        is_first = not (self.outcome.has_checked or self.outcome.has_measured)
        self.checked = [key] if is_first else [*self.checked, key]
        told = result.remarks(FrontEnd.EDITOR)
        if reach := reach_in_words(result):
            told.insert(1 if result.verdict.problem else 0, reach)
        setback = _SETBACK_OF_STATUS.get(result.status, Setback.OTHER)
        if isinstance(result.verdict.problem, OnlyWaits):
            setback = Setback.PARTIAL
        self._record([summary(result), *told], setback if result.verdict.problem else None, key)
        if not result.verdict.problem:
            self.outcome = replace(self.outcome, completed=(*self.outcome.completed, key))
        if result.measurement:
            scope = self.outcome.what_ran or _scope_of(result)
            self.outcome = replace(self.outcome, has_measured=True, what_ran=scope)
        else:
            self.outcome = replace(self.outcome, has_checked=True, what_ran=_scope_of(result))
        warning = warning_about(result)
        if not warning and not is_minor:
            others = (warned for warned in self._warned if warned[0] != result.run.target)
            self._warned = deque(others, MAX_REMEMBERED_WARNINGS)
        if warning and not (job.is_save or is_minor or result.status is Status.CANCELLED):
            self._editor.tell(warning, Severity.WARNING)

    def good_news(self, results: Sequence[Result]) -> None:
        """A command that leaves no mark would seem to have done nothing."""
        if results and not any(each.findings or warning_about(each) for each in results):
            lines = (f"{summary_with_reach(each).removesuffix('.')}." for each in results)
            notes = Result.of_several_tools(results).remarks(FrontEnd.EDITOR)
            self._editor.tell(" ".join([*lines, *notes]), Severity.HINT)

    def is_new_warning(self, target: str | None, message: str) -> bool:
        """Saves show a warning once, and again only after a run of that target had none."""
        if is_new := (target, message) not in self._warned:
            self._warned.append((target, message))
        return is_new

    def _record(
        self, lines: list[str], setback: Setback | None = None, key: Key | None = None
    ) -> None:
        for line in lines:
            self._editor.log(line, Severity.WARNING if setback else Severity.INFORMATION)
        before = self.outcome
        setbacks = (*before.setbacks, (setback, key)) if setback else before.setbacks
        self.outcome = replace(before, lines=(*before.lines, *lines), setbacks=setbacks)


def _scope_of(result: Result) -> str:
    if result.run.tests:
        return f", {tests_in_words(result.run.tests, most=2)}"
    arguments = arguments_in_words(result, width=24)
    return f", {arguments}" if arguments else ""


def warning_about(result: Result) -> str | None:
    """What the user must know about a result, and cannot see from its marks."""
    verdict = result.verdict
    if verdict.problem:
        return verdict.problem.worded(FrontEnd.EDITOR)
    if result.run.tests:  # A failing test is marked where it fails, and needs no pop-up.
        aside = (n for n in verdict.notes if isinstance(n, TestsSetAside | WantsArguments))
        return next((note.worded(FrontEnd.EDITOR) for note in aside), None)
    return " ".join(doubt.worded(FrontEnd.EDITOR) for doubt in verdict.doubts) or None
