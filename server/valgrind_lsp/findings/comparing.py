"""Which findings are new since an earlier result, and which edits may have brought them."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.findings.ending import STOPPED
from valgrind_lsp.model.finding import Finding, Related
from valgrind_lsp.model.reach import NOT_REACHED, Change
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.status import Status
from valgrind_lsp.reach.unreached import lines_not_run
from valgrind_lsp.source.changes import hunks
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.workspace.workspace import label

_INCIDENTAL = re.compile(r"(?<=\w):\d+|`[^`]*`")  # A line's number, or a name.

Key = Callable[[Finding, Path], object]

MAX_LINKS = 3
MAX_QUOTED = 60

_NO_FAULTS = (NOT_REACHED, STOPPED)  # So they are neither new nor fixed.


def compared(result: Result, earlier: Result) -> Result:
    """Mark the new findings. Each earlier finding matches at most one current finding."""
    unmatched, new = _comparable(earlier), _comparable(result)
    grown: set[int] = set()
    replaced: dict[int, Finding] = {}
    for key in _KEYS:
        waiting: dict[object, list[int]] = defaultdict(list)
        for index, finding in unmatched.items():
            waiting[key(finding, earlier.root)].append(index)
        for index, finding in list(new.items()):
            if alike := waiting[key(finding, result.root)]:
                known = unmatched.pop(alike.pop(0))
                del new[index]
                # A leak may move from a wrapper to its caller, and is then other code.
                has_moved = _by_function(finding, result.root) != _by_function(known, earlier.root)
                if not (finding.bytes and has_moved) and _is_another(finding, known):
                    replaced[index] = known
                # A fault that gained a caller sits on the same line, but is another fault.
                elif known.paths and Counter(finding.paths) - Counter(known.paths):
                    grown.add(index)
    # An earlier release may have placed these leaks otherwise: as one finding, or as several.
    spare = Counter(path for finding in earlier.findings for path in finding.paths)
    for index, finding in enumerate(result.findings):
        if index not in new and index not in grown:
            spare.subtract(finding.paths)
    for index in sorted({*new, *grown}):
        paths = result.findings.items[index].paths
        if paths and all(spare[path] >= n for path, n in Counter(paths).items()):
            spare.subtract(paths)
            new.pop(index, None)
            grown.discard(index)
    unmatched = {
        i: f for i, f in unmatched.items() if not f.paths or any(spare[p] > 0 for p in f.paths)
    }
    # A baseline may have a failed test as one finding, on `main`. That covers all its assertions.
    whole = {f.id for f in earlier.findings if f.kind == "NonZeroExit" and f.tests and not f.cases}
    new = {index: finding for index, finding in new.items() if finding.id not in whole}
    are_new = {*new, *grown, *replaced}
    findings = (
        f if f.kind in _NO_FAULTS else replace(f, is_new=index in are_new)
        for index, f in enumerate(result.findings)
    )
    saw_everything = result.status is Status.COMPLETED and not result.run.shard
    fixed = (*unmatched.values(), *replaced.values()) if saw_everything else ()
    return replace(result, findings=replace(result.findings, items=tuple(findings), fixed=fixed))


def _comparable(result: Result) -> dict[int, Finding]:
    return {index: f for index, f in enumerate(result.findings) if f.kind not in _NO_FAULTS}


def _is_another(finding: Finding, known: Finding) -> bool:
    """One fault may be mended and another made in the same function, so that the id stays."""
    if len({finding.shape, known.shape} - {None}) < 2:
        return False
    if finding.kind.startswith("Uninit"):  # Their messages are all alike.
        return True
    # A race or a failed test may be marked on another line in each run.
    return bool(finding.paths and known.paths) and _words(finding) != _words(known)


def _words(finding: Finding) -> str:
    return _INCIDENTAL.sub("", finding.message)


def _by_function(finding: Finding, root: Path) -> object:
    """An id changes when one of a finding's several callers goes away."""
    frames = (frame for frame in finding.stack if frame.location == finding.location)
    function = next(frames, None)
    if finding.path is None or function is None:
        return finding.id
    return finding.kind, label(finding.path, root), function.function


# From the surest match to the loosest.
_KEYS: tuple[Key, ...] = (
    lambda finding, _: (finding.id, _words(finding)),
    lambda finding, _: (finding.id, finding.shape),
    lambda finding, _: finding.id,
    _by_function,
)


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
        function = around.lines if around else range(0)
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
