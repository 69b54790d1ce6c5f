"""The outcome of one tool on one program, in four parts.

Invariant: a part merges and moves all of its own fields, so no other code lists them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from valgrind_lsp.model.finding import Finding, Findings, distinct, worst_first
from valgrind_lsp.model.measurement import Measurement, Move
from valgrind_lsp.model.notes import BlindSpot, Doubt, FrontEnd, Note, Obstacle, added_up
from valgrind_lsp.model.reach import NOT_REACHED, Reach, Stretch
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.status import CaseStatus, Status

if TYPE_CHECKING:  # NumPy is slow to import, and a check does not need it.
    from valgrind_lsp.tools.heap.model import Heap
    from valgrind_lsp.tools.profile.model import Profile

Totals = Mapping[str, int]  # By event. The first is the one that a gate judges.

_GRAVITY = ("skipped", "passed", "timed-out", "failed", "crashed")


class CaseOutcome(NamedTuple):
    test: str
    name: str  # The test's own, unless a framework names its cases.
    status: CaseStatus


@dataclass(frozen=True, slots=True)
class Tests:
    ran: int
    total: int  # In the project.
    failed: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # Of those that ran.
    unaffected: int = 0  # These did not run again, and their last results are part of this one.
    costs: Mapping[str, Totals] = field(default_factory=dict)  # Of each test that completed.
    cases: tuple[CaseOutcome, ...] = ()  # Those that ran, or that we skipped.

    @classmethod
    def merged(cls, shards: Sequence["Tests"]) -> "Tests":
        """A fixture runs in every shard that needs it, and counts once."""
        names = tuple(sorted({name for each in shards for name in each.names}))
        failed = tuple(sorted({name for each in shards for name in each.failed}))
        total = shards[0].total
        unaffected = min(sum(each.unaffected for each in shards), total - len(names))
        costs = {name: cost for each in shards for name, cost in each.costs.items()}
        every = (case for each in shards for case in each.cases)
        cases = {c[:2]: c for c in sorted(every, key=lambda case: _GRAVITY.index(case.status))}
        counts = len(names), total, failed, names, unaffected
        return cls(*counts, dict(sorted(costs.items())), tuple(sorted(cases.values())))

    @property
    def is_any_checked(self) -> bool:
        return bool(self.ran or self.unaffected)


class Shard(NamedTuple):
    part: int  # From 1.
    parts: int


@dataclass(frozen=True, slots=True)
class Build:
    """Which build of the program ran."""

    name: str  # Such as "CMake Debug, in build".
    optimised: bool | None = None  # None if that is not known.


@dataclass(frozen=True, slots=True)
class Run:
    """What ran, and the source that it was built from."""

    tool: str
    root: Path
    target: str | None = None
    other_tools: tuple[str, ...] = ()  # In a result of several.
    build: Build | None = None
    valgrind_version: str | None = None
    command: tuple[str, ...] = ()
    started: tuple[str, ...] = ()  # Each program that Valgrind ran, as its process named it.
    exit_code: int | None = None  # Negative for a signal.
    output: str = ""  # The start and the end of what the program printed.
    tests: Tests | None = None
    shard: Shard | None = None
    totals: Totals = field(default_factory=dict)  # All that a small baseline keeps of a profile.
    texts: Mapping[Path, str] = field(default_factory=dict)  # The source that lines refer to.
    entry: Location | None = None  # Where `main` is defined.
    binaries: Mapping[Path, int] = field(default_factory=dict)  # The user's own, with their mtimes.
    outdated: bool = False  # The program is older than its source.
    pinned: bool = False  # The user chose to compare later runs with this one.
    reach: Reach | None = None  # None if it is not known.
    missed: tuple[Stretch, ...] = ()  # Changes that did not run. A front end adds them last.

    @classmethod
    def merged(cls, runs: Sequence["Run"]) -> "Run":
        """What cannot be added up, such as the command, is that of the first."""
        reaches = [run.reach for run in runs if run.reach]
        events = runs[0].totals
        return replace(
            runs[0],
            started=tuple(dict.fromkeys(name for run in runs for name in run.started)),
            exit_code=next((run.exit_code for run in runs if run.exit_code), runs[0].exit_code),
            texts={path: text for run in runs for path, text in run.texts.items()},
            binaries={path: made for run in runs for path, made in run.binaries.items()},
            totals={event: sum(run.totals.get(event, 0) for run in runs) for event in events},
            outdated=any(run.outdated for run in runs),
            reach=Reach.merged(reaches) if reaches else None,
        )

    def moved(self, move: Move) -> "Run":
        return replace(
            self,
            texts={move(path): text for path, text in self.texts.items()},
            entry=self.entry.moved(move) if self.entry else None,
            reach=self.reach.moved(move) if self.reach else None,
        )


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether the run can be trusted, and what to know about it."""

    status: Status = Status.COMPLETED
    problem: Note | None = None  # Why there is no verdict.
    notes: tuple[Note, ...] = ()

    @classmethod
    def prevented_by(cls, obstacle: Obstacle, notes: Iterable[Note] = ()) -> "Verdict":
        return cls(obstacle.status, obstacle, tuple(notes))

    @classmethod
    def merged(cls, verdicts: Sequence["Verdict"]) -> "Verdict":
        worst = max(verdicts, key=lambda verdict: verdict.status.badness)
        return replace(worst, notes=added_up(n for verdict in verdicts for n in verdict.notes))

    @property
    def doubts(self) -> list[Note]:
        return [note for note in self.notes if isinstance(note, Doubt)]

    def has(self, *kinds: type[Note]) -> bool:
        return any(isinstance(note, kinds) for note in self.notes)

    def without(self, kind: type[Note]) -> "Verdict":
        return replace(self, notes=tuple(n for n in self.notes if not isinstance(n, kind)))


