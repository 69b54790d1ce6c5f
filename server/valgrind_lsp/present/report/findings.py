"""Findings by kind and file, each with its source and stacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from valgrind_lsp.model.finding import Finding, Severity, Span
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.present.kinds import Explanation, explanation_of
from valgrind_lsp.present.report.listings import Listing, excerpt
from valgrind_lsp.present.report.parts import Place, TreeRow, place_at
from valgrind_lsp.present.stacks import function_of, place_of, without_start_up
from valgrind_lsp.workspace.workspace import label

MAX_FINDINGS = 500


@dataclass(frozen=True, slots=True)
class StackView:
    """One stack of a finding, such as the fault's, the allocation's or the other thread's."""

    message: str
    place: Place
    excerpt: Listing | None
    frames: Sequence[TreeRow]


@dataclass(frozen=True, slots=True)
class FindingView:
    finding: Finding
    stacks: Sequence[StackView]


@dataclass(frozen=True, slots=True)
class Kind:
    title: str
    severity: Severity
    explanation: Explanation | None
    files: dict[str, list[FindingView]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class FindingsSection:
    result: Result
    kinds: Sequence[Kind]
    shown: int


def findings_section(result: Result) -> FindingsSection:
    worst = sorted(result.findings, key=lambda finding: finding.severity.rank)[:MAX_FINDINGS]
    kinds: dict[str, Kind] = {}
    for finding in worst:
        explanation = explanation_of(finding.kind)
        title = explanation.title if explanation else finding.kind
        kind = kinds.setdefault(title, Kind(title, finding.severity, explanation))
        file = label(finding.path, result.root) if finding.path else "Outside your code"
        kind.files.setdefault(file, []).append(_finding_view(finding, result))
    return FindingsSection(result, list(kinds.values()), len(worst))


def frame_row(frame: Frame, result: Result, amount: int = 0) -> TreeRow:
    place = place_at(frame.location, result)
    if not place.path:
        place = Place(place_of(frame, result.root))
    return TreeRow(function_of(frame), place, amount, frame.function or "", is_own=bool(place.path))


def _finding_view(finding: Finding, result: Result) -> FindingView:
    def stack_view(message: str, at: Location | None, span: Span | None, stack: Stack) -> StackView:
        frames = [frame_row(frame, result) for frame in without_start_up(stack)]
        return StackView(message, place_at(at, result), excerpt(result, at, span), frames)

    first = stack_view(finding.message, finding.location, finding.span, finding.stack)
    # Callers are related too, for editors that show no stack.
    callers = {frame.location for frame in finding.stack} - {None}
    others = [
        stack_view(each.message, each.location, each.span, each.stack)
        for each in finding.related
        if each.stack or each.location not in callers
    ]
    return FindingView(finding, [first, *others])
