"""Judge one test that has run, as the project's test runner would."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from valgrind_lsp.analysis.ending import find_entry, unexpected_exit
from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts, place
from valgrind_lsp.model import notes
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.parallelism import Parallelism
from valgrind_lsp.model.result import Result, Run, Status, Verdict
from valgrind_lsp.model.stack import Location
from valgrind_lsp.run.process import KEPT_OUTPUT_BYTES
from valgrind_lsp.targets.expectation import Grade
from valgrind_lsp.targets.target import Built, Target, TestRun
from valgrind_lsp.workspace.files import real_path

# How GoogleTest and Rust name a case that failed.
_FAILED_CASE = re.compile(
    r"\[  FAILED  \] (?:\x1b\[m)?([\w/]+\.[\w/]+)|^test (\S+) \.\.\. FAILED", re.M
)


@dataclass(frozen=True, slots=True)
class Graded:
    test: TestRun
    result: Result
    grade: Grade | None = None  # None if it did not run to its end.
    is_checked: bool = False  # Whether it ran any of the project's code.

    @classmethod
    def merged(cls, test: TestRun, parts: Sequence["Graded"]) -> "Graded":
        """Of a test that ran in parts."""
        if len(parts) == 1:
            return parts[0]
        grades = {part.grade for part in parts}
        worst = next(each for each in (None, Grade.FAILED, Grade.PASSED, *grades) if each in grades)
        output = "".join(part.result.run.output for part in parts)
        result = Result.merged([part.result for part in parts]).with_run(output=output)
        return cls(test, result, worst, any(part.is_checked for part in parts))

    @property
    def has_succeeded(self) -> bool:
        return self.grade in (Grade.PASSED, Grade.SKIPPED)

    @property
    def failed_cases(self) -> list[str]:
        if self.grade is not Grade.FAILED:
            return []
        cases = dict.fromkeys(
            "".join(names) for names in _FAILED_CASE.findall(self.result.run.output)
        )
        return list(cases) or [self.test.name]


def not_run(target: Target, test: TestRun, tool: str, cause: Note) -> Graded:
    verdict = Verdict.prevented_by(notes.TestNotRun(test.name, cause))
    return Graded(test, Result(Run(tool, target.workspace.root), verdict))


def graded(target: Target, test: TestRun, result: Result, loaded: Sequence[Path]) -> Graded:
    """`loaded` has the shared libraries that a wrapper's processes used."""
    grade = _grade(target, test, result)
    result = _without_exit_complaints(result, grade)
    used = _used(test, [*map(Path, result.run.started), *loaded])
    if not used and not isinstance(result.measurement, Parallelism):
        return Graded(test, _unchecked(test, result, grade), grade)
    if test.built.is_wrapper:
        own = (each for each in result.findings if _is_in_the_project(target, test, each))
        result = result.with_findings(own)
    if grade is Grade.FAILED and result.status is not Status.CRASHED:
        entry = find_entry(used[0].texts) if test.built.is_wrapper and used else result.run.entry
        failure = _failure(target, test, result, entry)
        result = result.with_findings([*result.findings, *failure])
    if test.expectation.reads_output and _is_cut(result.run.output):
        result = result.with_notes([notes.OutputPartlyMatched(test.name)])
    return Graded(test, result, grade, is_checked=True)


def _grade(target: Target, test: TestRun, result: Result) -> Grade | None:
    status, expectation = result.run.exit_code, test.expectation
    if status is None:
        return None
    if status == target.settings.expect_exit and not expectation.should_fail:
        expectation = replace(expectation, status=status)
    grade = expectation.grade(status, result.run.output)
    if grade is Grade.FAILED and expectation.pass_patterns and _is_cut(result.run.output):
        # The text may have been in the part that was not kept.
        return replace(expectation, pass_patterns=()).grade(status, result.run.output)
    return grade


def _is_cut(output: str) -> bool:
    return len(output.encode()) >= 2 * KEPT_OUTPUT_BYTES


def _without_exit_complaints(result: Result, grade: Grade | None) -> Result:
    """How a test ends is its verdict, and no sign that it lacked arguments."""
    kinds, verdict = ["NonZeroExit"], result.verdict.without(notes.NotExercised)
    if grade is Grade.PASSED and result.status is Status.CRASHED:
        kinds.append("FatalSignal")
        verdict = replace(verdict, status=Status.COMPLETED)
    findings = (finding for finding in result.findings if finding.kind not in kinds)
    return replace(result, verdict=verdict).with_findings(findings)


def _used(test: TestRun, binaries: Sequence[Path]) -> list[Built]:
    """A relative path may start in any folder that a script went to, so only its name counts."""
    if not test.built.is_wrapper:
        return [test.built]
    paths = {real_path(path) for path in binaries if path.is_absolute()}
    names = {path.name for path in binaries if not path.is_absolute()}
    return [
        each
        for each in test.may_use
        if any(real_path(p) in paths or p.name in names for p in (each.program, *each.libraries))
    ]


def _is_in_the_project(target: Target, test: TestRun, finding: Finding) -> bool:
    """Valgrind checks a wrapper too, and Helgrind, for one, finds fault with CMake itself."""
    if finding.kind == "FatalSignal":  # A crash can ruin the stack that would tell.
        return True
    folders = [target.workspace.root, *filter(None, [test.built.build_folder])]
    frames = [*finding.stack, *(frame for each in finding.related for frame in each.stack)]
    places = (Path(place) for frame in frames for place in (frame.path, frame.object) if place)
    return any(place.is_relative_to(folder) for place in places for folder in folders)


def _unchecked(test: TestRun, result: Result, grade: Grade | None) -> Result:
    """What Valgrind says of a shell, or of someone else's tool, is nothing for the user."""
    run = Run(result.tool, result.root, exit_code=result.run.exit_code)
    if grade is None:
        return Result(run, replace(result.verdict, notes=()))
    if grade is not Grade.FAILED:
        return Result(replace(run, exit_code=0))
    complaint = test.expectation.complaint(run.exit_code or 0, result.run.output)
    failure = notes.ScriptTestFailed(test.name, complaint)
    return Result(run, Verdict.prevented_by(failure, result.verdict.notes))


def _failure(
    target: Target, test: TestRun, result: Result, entry: Location | None
) -> list[Finding]:
    status = result.run.exit_code or 0
    message = f"The test {test.name} {test.expectation.complaint(status, result.run.output)}"
    fault = structs.replace(unexpected_exit(status, 0, entry), message=message)
    ownership = Ownership(target.workspace)
    return place([fault], ownership, Texts(ownership, result.texts))
