"""The edits since the last run that may have brought a new finding."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from valgrind_lsp.analysis.unreached import lines_not_run
from valgrind_lsp.model.changes import Change
from valgrind_lsp.model.finding import Finding, Related
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.changes import hunks
from valgrind_lsp.source.syntax import syntax_of

MAX_LINKS = 3
MAX_QUOTED = 60


@dataclass(frozen=True, slots=True)
class Suspect:
    """One stretch of changed lines, at the first of them that ran."""

    link: Related
    function: range  # The lines of the function around it. Empty outside any.
    is_reached: bool  # False if the run cannot tell.


def suspects(result: Result, earlier: Result) -> tuple[Suspect, ...]:
    if not any(finding.is_new for finding in result.findings):
        return ()
    texts = sorted(result.texts.items())
    changes = (Change(path, earlier.texts.get(path, text), text) for path, text in texts)
    return tuple(
        s for each in changes if each.before != each.after for s in _in_file(each, result, earlier)
    )


def links_for(finding: Finding, found: Sequence[Suspect]) -> list[Related]:
    """The likeliest first: those in a function of the finding's own stacks."""
    stacks = (finding.stack, *(each.stack for each in finding.related))
    places = {frame.location for stack in stacks for frame in stack}

    def is_near(suspect: Suspect) -> bool:
        path = suspect.link.location.path if suspect.link.location else None
        return any(at and at.path == path and at.line in suspect.function for at in places)

    likely = [each for each in found if each.is_reached] or found
    return [each.link for each in sorted(likely, key=lambda each: not is_near(each))[:MAX_LINKS]]


def _in_file(change: Change, result: Result, earlier: Result) -> Iterator[Suspect]:
    if (syntax := syntax_of(change.path, change.after)) is None:
        return
    reach = result.run.reach
    not_run = lines_not_run(reach, change.path, change.after) if reach else frozenset()
    before = earlier.run.reach
    idle_before = lines_not_run(before, change.path, change.before) if before else frozenset()

    def suspect(line: int, removed: str | None = None) -> Suspect:
        around = syntax.function_at(line)
        function = range(around.first_line, around.last_line + 1) if around else range(0)
        is_reached = bool(reach and around)
        words = "just changed, and reached by this run" if is_reached else "just changed"
        if removed:
            words = (
                f"`{textwrap.shorten(removed.replace('`', ' '), MAX_QUOTED)}` was just removed here"
            )
        return Suspect(Related(words, Location(change.path, line)), function, is_reached)

    for hunk in hunks(change):
        missed = [text for line, text in hunk.removed.items() if line not in idle_before]
        if missed and hunk.neighbour and hunk.neighbour not in not_run:
            yield suspect(hunk.neighbour, " ".join(missed))
        if reached := [line for line in hunk.written if line not in not_run]:
            yield suspect(reached[0])
