"""Findings by kind and file, each with its source and stacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from valgrind_lsp.model.finding import Finding, Severity, Span
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.present.kinds import Explanation, explanation_of
from valgrind_lsp.present.report.listings import Listing, excerpt
from valgrind_lsp.present.report.parts import Place, Twig, place_at
from valgrind_lsp.present.stacks import function_of, place_of, without_start_up
from valgrind_lsp.workspace.workspace import label

MAX_FINDINGS = 500


@dataclass(frozen=True, slots=True)
class Scene:
    """One part of a finding's story: the fault, the allocation, the other thread."""

    message: str
    place: Place
    excerpt: Listing | None
    frames: Sequence[Twig]


@dataclass(frozen=True, slots=True)
class Story:
    finding: Finding
    scenes: Sequence[Scene]


@dataclass(frozen=True, slots=True)
class Kind:
    title: str
    severity: Severity
    explanation: Explanation | None
    files: dict[str, list[Story]] = field(default_factory=dict)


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
        kind.files.setdefault(file, []).append(_story(finding, result))
    return FindingsSection(result, list(kinds.values()), len(worst))


def frame_twig(frame: Frame, result: Result, amount: int = 0) -> Twig:
    place = place_at(frame.location, result)
    if not place.path:
        place = Place(place_of(frame, result.root))
    return Twig(function_of(frame), place, amount, frame.function or "", is_own=bool(place.path))


def _story(finding: Finding, result: Result) -> Story:
    def scene(message: str, at: Location | None, span: Span | None, stack: Stack) -> Scene:
        frames = [frame_twig(frame, result) for frame in without_start_up(stack)]
        return Scene(message, place_at(at, result), excerpt(result, at, span), frames)

    first = scene(finding.message, finding.location, finding.span, finding.stack)
    # Callers are related too, for editors that show no stack.
    callers = {frame.location for frame in finding.stack} - {None}
    others = [
        scene(each.message, each.location, each.span, each.stack)
        for each in finding.related
        if each.stack or each.location not in callers
    ]
    return Story(finding, [first, *others])