@dataclass(frozen=True, slots=True)
class Result:
    run: Run
    verdict: Verdict = field(default_factory=Verdict)
    findings: Findings = field(default_factory=Findings)
    measurement: Measurement | None = None

    @classmethod
    def merged(cls, results: Sequence["Result"]) -> "Result":
        """Several runs of one tool, as if they had been one."""
        parts = [result.measurement for result in results if result.measurement]
        whole = type(parts[0]).merged(parts) if parts else None
        verdict = Verdict.merged([result.verdict for result in results])
        outdated = {note for part in parts for note in part.notes()}
        notes = (
            *(whole.notes() if whole else ()),
            *(n for n in verdict.notes if n not in outdated),
        )
        return cls(
            Run.merged([result.run for result in results]),
            replace(verdict, notes=notes),
            Findings.merged([result.findings for result in results]),
            whole,
        )

    @classmethod
    def of_several_tools(cls, results: Sequence["Result"]) -> "Result":
        """The same cases under each. A fault that two tools saw is one finding."""
        first, tools = results[0], [result.tool for result in results]
        if len(results) == 1:
            return first
        every = (replace(f, tool=result.tool) for result in results for f in result.findings)
        findings = distinct(every, lambda finding: (finding, finding.location))
        verdict = Verdict.merged([result.verdict for result in results])
        notes = (n for n in verdict.notes if not (isinstance(n, BlindSpot) and n.seen_by in tools))
        texts = {path: text for result in results for path, text in result.texts.items()}
        each_tools = [result.run.tests for result in results if result.run.tests]
        tests = Tests.merged(each_tools) if each_tools else None
        return cls(
            replace(first.run, other_tools=tuple(tools[1:]), texts=texts, tests=tests),
            replace(verdict, notes=tuple(notes)),
            Findings(
                tuple(sorted(findings, key=worst_first)),
                suppressed=sum(result.findings.suppressed for result in results),
                unused=tuple(each for result in results for each in result.findings.unused),
            ),
        )

    def moved(self, move: Move) -> "Result":
        measurement = self.measurement.moved(move) if self.measurement else None
        return Result(self.run.moved(move), self.verdict, self.findings.moved(move), measurement)

    def paths(self) -> set[Path]:
        """The files on whose lines it is shown."""
        parts = (self.findings, self.measurement, self.run.reach)
        return {path for part in parts if part for path in part.paths()}

    def with_texts(self, texts: Mapping[Path, str]) -> "Result":
        return replace(self, run=replace(self.run, texts=texts))

    def with_findings(self, findings: Iterable[Finding]) -> "Result":
        return replace(self, findings=replace(self.findings, items=tuple(findings)))

    def with_notes(self, notes: Iterable[Note], *, first: bool = False) -> "Result":
        old = self.verdict.notes
        notes = (*notes, *old) if first else (*old, *notes)
        return replace(self, verdict=replace(self.verdict, notes=tuple(dict.fromkeys(notes))))

    def prevented_by(self, obstacle: Obstacle) -> "Result":
        return replace(self, verdict=Verdict.prevented_by(obstacle, self.verdict.notes))

    @property
    def notes(self) -> list[Note]:
        """Those to show, the doubts first."""
        has_findings = any(finding.kind != NOT_REACHED for finding in self.findings)
        is_clean = self.status is Status.COMPLETED and not has_findings
        notes = (n for n in self.verdict.notes if is_clean or not isinstance(n, BlindSpot))
        return sorted(notes, key=lambda note: not isinstance(note, Doubt))

    def remarks(self, front_end: FrontEnd) -> list[str]:
        return [note.worded(front_end) for note in self.all_notes]

    @property
    def all_notes(self) -> list[Note]:
        """All that the user should know, the most pressing first."""
        return [self.verdict.problem, *self.notes] if self.verdict.problem else self.notes

    @property
    def has_faults(self) -> bool:
        return any(f.severity.fails_the_run and f.is_new is not False for f in self.findings)

    @property
    def has_content(self) -> bool:
        return bool(self.findings or self.measurement)

    @property
    def totals(self) -> Totals:
        return self.profile.totals if self.profile else self.run.totals

    @property
    def test_costs(self) -> Mapping[str, Totals]:
        return self.run.tests.costs if self.run.tests else {}

    def as_baseline(self) -> "Result":
        """Only what a later run is judged by."""
        judged = list(self.totals)[:1]

        def cut(totals: Totals) -> Totals:
            return {event: totals.get(event, 0) for event in judged}

        costs = {name: cut(cost) for name, cost in self.test_costs.items()}
        tests = replace(self.run.tests, costs=costs, cases=()) if self.run.tests else None
        run = replace(self.run, totals=cut(self.totals), tests=tests, reach=None)
        return Result(run, replace(self.verdict, notes=()), replace(self.findings, fixed=None))

    # Short ways to what nearly every reader needs.

    @property
    def tool(self) -> str:
        return self.run.tool

    @property
    def tools(self) -> tuple[str, ...]:
        return self.run.tool, *self.run.other_tools

    @property
    def root(self) -> Path:
        return self.run.root

    @property
    def texts(self) -> Mapping[Path, str]:
        return self.run.texts

    @property
    def status(self) -> Status:
        return self.verdict.status

    @property
    def profile(self) -> "Profile | None":
        return cast("Profile | None", self._measurement_if("profile"))

    @property
    def heap(self) -> "Heap | None":
        return cast("Heap | None", self._measurement_if("heap"))

    def _measurement_if(self, kind: str) -> Measurement | None:
        return self.measurement if self.measurement and self.measurement.kind == kind else None
