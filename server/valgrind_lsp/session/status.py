"""The session in a word or two, for a status bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from valgrind_lsp.findings.ending import STOPPED
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.words import counted
from valgrind_lsp.session.marks import Mark
from valgrind_lsp.session.notifier import Outcome, Setback

State = Literal[
    "idle", "running", "asking", "clean", "findings", "partial", "stale", "cancelled", "failed"
]

_NO_FAILURES: dict[Setback, State] = {Setback.QUESTION: "asking", Setback.CANCELLED: "cancelled"}


@dataclass(frozen=True, slots=True)
class Status:
    state: State
    text: str
    detail: tuple[str, ...] = ()
    live: bool = False  # A program runs that can be asked.


def status_of(
    step: str | None,
    outcome: Outcome,
    marks: Sequence[Mark],
    missed: Sequence[Mark],
    *,
    is_stale: bool,
) -> Status:
    if step:
        return Status("running", "running", (step,))
    shown = (mark for mark in marks if mark.severity is not Severity.HINT)
    findings = sum(mark.stands_for for mark in shown if mark.finding.kind != STOPPED)
    if outcome.setback is Setback.PARTIAL:
        so_far = f"{counted(findings, 'finding')}, " if findings else ""
        return Status("partial", so_far + Setback.PARTIAL.value, outcome.lines)
    if setback := outcome.setback:
        return Status(_NO_FAILURES.get(setback, "failed"), setback.value, outcome.lines)
    if is_stale or any(mark.stale for mark in marks):
        return Status("stale", "stale", ("The source has changed since this run.", *outcome.lines))
    if findings:
        return Status("findings", counted(findings, "finding") + outcome.scope, outcome.lines)
    if outcome.has_checked and missed:
        return Status("clean", f"no findings, changes not run{outcome.scope}", outcome.lines)
    if outcome.has_checked:
        return Status("clean", f"clean{outcome.scope}", outcome.lines)
    if outcome.has_measured:
        return Status("clean", f"profiled{outcome.scope}", outcome.lines)
    return Status("idle", "idle", outcome.lines)
