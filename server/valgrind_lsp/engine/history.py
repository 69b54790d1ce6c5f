"""What each case of one subject did when it last ran, kept in step with the source.

Invariant: an entry is current only if no code that its cases could depend on has changed since.
"""

import hashlib
import os
import re
import signal
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from valgrind_lsp.build.systems import is_build_input
from valgrind_lsp.engine.data_files import DataFiles, Inputs
from valgrind_lsp.engine.request import Request
from valgrind_lsp.engine.scouting import Scouting
from valgrind_lsp.findings.ending import STOPPED, is_waiting
from valgrind_lsp.model.finding import Finding, Related
from valgrind_lsp.model.notes import (
    CheckedBeforeStop,
    ChildUnchecked,
    Doubt,
    OnlyWaits,
    WriteRefused,
)
from valgrind_lsp.model.reach import Change, Lines
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location, Span
from valgrind_lsp.model.status import Status
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.source.changes import changed_lines
from valgrind_lsp.source.edits import Edit, edit_between
from valgrind_lsp.source.includes import with_includers, without_comments
from valgrind_lsp.source.languages import is_c_family, is_header
from valgrind_lsp.source.text import line_at
from valgrind_lsp.testing.suites import Graded
from valgrind_lsp.tools.catalogue import TOOLS
from valgrind_lsp.workspace.files import MAX_FILES, child, walk
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace

Placed = TypeVar("Placed", Finding, Related)

# In C, Fortran, Rust, Make and CMake.
_INCLUDE = re.compile(r"(?i)include(?:_str|_bytes)?[ \t!(\"<'](.*)")
_WORD = re.compile(r"[A-Za-z_]\w*")
_DEFINED = re.compile(r"(?m)\b(\w+)\s*\([^;{}]*\)[^;{}()]*\{|^\w[^(\n]*?\b(\w+)\s*[=\[;]")


@dataclass(eq=False)
class Entry:
    """One batch under one tool."""

    tool: str
    ids: list[str]  # Of its cases.
    graded: Graded
    recipe: str  # A digest of how it ran: see `recipes.py`.
    seconds: float = 0
    programs: frozenset[str] = frozenset()  # By name, which is the same in every kind of build.
    sources: frozenset[Path] = frozenset()
    is_exact: bool = False  # Its build is unoptimised, so each function that it used has lines.
    can_suppress: bool = False
    is_part: bool = False  # Its cases have a `part` or are disabled, so no suite runs them.
    is_slow: bool = False  # It has never finished within the limit for a save.
    is_current: bool = True
    can_repeat: bool = True  # Running its request again would tell whether its findings hold.
    inputs: Inputs = field(default_factory=dict)
    content: str = ""  # A digest of its programs. Empty after an edit, which may change them.

    def __post_init__(self) -> None:
        # None of these is kept in the cache.
        self.ran_the_edit = False  # It reached a line that has changed since.
        self.is_confirmed = True  # False if it was cancelled while our batching was in doubt.
        self.request: Request | None = None  # None until a check has vouched for the entry.
        self.beside: Result | None = None  # Another run whose findings this one does not disprove.

    @property
    def result(self) -> Result:
        return self.graded.result

    @result.setter
    def result(self, result: Result) -> None:
        self.graded = replace(self.graded, result=result)

    @property
    def is_listed(self) -> bool:
        """Whether it is the check of a test that its project lists."""
        return not (self.is_part or TOOLS[self.tool].profiles)

    @property
    def seconds_per_case(self) -> float:
        return self.seconds / len(self.ids)

    @property
    def has_marks(self) -> bool:
        return self.request is not None and bool(self.result.findings or self.beside)

    @property
    def reached(self) -> Lines | None:
        """None unless these are all the lines that it depends on."""
        result = self.result
        is_whole = result.status is Status.COMPLETED and not result.verdict.has(Doubt)
        return result.run.reach.reached if result.run.reach and is_whole and self.is_exact else None


