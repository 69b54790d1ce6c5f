"""What each test did when it last ran, kept in the cache and in step with the source.

Invariant: a record is current only if no code that its test could depend on has changed since.
"""

import hashlib
import logging
import os
import pickle
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.model.notes import Doubt
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.reach import Lines, Reach
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.model.stack import Location
from valgrind_lsp.pipeline.grading import Graded
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.run.replacing import draft_of
from valgrind_lsp.source.edits import Edit, edit_between
from valgrind_lsp.source.includers import with_includers
from valgrind_lsp.source.includes import without_comments
from valgrind_lsp.source.languages import is_c_family, is_code, is_header
from valgrind_lsp.workspace.files import MAX_FILES, child, walk
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace

# What gives a build its flags and its tests, and what it may generate code from.
_BUILD_FILE = re.compile(
    r"CMake\w+\.(txt|json)|meson[._]\w+(\.txt)?|intro-buildoptions\.json|(GNUm|M|m)akefile.*"
    r"|config(ure|\.status)|Cargo\.(toml|lock)"
    r"|.*\.(cmake|mk|mak|ac|am|in|def|tbl|y|yy|l|ll|proto|s|S|asm|ld|fypp)"
)

# In C, Fortran, Rust, Make and CMake.
_INCLUDE = re.compile(r"(?i)include(?:_str|_bytes)?[ \t!(\"<'](.*)")

_log = logging.getLogger(__name__)

Key = tuple[str, str]  # A tool and a test.


@dataclass(frozen=True, slots=True)
class Record:
    graded: Graded
    seconds: float
    command: str  # A digest of how the test was started.
    programs: frozenset[str]  # By name, which is the same in a sanitizer's twin.
    sources: frozenset[Path]
    is_exact: bool  # Its build is unoptimised, so each function that it used has lines that ran.
    can_suppress: bool  # It ran for an editor.
    on_save: bool
    is_slow: bool = False  # It has never finished within the limit for a save.
    is_current: bool = True
    reached_in_time: Lines | None = None  # By a slow test, if that is known.

    @property
    def reached(self) -> Lines | None:
        """None unless these are all the lines that it depends on."""
        result = self.graded.result
        is_whole = result.status is Status.COMPLETED and not result.verdict.has(Doubt)
        return result.run.reach.reached if result.run.reach and is_whole and self.is_exact else None


