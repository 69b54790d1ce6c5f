"""Findings, the worst first, each with its story and the source of its frames."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from valgrind_lsp.findings.kinds import Explanation, explanation_of, title_of
from valgrind_lsp.findings.story import marked_step, steps_in_order
from valgrind_lsp.model.finding import Finding, Related, gravity
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location
from valgrind_lsp.views.html import Listing, Place, TreeRow, excerpt, frame_row, place_at
from valgrind_lsp.views.stacks import without_start_up
from valgrind_lsp.workspace.workspace import label

MAX_FINDINGS = 500

_OUTSIDE = "Outside your code"


@dataclass(frozen=True, slots=True)
class FrameView:
    row: TreeRow
    source: Listing | None


@dataclass(frozen=True, slots=True)
class StepView:
    """One stack of a finding, such as the fault's, the allocation's or the other thread's."""

    message: str
    frames: Sequence[FrameView]

    @property
    def runs(self) -> list[tuple[bool, list[FrameView]]]:
        """The frames in runs, each with whether to fold it. A library's long run is folded."""
        runs = [list(run) for _, run in groupby(self.frames, lambda frame: frame.row.is_own)]
        return [(len(runs) > 1 and len(run) > 2 and not run[0].row.is_own, run) for run in runs]


@dataclass(frozen=True, slots=True)
class FindingView:
    finding: Finding
    title: str
    explanation: Explanation | None
    place: Place
    facets: dict[str, list[str]]  # What each filter knows it by.
    sides: Sequence[StepView]  # Of a race.
    steps: Sequence[StepView]


@dataclass(frozen=True, slots=True)
class FindingsSection:
    views: Sequence[FindingView]
    count: int  # Before pruning.
    filters: dict[str, Counter[str]]
    fixed: Sequence[FindingView]
    fixed_count: int


def findings_section(result: Result) -> FindingsSection:
    racing = _racing(result.findings)
    findings = sorted(_each_race_once(result.findings, racing), key=_worst_first)
    views = [_finding_view(each, result, racing) for each in findings[:MAX_FINDINGS]]
    filters: dict[str, Counter[str]] = {}
    for view in views:
        for name, values in view.facets.items():
            filters.setdefault(name, Counter()).update(values)
    gone = result.findings.fixed or ()
    fixed = sorted(_each_race_once(gone, _racing(gone)), key=_worst_first)
    return FindingsSection(
        views,
        len(findings),
        {name: values for name, values in filters.items() if values},
        [_fixed_view(each, result) for each in fixed[:MAX_FINDINGS]],
        len(fixed),
    )


def _racing(findings: Iterable[Finding]) -> set[Location | None]:
    return {each.location for each in findings if each.kind == "Race"} - {None}


def _worst_first(finding: Finding) -> tuple[bool, tuple[int, int], int]:
    """What a baseline knows comes last, and a large leak before a small one."""
    return finding.is_new is False, gravity(finding), -(finding.bytes or 0)


def _other_sides(finding: Finding, racing: set[Location | None]) -> list[Related]:
    if finding.kind != "Race":
        return []
    return [each for each in finding.related if each.stack and each.location in racing]


def _own_side(finding: Finding, other: Related, result: Result) -> Related:
    """In the words of the other side's finding, which name this thread and its locks."""
    twins = (f for f in result.findings if f.location == other.location)
    told = (r.message for twin in twins for r in twin.related if r.stack == finding.stack)
    step = marked_step(finding)
    if other.location == finding.location:
        return step
    return replace(step, message=next(told, step.message))


def _each_race_once(findings: Iterable[Finding], racing: set[Location | None]) -> list[Finding]:
    """A result has a finding on each line of a race, and each of them holds both sides."""
    kept: list[Finding] = []
    shown_by: dict[frozenset[Location | None], int] = {}
    for finding in findings:
        pairs = [frozenset((finding.location, s.location)) for s in _other_sides(finding, racing)]
        if pairs and all(pair in shown_by for pair in pairs):
            first = kept[index := shown_by[pairs[0]]]
            tests = tuple(sorted({*first.tests, *finding.tests}))
            kept[index] = replace(first, is_new=first.is_new or finding.is_new, tests=tests)
        else:
            shown_by.update(dict.fromkeys(pairs, len(kept)))
            kept.append(finding)
    return kept


def _finding_view(finding: Finding, result: Result, racing: set[Location | None]) -> FindingView:
    steps = steps_in_order(finding) or [marked_step(finding)]
    sides = _other_sides(finding, racing)
    if sides:
        sides.insert(0, _own_side(finding, sides[0], result))
    shown = [*sides, marked_step(finding)] if sides else []
    places = [finding.location, *(side.location for side in sides)]
    files = [label(at.path, result.root) if at else _OUTSIDE for at in places]
    states = {True: ["New"], False: ["Still there"], None: []}
    facets = {
        "Kind": [title_of(finding.kind)],
        "File": list(dict.fromkeys(files)),
        "Test": list(finding.tests),
        "Case": [each for each in finding.cases if each not in finding.tests],
        "State": states[finding.is_new],
    }
    return FindingView(
        finding,
        title_of(finding.kind),
        explanation_of(finding.kind),
        place_at(finding.location, result),
        facets,
        [_step_view(side, result) for side in sides],
        [_step_view(step, result) for step in steps if step not in shown],
    )


def _fixed_view(finding: Finding, result: Result) -> FindingView:
    """Its line is that of the earlier source, so it has no link and no excerpt."""
    place = Place(place_at(finding.location, result).text)
    return FindingView(finding, title_of(finding.kind), None, place, {}, (), ())


def _step_view(step: Related, result: Result) -> StepView:
    frames = list(without_start_up(step.stack))
    places = [frame.location for frame in frames]
    if step.location and step.location not in places:
        frames, places = [Frame().at(step.location), *frames], [step.location, *places]
    marked = places.index(step.location) if step.location else None
    views = []
    for index, frame in enumerate(frames):
        row = frame_row(frame, result)
        if frame.location and not frame.function:
            row.name = ""
        if index == marked:
            source = excerpt(result, frame.location, step.span)
        else:
            source = excerpt(result, frame.location, None, context=0)
        views.append(FrameView(row, source))
    return StepView(step.message, views)