@dataclass
class History:
    last: dict[tuple[str, str], Entry] = field(default_factory=dict)  # By tool and case.
    title: str = ""  # The target that was checked last.
    tests_in_all: int = 0
    without_early_leaks: set[str] = field(default_factory=set)  # The search was slow or wrong.
    # The rest is kept only for a project's tests.
    context: str = ""  # A digest of the settings that all its entries ran under.
    texts: dict[Path, str] = field(default_factory=dict)  # What current entries' lines refer to.
    digests: dict[Path, bytes] = field(default_factory=dict)  # Of all code and build files.
    programs: set[Path] = field(default_factory=set)  # A save's tools have seen all their tests.
    agreed: list[str] = field(default_factory=list)  # The answer on a sanitizer's build, by then.
    scouting: Scouting = field(default_factory=Scouting)
    edits: dict[Path, set[int]] = field(default_factory=dict)  # The latest. They only order cases.

    def entries(self, tool: str | None = None) -> list[Entry]:
        """The oldest first."""
        return [each for each in dict.fromkeys(self.last.values()) if tool in (None, each.tool)]

    def record(self, entry: Entry) -> None:
        """A run that was cut short leaves the findings of the last whole one beside it."""
        earlier = [self.last.pop((entry.tool, each), None) for each in entry.ids]
        ids = set(entry.ids)
        for old in filter(None, dict.fromkeys(earlier)):
            if left := [each for each in old.ids if each not in ids]:
                self._divide(old, left, entry)
        before = next(iter(earlier), None)
        if before and before.request and not ids.isdisjoint(before.ids):
            kept = before.beside or before.result
            tells_less = is_cut_short(entry.result) or _gave_up(entry.result, kept)
            entry.beside = (
                kept
                if tells_less and kept.has_content and not _replaces(entry.result, kept)
                else None
            )
        self.last |= {(entry.tool, each): entry for each in entry.ids}

    def _divide(self, old: Entry, left: list[str], new: Entry) -> None:
        """Only some of its cases have run again."""
        if is_cut_short(new.result) and old.has_marks:
            new.beside = old.graded.only(new.ids).result
        # A tool reports an error once, so those that are left may have it too, unseen.
        old.is_current &= not old.result.findings and old.graded.has_succeeded
        old.seconds *= len(left) / len(old.ids)
        old.ids, old.graded = left, old.graded.only(left)

    def drop(self, unwanted: Iterable[Entry]) -> bool:
        """True if it had any of them."""
        gone, count = set(unwanted), len(self.last)
        self.last = {key: entry for key, entry in self.last.items() if entry not in gone}
        return len(self.last) < count

    def is_in_step(self, result: Result) -> bool:
        return all(self.texts.get(path, text) == text for path, text in result.texts.items())

    def catch_up(
        self, workspace: Workspace, others: Iterable[Path], data: DataFiles, context: str
    ) -> None:
        """Take in all that has changed in the workspace, and in the `others` outside it."""
        known, self.digests = self.digests, _digests(workspace, others)
        if context != self.context:
            self.context = context
            self.scouting.harmless.clear()
            for entry in self.entries():
                entry.is_current = entry.is_slow = False
        if known.keys() != self.digests.keys():  # A new file may be compiled, or hide another.
            _outdate(self.entries())
        for path in self.digests.keys() - self.texts.keys():
            if self.digests[path] != known.get(path) and self._current():
                _outdate(self.affected_by(workspace, path, None))
        _outdate(each for each in self._current() if data.have_changed(each.inputs))
        edits = {}
        for path, before in list(self.texts.items()):
            if (after := workspace.read_source(path) or "") != before:
                self.texts[path] = after
                edits[path] = self._note_edit(Change(path, before, after))
                is_of_use = any(each.is_current or each.is_slow for each in self.entries())
                edit = edit_between(path, before, after) if is_of_use else None
                self._follow(path, edit, self.affected_by(workspace, path, edit))
                if edit and (words := _words_changed(edit, before, after)):
                    self._unsettle(workspace, path, words)
        self.edits = edits or self.edits

    def _note_edit(self, change: Change) -> set[int]:
        """Gives its lines in the new text."""
        path = change.path
        old_lines = changed_lines(Change(path, change.after, change.before))
        for entry in self.entries():
            reach, entry.content = entry.result.run.reach, ""
            entry.ran_the_edit |= bool(reach and old_lines & reach.reached.get(path, frozenset()))
        return changed_lines(change)

    def _unsettle(self, workspace: Workspace, path: Path, words: set[str]) -> None:
        """A name in a function that never runs can still bring code that runs before `main`.

        The linker may take in another of a library's objects, or the compiler make a template's
        static member. Only building the program tells.
        """

        def may_bring_code(source: Path, entry: Entry) -> bool:
            is_in_doubt = is_header(source) or source not in entry.result.texts
            return is_in_doubt and source.is_file() and not words.isdisjoint(_names_in(source))

        by_programs = {each.programs: each for each in self._holders(workspace, path)}
        for programs, entry in by_programs.items():
            if any(may_bring_code(source, entry) for source in entry.sources):
                self.programs -= {each for each in self.programs if each.name in programs}

    def affected_by(self, workspace: Workspace, path: Path, edit: Edit | None) -> set[Entry]:
        """With no `edit`, anything in the file may have changed."""
        functions = [before for before, _ in edit.functions] if edit else []
        if edit and not functions:
            return set()
        holders = self._holders(workspace, path)
        # What has no code anywhere may not be a function at all, but a macro that looks like one.
        if not edit or not all(self._has_code(path, lines) for lines in functions):
            return holders

        def may_reach(case: str) -> bool:
            entry = self.last.get((DEFAULT_TOOL, case))
            if entry is None or not entry.is_current or (reached := entry.reached) is None:
                return True
            return any(not reached.get(path, frozenset()).isdisjoint(each) for each in functions)

        return {entry for entry in holders if any(map(may_reach, entry.ids))}

    def _current(self) -> list[Entry]:
        return [entry for entry in self.entries() if entry.is_current]

    def _holders(self, workspace: Workspace, path: Path) -> set[Entry]:
        if is_header(path) or not is_c_family(path):
            # No binary tells who uses a macro, or a constant of a Fortran or Rust module.
            return set(self.entries())
        users = with_includers(workspace, path)
        holders = {entry for entry in self.entries() if entry.sources & users}
        return holders or set(self.entries())  # It may be part of a program that generates code.

    def _has_code(self, path: Path, lines: range) -> bool:
        reaches = filter(None, (entry.result.run.reach for entry in self._current()))
        known = (each.get(path) for reach in reaches for each in (reach.reached, reach.unreached))
        return any(not numbers.isdisjoint(lines) for numbers in known if numbers)

    def _follow(self, path: Path, edit: Edit | None, affected: set[Entry]) -> None:
        _outdate(affected)
        changed = {line for before, _ in edit.functions for line in before} if edit else set()
        # A function that changed did not run, and only its first line is still known.
        starts = (
            {n: after.start for before, after in edit.functions for n in before} if edit else {}
        )
        for entry in self.entries():
            if entry.is_slow and path in entry.sources:
                # An edit to a function that it was running may have mended an endless loop.
                # Any edit may have mended a fault.
                reach = entry.result.run.reach
                has_run = reach is None or changed & reach.reached.get(path, frozenset())
                if (changed and has_run) or (entry.result.has_faults and entry in affected):
                    entry.is_slow = False
                elif reach and not edit:  # Its lines can no longer be told.
                    entry.result = replace(entry.result, run=replace(entry.result.run, reach=None))
            if edit and (entry.is_current or entry.is_slow):
                entry.result = on_text(
                    entry.result, path, self.texts[path], starts | {**edit.moved}
                )


