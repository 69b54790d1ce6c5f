"""A finding's message, stacks and explanation, in Markdown."""

from collections.abc import Callable
from pathlib import Path

from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.stack import Frame, Stack
from valgrind_lsp.model.words import capitalised, counted
from valgrind_lsp.present import markdown
from valgrind_lsp.present.kinds import explanation_of
from valgrind_lsp.present.notes import STALE
from valgrind_lsp.present.stacks import function_of, place_of, without_start_up

MAX_FRAMES = 12
MAX_STACKS = 4

Follow = Callable[[Frame], Frame]  # Moves a frame to its line in the edited text.


def finding_hover(finding: Finding, tool: str, root: Path, follow: Follow, *, stale: bool) -> str:
    explanation = explanation_of(finding.kind)
    title = explanation.title if explanation else finding.kind
    news = {True: ", new in this run", False: ", still there", None: ""}[finding.is_new]
    parts = [f"**{markdown.escaped(title)}** ({markdown.escaped(tool)}{news})"]
    if stale:
        parts.append(f"*{STALE}*")
    parts.append(markdown.prose(f"{finding.message}."))
    if explanation:
        parts += [
            markdown.prose(explanation.meaning),
            f"**Fix:** {markdown.prose(explanation.fix)}",
        ]
    stacks = [("stack", finding.stack), *((each.message, each.stack) for each in finding.related)]
    for heading, stack in [each for each in stacks if each[1]][:MAX_STACKS]:
        parts += [
            f"**{markdown.prose(capitalised(heading))}**",
            frames_in_markdown(stack, root, follow),
        ]
    return "\n\n".join(parts)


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
    return f"{markdown.code(function_of(frame))} {place}".rstrip()