@dataclass
class History:
    records: dict[Key, Record] = field(default_factory=dict)
    texts: dict[Path, str] = field(default_factory=dict)  # What the records' lines refer to.
    digests: dict[Path, bytes] = field(default_factory=dict)  # Of all code and build files.
    programs: set[Path] = field(default_factory=set)  # Each of their tests has a record.

    @classmethod
    def read(cls, file: Path) -> "History":
        try:
            history: History = pickle.loads(file.read_bytes())
        except Exception as error:  # A damaged pickle can raise anything. All tests then run.
            _log.info("No earlier runs of the tests are known: %s", error)
            return cls()
        return history

    def write(self, file: Path) -> None:
        with suppress(OSError, Problem), draft_of(file) as draft:
            draft.write_bytes(pickle.dumps(self))

    def catch_up(self, workspace: Workspace, others: Iterable[Path]) -> None:
        """Take in all that has changed in the workspace, and in the `others` outside it."""
        digests = _digests(workspace, others)
        known, self.digests = self.digests, digests
        if known.keys() != digests.keys():  # A new file may be compiled, or hide another.
            self._outdate(self.records)
        for path in digests.keys() - self.texts.keys():
            if digests[path] != known.get(path) and self._has_current:
                self._outdate(self.affected_by(workspace, path, None))
        for path, before in list(self.texts.items()):
            if (after := workspace.read_source(path) or "") != before:
                self.texts[path] = after
                is_of_use = any(each.is_current or each.is_slow for each in self.records.values())
                edit = edit_between(path, before, after) if is_of_use else None
                self._retry_slow_tests(path, edit)
                self._outdate(self.affected_by(workspace, path, edit))
                if edit:
                    self._follow(path, edit)

    def affected_by(self, workspace: Workspace, path: Path, edit: Edit | None) -> set[Key]:
        """With no `edit`, anything in the file may have changed."""
        functions = [before for before, _ in edit.functions] if edit else []
        if edit and not functions:
            return set()
        holders = self._holders(workspace, path)
        # What has no code anywhere may not be a function at all, but a macro that looks like one.
        if not edit or not all(self._has_code(path, lines) for lines in functions):
            return holders

        def may_reach(test: str) -> bool:
            record = self.records.get((DEFAULT_TOOL, test))
            if record is None or not record.is_current or (reached := record.reached) is None:
                return True
            return any(not reached.get(path, frozenset()).isdisjoint(each) for each in functions)

        return {key for key in holders if may_reach(key[1])}

    @property
    def _has_current(self) -> bool:
        return any(record.is_current for record in self.records.values())

    def _holders(self, workspace: Workspace, path: Path) -> set[Key]:
        if is_header(path) or not is_c_family(path):
            # No binary tells who uses a macro, or a constant of a Fortran or Rust module.
            return set(self.records)
        users = with_includers(workspace, path)
        holders = {key for key, record in self.records.items() if record.sources & users}
        return holders or set(self.records)  # It may be part of a program that generates code.

    def _has_code(self, path: Path, lines: range) -> bool:
        current = (record for record in self.records.values() if record.is_current)
        reaches = filter(None, (record.graded.result.run.reach for record in current))
        known = (each.get(path) for reach in reaches for each in (reach.reached, reach.unreached))
        return any(not numbers.isdisjoint(lines) for numbers in known if numbers)

    def _outdate(self, keys: Iterable[Key]) -> None:
        self.records |= {key: replace(self.records[key], is_current=False) for key in keys}

    def _retry_slow_tests(self, path: Path, edit: Edit | None) -> None:
        """An edit to a function that a slow test was running may have mended an endless loop."""
        for key, record in self.records.items():
            if not record.is_slow or path not in record.sources:
                continue
            reached = record.reached_in_time
            changed = {line for before, _ in edit.functions for line in before} if edit else set()
            if changed and (reached is None or changed & reached.get(path, frozenset())):
                self.records[key] = replace(record, is_slow=False, is_current=False)
            elif reached is not None:
                moved = _moved_lines(reached, path, _new_numbers(edit)) if edit else None
                self.records[key] = replace(record, reached_in_time=moved)

    def _follow(self, path: Path, edit: Edit) -> None:
        for key, record in self.records.items():
            if record.is_current:
                result = _moved(record.graded.result, path, edit)
                self.records[key] = replace(record, graded=replace(record.graded, result=result))


def is_watched(path: Path) -> bool:
    return is_code(path) or bool(_BUILD_FILE.fullmatch(path.name))


def _new_numbers(edit: Edit) -> dict[int, int]:
    """A function that changed did not run, and only its first line is still known."""
    starts = {line: after.start for before, after in edit.functions for line in before}
    return {**starts, **edit.moved}


def _moved_lines(old: Lines, path: Path, moved: Mapping[int, int]) -> Lines:
    if path not in old:
        return old
    return {**old, path: frozenset(moved[line] for line in old[path] if line in moved)}


def _moved(result: Result, path: Path, edit: Edit) -> Result:
    moved = _new_numbers(edit)

    def place(at: Location) -> Location:
        return Location(path, moved.get(at.line, at.line)) if at.path == path else at

    def lines(old: Lines) -> Lines:
        return _moved_lines(old, path, moved)

    reach = result.run.reach
    result = result.with_findings(finding.moved(place) for finding in result.findings)
    return result.with_run(
        reach=Reach(lines(reach.reached), lines(reach.unreached)) if reach else None,
        entry=place(result.run.entry) if result.run.entry else None,
    )


def _digests(workspace: Workspace, others: Iterable[Path]) -> dict[Path, bytes]:
    """Of code and build files, and of files of any name that those include."""
    pending, rest = list(others), defaultdict[str, list[Path]](list)
    for folder, _, names in walk(workspace.root):
        for path in (child(folder, name) for name in names):
            (pending if is_watched(path) else rest[path.name]).append(path)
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