def is_cut_short(result: Result) -> bool:
    if result.measurement or isinstance(result.verdict.problem, ChildUnchecked):
        return False  # The program itself ran to its end, and will do the same next time.
    stopped = (Status.INCOMPLETE, Status.TIMED_OUT, Status.CANCELLED, Status.FAILED)
    return result.status in stopped or result.run.exit_code == -signal.SIGTERM


def was_only_slow(result: Result) -> bool:
    """It was still at work at its time limit, so a quicker tool may see it to its end."""
    stops = [each.stack for each in result.findings if each.kind == STOPPED]
    waits = isinstance(result.verdict.problem, OnlyWaits) or (stops and all(map(is_waiting, stops)))
    return result.status is Status.TIMED_OUT and not waits


def _replaces(result: Result, earlier: Result) -> bool:
    """A program that never ends has only runs that are cut short, and the latest tells the most."""
    if isinstance(result.verdict.problem, OnlyWaits) and earlier.status is Status.CANCELLED:
        return False  # The user had put it to work.
    has_been_checked = result.verdict.has(CheckedBeforeStop) or isinstance(
        result.verdict.problem, OnlyWaits
    )
    ran_as_long = result.status is earlier.status is Status.TIMED_OUT
    return is_cut_short(earlier) and (bool(result.findings) or has_been_checked or ran_as_long)


