"""A result in one line."""

import shlex
from collections import Counter

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.notes import LackedInput, OnlyWaits
from valgrind_lsp.model.reach import NOT_REACHED
from valgrind_lsp.model.result import Result, Tests
from valgrind_lsp.model.status import CaseStatus, Status
from valgrind_lsp.model.words import counted, listed
from valgrind_lsp.reach.views import reach_in_words
from valgrind_lsp.views.presenter import presenter_for

_NOUNS = {
    Severity.ERROR: "error",
    Severity.WARNING: "warning",
    Severity.INFORMATION: "note",
    Severity.HINT: "hint",
}
_ENDINGS = {
    Status.CRASHED: "the program crashed",
    Status.TIMED_OUT: "timed out",
    Status.CANCELLED: "cancelled",
    Status.INCOMPLETE: "incomplete",
    Status.BLIND: "could not be checked",
    Status.FAILED: "nothing ran",
}


def summary(result: Result) -> str:
    counts = Counter(
        f.severity for f in result.findings if f.kind != NOT_REACHED and not f.accepted_as
    )
    parts = [listed(counted(counts[level], _NOUNS[level]) for level in Severity if counts[level])]
    if result.measurement:
        parts.append(presenter_for(result.measurement).headline(result.measurement))
    is_partial = isinstance(result.verdict.problem, OnlyWaits)
    parts.append("partial, as it only waits" if is_partial else _ENDINGS.get(result.status, ""))
    outcome = ", ".join(filter(None, parts)) or "no findings"
    asides = [f"{result.findings.suppressed:,} suppressed"] if result.findings.suppressed else []
    if accepted := sum(bool(finding.accepted_as) for finding in result.findings):
        asides.append(f"{accepted:,} accepted")
    if result.findings.fixed is not None:
        changes = {
            "new": sum(bool(f.is_new) for f in result.findings),
            "fixed": len(result.findings.fixed),
        }
        asides += [f"{count:,} {word}" for word, count in changes.items() if count]
    outcome = ", ".join([outcome, *asides])
    if result.verdict.has(LackedInput):
        outcome += ", but it was given no input"
    if result.run.tests:
        outcome += f" ({tests_in_words(result.run.tests)})"
    elif arguments := arguments_in_words(result):
        outcome += f" ({arguments})"
    subject = result.run.target or (result.run.command[0] if result.run.command else None)
    return f"{listed(result.tools)}{f' on {subject}' if subject else ''}: {outcome}"


def summary_with_reach(result: Result) -> str:
    reach = reach_in_words(result)
    return f"{summary(result)}. {reach}" if reach else summary(result)


def progress_summary(result: Result) -> str:
    """A progress bar has little room, so it gives the reach only if changes did not run."""
    return summary_with_reach(result).removesuffix(".") if result.run.missed else summary(result)


def arguments_in_words(result: Result, width: int = 80) -> str:
    """Empty if the program had none."""
    if not (words := shlex.join(result.run.command[1:])):
        return ""
    one_line = " ".join(words.splitlines())
    return f"run with {one_line if len(one_line) <= width else one_line[: width - 1] + '…'}"


def tests_in_words(tests: Tests, most: int = 8) -> str:
    failed = f"; {listed(tests.failed, most=most)} failed" if tests.failed else ""
    unaffected = f"; {tests.unaffected:,} unaffected" if tests.unaffected else ""
    ran = sum(each.status not in (CaseStatus.SKIPPED, CaseStatus.TIMED_OUT) for each in tests.cases)
    cases = f", {counted(ran, 'case')}" if ran > tests.ran else ""
    return f"{tests.ran:,} of {counted(tests.total, 'test')}{cases}{unaffected}{failed}"
