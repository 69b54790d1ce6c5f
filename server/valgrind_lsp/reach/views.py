"""The lines that a run reached, in words and as an LCOV tracefile."""

import os
from collections.abc import Sequence
from pathlib import Path

from valgrind_lsp.model.finding import Finding, Severity
from valgrind_lsp.model.reach import NOT_REACHED, Reach, Stretch
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import counted, listed
from valgrind_lsp.source.text import line_at, trimmed
from valgrind_lsp.views import markdown
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.workspace import label

MAX_TESTS = 10


def reach_in_words(result: Result) -> str | None:
    reached, total = result.run.reach.counts if result.run.reach else (0, 0)
    if not total:
        return None
    sentence = f"The run reached {share_in_words(reached, total)} of your lines"
    if unseen := sorted(result.run.reach.without_lines if result.run.reach else ()):
        sentence += f" (not counting {listed(unseen, most=3)}, with no code or no `-g`)"
    if not (missed := result.run.missed):
        return f"{sentence}."
    places = dict.fromkeys(_place(stretch, result.root) for stretch in missed)
    count = line_count(missed)
    lines = "the one" if count == 1 else f"the {count:,}"
    if reached == total:  # The missed lines have no code, so the share leaves them out.
        sentence = "The run reached every line that is built into the program"
    how = "your change affects" if any(each.is_indirect for each in missed) else "you just changed"
    return f"{sentence}, but not {lines} that {how} in {listed(places, most=4)}."


def share_in_words(reached: int, total: int) -> str:
    """Only all is 100%, and only none is 0%."""
    share = 100 * reached // total
    return "under 1%" if reached and not share else f"{share}%"


def line_count(stretches: Sequence[Stretch]) -> int:
    return sum(len(stretch.lines) for stretch in stretches)


def not_reached(stretch: Stretch, text: str, root: Path) -> Finding:
    count, first = len(stretch.lines), stretch.lines[0]
    lines = "This changed line" if count == 1 else f"These {count:,} changed lines"
    verb = "it was" if count == 1 else "they were"
    message = f"{lines} in {_place(stretch, root)} did not run, so {verb} not checked"
    if stretch.is_indirect:
        subject = "This line uses" if count == 1 else f"These {count:,} lines use"
        message = f"{subject} a macro or type that changed, and did not run, so {verb} not checked"
    name = digest(NOT_REACHED, label(stretch.path, root), stretch.function)
    at, span = Location(stretch.path, first), trimmed(line_at(text, first))
    return Finding(name, NOT_REACHED, Severity.HINT, message, at, span, ())


def tests_hover(tests: Sequence[str]) -> str:
    if not tests:
        return "No test that ran reached this line."
    names = [markdown.code(test) for test in tests]
    return f"Reached by {counted(len(tests), 'test')}: {listed(names, most=MAX_TESTS)}."


def write_lcov(reach: Reach) -> bytes:
    records = []
    for path in reach.paths():
        reached = reach.reached.get(path, frozenset())
        lines = sorted(reached.union(reach.unreached.get(path, ())))
        if lines and "\n" not in str(path):  # The format cannot quote a name.
            records += ["TN:", f"SF:{path}"]
            records += [f"DA:{line},{1 if line in reached else 0}" for line in lines]
            records += [f"LF:{len(lines)}", f"LH:{len(reached)}", "end_of_record"]
    return os.fsencode("".join(f"{record}\n" for record in records))


def _place(stretch: Stretch, root: Path) -> str:
    return f"`{stretch.function or label(stretch.path, root)}`"
