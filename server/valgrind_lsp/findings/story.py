"""A finding's story: its steps in order, as a hover and as rows of a tree.

The message is left out, because the diagnostic has it and an editor may show both together.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from valgrind_lsp.findings.kinds import explanation_of, title_of
from valgrind_lsp.model.finding import GROWTH, Finding, Related
from valgrind_lsp.model.notes import STALE
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.model.words import capitalised, counted, listed
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.views import markdown
from valgrind_lsp.views.stacks import function_of, place_of, without_start_up
from valgrind_lsp.views.tree import LINE, Node

_EVENTS = {
    "InvalidRead": "read here",
    "InvalidWrite": "written here",
    "InvalidFree": "released here",
    "MismatchedFree": "released here",
    "MismatchedAllocateDeallocateSize": "deleted here",
    "UninitCondition": "tested here",
    "UninitValue": "used here",
    "SyscallParam": "passed on here",
    "Race": "this thread's access",
    "ConflictingAccess": "this thread's access",
}

MAX_FRAMES = 12
MAX_STEPS = 6
MAX_CALLERS = 4
MAX_EXCERPT = 160

Follow = Callable[[Frame], Frame]  # Moves a frame to its line in the edited text.

_FENCES = {Language.C: "c", Language.FORTRAN: "fortran", Language.RUST: "rust"}


def marked_step(finding: Finding) -> Related:
    event = "allocated here" if finding.bytes is not None else _EVENTS.get(finding.kind, "here")
    stack = () if finding.reported_at else finding.stack
    return Related(event, finding.location, stack, finding.span)


def steps_in_order(finding: Finding, most_others: int | None = None) -> list[Related]:
    others = [each for each in finding.related if each.stack][:most_others]
    if not finding.stack or finding.kind == GROWTH:  # Its series is told at its own line.
        return others
    earlier = [each for each in others if not each.is_later]
    return [*earlier, marked_step(finding), *(each for each in others if each.is_later)]


@dataclass(frozen=True, slots=True)
class Source:
    """The workspace's text as the user sees it now."""

    root: Path
    follow: Follow
    line: Callable[[Location], str]  # Of a place in the result. Empty if it is not known.


def finding_hover(
    finding: Finding, tool: str, source: Source, changes: Sequence[Related], *, stale: bool
) -> str:
    title, explanation = title_of(finding.kind), explanation_of(finding.kind)
    news = {True: ", new in this run", False: ", still there", None: ""}[finding.is_new]
    news = ", accepted in the baseline" if finding.accepted_as else news
    parts = [f"**{markdown.escaped(title)}** ({markdown.escaped(tool)}{news})"]
    if stale:
        parts.append(f"*{STALE}*")
    steps = steps_in_order(finding, MAX_STEPS - 1)
    for number, step in enumerate(steps, 1):
        parts += _step(f"{number}. " if len(steps) > 1 else "", step, source)
    if finding.cases:
        parts.append(markdown.escaped(f"In {listed(finding.cases)}."))
    for change in changes:
        parts += _step("", change, source)
    if explanation and not finding.advice:
        parts.append(markdown.prose(explanation.meaning))
    if finding.advice:
        parts.append(f"**Fix:** {markdown.prose(finding.advice)}")
    elif explanation:
        parts.append(f"**Usual fix:** {markdown.prose(explanation.fix_in(finding.path))}")
    return "\n\n".join(parts)


def _step(number: str, step: Related, source: Source) -> Iterator[str]:
    heading = f"**{number}{markdown.prose(capitalised(step.message))}**"
    excerpt = source.line(step.location).strip()[:MAX_EXCERPT] if step.location else ""
    if not (step.location and excerpt):
        yield heading
        yield frames_in_markdown(step.stack, source.root, source.follow)
        return
    frames = without_start_up(step.stack)
    start = next((i for i, frame in enumerate(frames) if frame.location == step.location), None)
    if start is None:
        frames, start = (Frame().at(step.location),), 0
    own = [f for f in frames[start + 1 :] if f.path and f.path.is_relative_to(source.root)]
    chain = [_frame(source.follow(f), source.root) for f in (frames[start], *own[:MAX_CALLERS])]
    if len(own) > MAX_CALLERS:
        chain.append(f"{len(own) - MAX_CALLERS:,} more")
    yield f"{heading} · {', from '.join(chain)}"
    language = source_language(step.location.path)
    yield markdown.block(excerpt, _FENCES.get(language or Language.CPP, "cpp"))


def frames_in_markdown(stack: Stack, root: Path, follow: Follow) -> str:
    frames = without_start_up(stack)
    lines = [f"- {_frame(follow(frame), root)}" for frame in frames[:MAX_FRAMES]]
    if len(frames) > MAX_FRAMES:
        lines.append(f"- and {counted(len(frames) - MAX_FRAMES, 'more frame')}")
    return "\n".join(lines)


def _frame(frame: Frame, root: Path) -> str:
    place = markdown.escaped(place_of(frame, root))
    if place and frame.location and frame.location.path.is_absolute():
        place = markdown.link(place, frame.location)
    if frame.location and not frame.function:
        return place
    return f"{markdown.code(function_of(frame))} {place}".rstrip()


def story_nodes(finding: Finding, root: Path) -> list[Node]:
    others = [
        Node(
            capitalised(related.message),
            icon="stack",
            location=related.location,
            span=related.span,
            children=partial(frame_nodes, without_start_up(related.stack), root),
        )
        for related in finding.related
        if related.stack
    ]
    return [*frame_nodes(without_start_up(finding.stack), root), *others]


def frame_nodes(stack: Stack, root: Path) -> list[Node]:
    return [
        Node(
            function_of(frame),
            place_of(frame, root, LINE),
            markdown.code(frame.function or frame.object or "unknown"),
            "function" if frame.path and frame.path.is_relative_to(root) else "library",
            frame.location,
        )
        for frame in stack
    ]
