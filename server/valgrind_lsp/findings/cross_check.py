"""Compare what was read from reports with Valgrind's own summaries.

Invariant: what a child inherits, and what was suppressed, is never taken for missing.
"""

from collections import Counter
from collections.abc import Sequence

from valgrind_lsp.model.notes import (
    ErrorsNotRead,
    Incomplete,
    LeaksLeftOut,
    LeaksNotRead,
    LeaksNotSought,
)
from valgrind_lsp.model.report import Report

# These count as errors only under `--errors-for-leak-kinds`.
_MILD_LEAKS = ("Leak_IndirectlyLost", "Leak_StillReachable")


def shortfall(reports: Sequence[Report]) -> Incomplete | None:
    """The first thing that a summary counts and that was not read."""
    by_command: Counter[tuple[str, ...]] = Counter()
    for report in reports:
        by_command[report.command] += len(report.errors)
    for report in reports:
        # A forked child starts with its parent's counts. In a shared log it has no header.
        if not report.command:
            inherited = by_command.total() - len(report.errors)
        elif report.parent_pid:  # It may name an adopter, so any run of the program will do.
            inherited = by_command[report.command] - len(report.errors)
        else:
            inherited = 0
        if obstacle := _unread_errors(report, inherited) or _unread_leaks(report):
            return obstacle
    return None


def _unread_errors(report: Report, inherited: int) -> Incomplete | None:
    summary = report.summary
    errors = [error for error in report.errors if summary.counts_leaks or not error.leak]
    if any(error.leak and not error.stack for error in errors):
        return None  # A total stands for an unknown number of records, and is itself a finding.
    kinds = Counter(error.kind for error in errors)
    indirect, reachable = (kinds[kind] for kind in _MILD_LEAKS)
    read = len(errors) - indirect - reachable
    unread = summary.contexts - read
    may_be_counted = (0, indirect, reachable, indirect + reachable)
    if unread <= 0 or any(0 <= unread - mild <= inherited for mild in may_be_counted):
        return None
    return ErrorsNotRead(summary.errors, summary.contexts, read)


def _unread_leaks(report: Report) -> Incomplete | None:
    for kind, total in report.summary.lost.items():
        read = sum(error.leak.bytes for error in report.errors if error.leak and error.kind == kind)
        if read < total.bytes:
            return LeaksNotRead(total.bytes, read)
    if unchecked := report.summary.unchecked_bytes:
        return LeaksNotSought(unchecked)
    if report.leaks_left_out_by and not report.summary.lost:  # A newer Valgrind gives totals.
        return LeaksLeftOut(report.leaks_left_out_by)
    return None
