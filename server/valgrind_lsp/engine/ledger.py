"""The last result of each case under each tool. What an editor shows is a function of it.

A project's tests are also kept in the cache, so that a restart or CI need not run them all.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Union

import msgspec

from valgrind_lsp.engine.history import Entry, History, is_cut_short
from valgrind_lsp.engine.request import Key
from valgrind_lsp.engine.scouting import Scouting
from valgrind_lsp.model.notes import Note, kinds_of_note
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.system.cache import cache_subfolder
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.testing.suites import suite_result
from valgrind_lsp.tools.catalogue import TOOLS
from valgrind_lsp.workspace.folders import digest

if TYPE_CHECKING:
    _AnyNote = Note
else:
    _AnyNote = Union[tuple(kinds_of_note())]  # noqa: UP007


class _StoredEntry(msgspec.Struct):
    entry: Entry  # Its texts are empty, as the history holds them once for all.
    # Apart, as a record has to know every kind that a note may be.
    problem: _AnyNote | None
    notes: tuple[_AnyNote, ...]


class _StoredHistory(msgspec.Struct):
    entries: list[_StoredEntry]
    context: str
    texts: dict[Path, str]
    digests: dict[Path, bytes]
    programs: set[Path]
    scouting: Scouting
    agreed: list[str] = []


class Ledger:
    def __init__(self) -> None:
        self._histories: dict[tuple[Path, str], History] = {}

    def history(self, root: Path, subject: str) -> History:
        return self._histories.setdefault((root, subject), History())

    def of_tests(self, root: Path, subject: str) -> History:
        """It may read the cache, so call it from a thread."""
        if (root, subject) not in self._histories:
            stored = read_record(_file(root, subject), _StoredHistory)
            self._histories[root, subject] = _loaded(stored) if stored else History()
        return self._histories[root, subject]

    def store(self, root: Path, subject: str) -> None:
        history = self.history(root, subject)
        entries = [_stored(entry) for entry in history.entries() if entry.is_listed]
        parts = history.context, history.texts, history.digests, history.programs, history.scouting
        write_record(_file(root, subject), _StoredHistory(entries, *parts, history.agreed))

    def entries_in(self, root: Path) -> Iterator[tuple[Key, Entry]]:
        for (where, subject), history in list(self._histories.items()):
            if where == root:
                yield from ((Key(root, subject, each.tool), each) for each in history.entries())

    def forget(self, is_unwanted: Callable[[Path, str], bool]) -> None:
        self._histories = {k: each for k, each in self._histories.items() if not is_unwanted(*k)}

    def shown(self, key: Key) -> list[Result]:
        """The first adds up all that can be added. The others stand beside it."""
        history = self.history(key.root, key.subject)
        entries = [entry for entry in history.entries(key.tool) if entry.request]
        added, apart, seen = [], [], set[str]()
        for entry in entries:
            # Counts add up only over different cases of the same source.
            is_whole = not (entry.is_part or is_cut_short(entry.result)) and seen.isdisjoint(
                entry.ids
            )
            if is_whole and history.is_in_step(entry.result):
                added.append(entry)
                seen.update(entry.ids)
            elif entry.result.has_content or len(entries) == 1:
                apart.append(entry)
        results = [*filter(None, (entry.beside for entry in entries)), *(e.result for e in apart)]
        if added and history.tests_in_all and not TOOLS[key.tool].profiles:
            run, graded = Run(key.tool, key.root, history.title), [each.graded for each in added]
            results.insert(0, suite_result(run, graded, (), history.tests_in_all, skips_slow=False))
        else:
            results[:0] = (entry.result for entry in added)
        return results


def _file(root: Path, subject: str) -> Path:
    return cache_subfolder("tests") / f"{digest(root, subject)}.record"


def _stored(entry: Entry) -> _StoredEntry:
    result, verdict, copy = entry.result, entry.result.verdict, replace(entry)
    run = replace(result.run, texts=dict.fromkeys(result.texts, ""), binaries={}, output="")
    copy.result = Result(run, Verdict(verdict.status), result.findings)
    return _StoredEntry(copy, verdict.problem, verdict.notes)


def _loaded(stored: _StoredHistory) -> History:
    history = History(
        context=stored.context,
        texts=stored.texts,
        digests=stored.digests,
        programs=stored.programs,
        agreed=stored.agreed,
        scouting=stored.scouting,
    )
    for each in stored.entries:
        result = each.entry.result
        texts = {path: stored.texts.get(path, "") for path in result.texts}
        verdict = Verdict(result.status, each.problem, each.notes)
        each.entry.result = replace(result, verdict=verdict).with_texts(texts)
        history.record(each.entry)
    return history
