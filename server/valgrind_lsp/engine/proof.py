"""Whether the runs before and after a fix prove it. Nothing here runs."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from valgrind_lsp.engine.outputs import is_about_time, is_close
from valgrind_lsp.findings.fixes import Fix
from valgrind_lsp.model.finding import RACES, Finding, fault_of
from valgrind_lsp.model.notes import FrontEnd
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.status import CaseStatus, Status
from valgrind_lsp.model.words import counted, listed
from valgrind_lsp.source.line_map import line_map, matching_blocks


class Rejected(Exception):
    """Says why, as the words after "as"."""


@dataclass
class Outcome:
    """Of one tool on the cases that reach a fix."""

    findings: list[Finding] = field(default_factory=list)
    statuses: dict[tuple[str, str], CaseStatus] = field(default_factory=dict)  # By test and case.
    exit_codes: list[int | None] = field(default_factory=list)  # None after a crash.
    outputs: dict[tuple[str, ...], str] = field(default_factory=dict)  # By the ids of the cases.
    warnings: Counter[str] = field(default_factory=Counter)
    problem: str | None = "nothing ran"

    def add(self, result: Result) -> None:
        if not self.exit_codes and self.problem == Outcome.problem:
            self.problem = None
        if problem := result.verdict.problem:
            self.problem = problem.worded(FrontEnd.EDITOR)
        self.findings += result.findings
        tests, has_ended = result.run.tests, result.status is Status.COMPLETED
        self.statuses |= {(c.test, c.name): c.status for c in (tests.cases if tests else ())}
        self.exit_codes.append(result.run.exit_code if has_ended and not tests else None)


def proof_of(
    fix: Fix,
    text: str,
    finding: Finding,
    tool: str,
    before: Mapping[str, Outcome],
    after: Mapping[str, Outcome],
    warnings: Counter[str],
) -> str:
    """What was checked, in words. `after` has the tools that gave a verdict `before`."""
    lines = line_map(text, fix.applied_to(text))

    def moved(each: Finding) -> Finding:
        return each.moved(
            lambda at: Location(at.path, lines[at.line].line) if at.path == fix.path else at
        )

    old = {name: list(map(moved, before[name].findings)) for name in after}
    if _key(finding) not in map(_key, before[tool].findings):
        raise Rejected("the copy does not have the finding")
    for name, outcome in after.items():
        # A sanitizer reports only the first fault in `strcpy`, so a fix may uncover the next.
        known = {_key(each): each for other in (*old, name) for each in old[other]}
        _check_run(before[name], outcome, known, warnings)
    left = {_key(each) for outcome in after.values() for each in outcome.findings}
    if _key(moved(finding)) in left:
        raise Rejected("the finding stays")
    has_output = _check_output(before, after, [f for f in old[tool] if _key(f) not in left], tool)
    passed = sum(each is CaseStatus.PASSED for each in after[tool].statuses.values())
    gone = "leak" if finding.bytes is not None else "race" if finding.kind in RACES else "error"
    checks = ["builds", f"{gone} gone"]
    if passed:
        checks.append(f"{counted(passed, 'test')} {'passes' if passed == 1 else 'pass'}")
    if has_output:
        checks.append("same output")
    return f"Tried: {', '.join(checks)}; nothing new under {listed(after, 'or')}"


def _key(finding: Finding) -> tuple[str, object]:
    return fault_of(finding.kind), finding.location or finding.id


def _check_run(
    before: Outcome,
    after: Outcome,
    known: Mapping[tuple[str, object], Finding],
    warnings: Counter[str],
) -> None:
    if after.problem:
        raise Rejected(f"with it there is no verdict: {after.problem}")
    if new := after.warnings - warnings:
        raise Rejected(f"it brings the warning {next(iter(new))}")
    for each in after.findings:
        twin = known.get(_key(each))
        has_grown = twin and each.bytes is not None and each.count > twin.count
        if twin is None or has_grown or each.is_fatal > twin.is_fatal:
            raise Rejected(f"it brings a finding: {each.message}")
    for case, status in before.statuses.items():
        if status is CaseStatus.PASSED and after.statuses.get(case) is not status:
            raise Rejected(f"{case[1]} no longer passes")
    if any(was == 0 != now for was, now in zip(before.exit_codes, after.exit_codes, strict=False)):
        raise Rejected("the program ends otherwise")


def _check_output(
    before: Mapping[str, Outcome], after: Mapping[str, Outcome], gone: Sequence[Finding], tool: str
) -> bool:
    """True if there was any, and all of it is as it was."""
    kinds = Counter[str]()
    for each in gone:
        kinds[each.kind] += each.count
    # What a bad read gave may have been printed, unless the program had put it there itself.
    excused = 0 if kinds["InvalidWrite"] else kinds["InvalidRead"]
    judge = "memcheck" if "memcheck" in after else tool  # It runs one thread at a time.
    is_same = bool(before[judge].outputs)
    for ids, output in before[judge].outputs.items():
        others = [before[name].outputs.get(ids, output) for name in after if name != judge]
        now = after[judge].outputs.get(ids, output)
        lost = list(_lost_lines(output, others, now))
        # Another value in its place shows that the code wanted that element.
        changed = [line for line, instead in lost if not _is_only_shorter(line, instead)]
        if changed or len(lost) > excused:
            raise Rejected(f"the program no longer prints `{(changed or lost[0])[0][:80]}`")
        is_same &= now == output
    return is_same and any(before[judge].outputs.values())


def _is_only_shorter(line: str, instead: Sequence[str]) -> bool:
    words = Counter(re.findall(r"\w+", line))
    return not instead or any(Counter(re.findall(r"\w+", each)) < words for each in instead)


def _lost_lines(output: str, repeats: Sequence[str], now: str) -> Iterator[tuple[str, list[str]]]:
    """Those that it printed each time. More may come now, as from a destructor that never ran."""
    lines = output.splitlines()
    varying = {at for each in repeats for at, other in _differences(lines, each) if other}
    for at, others in _differences(lines, now):
        line = lines[at]
        is_excused = at in varying or is_about_time(line) or re.search(r"0x[0-9a-f]{4}", line)
        if not (is_excused or any(is_close(line, other) for other in others)):
            yield line, others


def _differences(lines: Sequence[str], output: str) -> Iterator[tuple[int, list[str]]]:
    """The index of each line that the output lacks, with the lines that it has in that place."""
    others, old_end, new_end = output.splitlines(), 0, 0
    for old_start, new_start, size in matching_blocks(lines, others):
        instead = others[new_end:new_start][:20]
        yield from ((at, instead) for at in range(old_end, old_start))
        old_end, new_end = old_start + size, new_start + size