def _gave_up(result: Result, earlier: Result) -> bool:
    """It was refused a write that the earlier run was not, and left more lines unrun."""
    if not result.verdict.has(WriteRefused) or earlier.verdict.has(WriteRefused):
        return False
    if not (result.run.reach and earlier.run.reach):
        return True
    (ran, lines), (ran_before, lines_before) = result.run.reach.counts, earlier.run.reach.counts
    return lines - ran > lines_before - ran_before


def on_text(result: Result, path: Path, text: str, moved: Mapping[int, int]) -> Result:
    """On another text of a file that has the same code. `moved` says where its lines went."""
    if (old := result.texts.get(path, text)) == text:
        return result

    def place(at: Location) -> Location:
        return Location(path, moved.get(at.line, at.line)) if at.path == path else at

    def lines(each: Lines) -> Lines:
        if path not in each or not moved:
            return each
        return {**each, path: frozenset(moved[line] for line in each[path] if line in moved)}

    def underlined(item: Placed) -> Placed:
        if not (item.span and (at := item.location) and at.path == path):
            return item
        span = _found_again(item.span, line_at(old, at.line), line_at(text, place(at).line))
        return replace(item, span=span)

    findings = (
        replace(underlined(f), related=tuple(map(underlined, f.related))) for f in result.findings
    )
    run, reach = result.run, result.run.reach
    run = replace(
        run,
        texts={**run.texts, path: text},
        reach=reach
        and replace(
            reach, reached=lines(reach.reached), unreached=lines(reach.unreached), by_test={}
        ),
        entry=run.entry and place(run.entry),
    )
    return replace(result, run=run).with_findings(finding.moved(place) for finding in findings)


def _found_again(span: Span, old: str, new: str) -> Span | None:
    if old[: span.end] == new[: span.end]:
        return span
    expression = old[span.start : span.end]
    if new.count(expression) != 1:
        return None
    return Span(start := new.index(expression), start + len(expression))


def _words_changed(edit: Edit, before: str, after: str) -> set[str]:
    def words_in(text: str, lines: range) -> set[str]:
        return set(_WORD.findall("\n".join(line_at(text, number) for number in lines)))

    differing = (words_in(before, old) ^ words_in(after, new) for old, new in edit.functions)
    return set[str]().union(*differing) - {"if", "for", "while", "switch", "catch"}


@until_changed(most=MAX_FILES)
def _names_in(source: Path) -> frozenset[str]:
    """What a source defines; or all of a header's, if it may have templates with static members."""
    text = os.fsdecode(source.read_bytes())
    if is_header(source):
        return frozenset(_WORD.findall(text) if "template" in text and "static" in text else ())
    return frozenset(function or variable for function, variable in _DEFINED.findall(text))


def _outdate(entries: Iterable[Entry]) -> None:
    for entry in entries:
        entry.is_current = False


def _digests(workspace: Workspace, others: Iterable[Path]) -> dict[Path, bytes]:
    """Of code and build files, and of files of any name that those include."""
    pending, rest = list(others), defaultdict[str, list[Path]](list)
    for folder, _, names in walk(workspace.root):
        for path in (child(folder, name) for name in names):
            (pending if is_build_input(path) else rest[path.name]).append(path)
    digests = {}
    for path in pending:
        with suppress(OSError):
            digests[path], included = _summary(path)
            pending += (each for name in included for each in rest.pop(name, ()))
    return digests


@until_changed(most=MAX_FILES)
def _summary(path: Path) -> tuple[bytes, list[str]]:
    """A digest that comments do not change, and the base names of what it includes."""
    text = os.fsdecode(path.read_bytes())
    if is_c_family(path):
        lines = without_comments(text).split("\n")
        text = "\n".join(filter(None, map(str.rstrip, lines)))
    included = [name for line in _INCLUDE.findall(text) for name in re.findall(r"[\w.+-]+", line)]
    return hashlib.sha1(os.fsencode(text), usedforsecurity=False).digest(), included
