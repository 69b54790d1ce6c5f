"""A finding's story in Markdown: each step with its source line, then what to change.

The message is left out, because the diagnostic has it and an editor may show both together.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.finding import Finding, Related
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.model.words import capitalised, counted
from valgrind_lsp.present import markdown
from valgrind_lsp.present.kinds import explanation_of
from valgrind_lsp.present.notes import STALE
from valgrind_lsp.present.stacks import function_of, place_of, without_start_up
from valgrind_lsp.present.story import steps_in_order
from valgrind_lsp.source.languages import Language, source_language

MAX_FRAMES = 12
MAX_STEPS = 6
MAX_CALLERS = 4
MAX_EXCERPT = 160

Follow = Callable[[Frame], Frame]  # Moves a frame to its line in the edited text.

_FENCES = {Language.C: "c", Language.FORTRAN: "fortran", Language.RUST: "rust"}


@dataclass(frozen=True, slots=True)
class Source:
    """The workspace's text as the user sees it now."""

    root: Path
    follow: Follow
    line: Callable[[Location], str]  # Of a place in the result. Empty if it is not known.


def finding_hover(
    finding: Finding, tool: str, source: Source, changes: Sequence[Related], *, stale: bool
) -> str:
    explanation = explanation_of(finding.kind)
    title = explanation.title if explanation else finding.kind
    news = {True: ", new in this run", False: ", still there", None: ""}[finding.is_new]
    parts = [f"**{markdown.escaped(title)}** ({markdown.escaped(tool)}{news})"]
    if stale:
        parts.append(f"*{STALE}*")
    steps = steps_in_order(finding, MAX_STEPS - 1)
    for number, step in enumerate(steps, 1):
        parts += _step(f"{number}. " if len(steps) > 1 else "", step, source)
    for change in changes:
        parts += _step("", change, source)
    if explanation and not finding.advice:
        parts.append(markdown.prose(explanation.meaning))
    if fix := finding.advice or (explanation.fix if explanation else None):
        parts.append(f"**Fix:** {markdown.prose(fix)}")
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
