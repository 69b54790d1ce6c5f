"""The quick fixes: each is proved in the background, and offered only then."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.engine.proving import Proposal, bench_for
from valgrind_lsp.findings.fixes import Fix, repair_as_fix
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.marks import Mark, Marks
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.tools.openmp.fixes import schedule_fixes, sharing_fixes

MAX_FIXED_MARKS = 20  # A selection may hold a thousand. No more are tried until they are asked for.
PATIENCE_SECONDS = 8  # For a proof that is under way, when the user asks for the fixes of its line.

_MAX_KEPT = 1000
_log = logging.getLogger(__name__)

_Key = tuple[Fix, str, int]  # With the id of its finding, and a hash of the sources.


@dataclass
class Fixes:
    workspaces: Workspaces
    documents: Documents
    marks: Marks
    ledger: Ledger
    scheduler: Scheduler
    _proofs: dict[_Key, str | None] = field(default_factory=dict)  # None for one that has failed.
    _asked_for: list[Mark] = field(default_factory=list)
    _task: asyncio.Task[None] | None = None
    _progress: asyncio.Event = field(default_factory=asyncio.Event)

    def on(self, path: Path, lines: range) -> dict[Fix, Mark]:
        """Those of the marks on these lines, and those that would edit these lines."""
        found: dict[object, tuple[Fix, Mark]] = {}
        for mark in self._marks_about(path, lines):
            for fix in self.of(mark):  # One edit may be proved against several findings.
                found.setdefault((fix.path, fix.edits), (fix, mark))
        return dict(found.values())

    def of(self, mark: Mark) -> Iterator[Fix]:
        """On the text as it is now."""
        if mark.place.changed:
            return
        for key, proposal in _proposals(mark):
            if proof := self._proofs.get(key):
                for fix in self._proposed_now(mark, proposal.fix.path):
                    yield replace(fix, title=f"{fix.title}. {proof}")
        # This only tunes a correct program, and the next profile tells whether it has helped.
        text = self.marks.text_of(mark.place.path, mark.result)
        yield from schedule_fixes(mark.finding, mark.place.path, text, mark.place.line)

    async def wait_for(self, path: Path, lines: range) -> None:
        """Have the fixes of these lines tried next, and give that a moment."""
        marks = self._marks_about(path, lines)
        if not any(self._untried(marks)):
            return
        self._asked_for = marks
        self.start()
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while self._is_trying and any(self._untried(marks)):
                    self._progress.clear()
                    await self._progress.wait()

    def start(self) -> None:
        """Unless a job is running, which comes first."""
        if not (self._is_trying or self.scheduler.step) and self._next():
            self._task = self.scheduler.in_background(self._try_all())
            self._task.add_done_callback(lambda _: self._progress.set())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._task, self._asked_for = None, []

    @property
    def _is_trying(self) -> bool:
        return self._task is not None and not self._task.done()

    async def _try_all(self) -> None:
        while first := self._next():
            key, _, root = first
            try:
                await self._try_in(root)
            except (Problem, OSError) as problem:
                _log.info("No fix can be tried in %s: %s", root, problem)
                self._proofs[key] = None

    async def _try_in(self, root: Path) -> None:
        workspace, later = self.workspaces.at(root), self.scheduler.afterwards
        async with bench_for(workspace, self.workspaces.folders, self.ledger, later) as bench:
            while (due := self._next()) and due[2] == root:
                key, proposal, _ = due
                self._proofs[key] = await bench.proof(proposal)
                if len(self._proofs) > _MAX_KEPT:
                    del self._proofs[next(iter(self._proofs))]
                self._progress.set()

    def _next(self) -> tuple[_Key, Proposal, Path] | None:
        """Only what the user has open, or has asked for, is worth a build."""
        with_fixes = (
            mark for mark in self.marks.all() if mark.finding.repair or mark.finding.variable
        )
        visible = [mark for mark in with_fixes if self.documents.is_open(mark.place.path)]
        return next(self._untried([*self._asked_for, *visible[:MAX_FIXED_MARKS]]), None)

    def _untried(self, marks: list[Mark]) -> Iterator[tuple[_Key, Proposal, Path]]:
        for mark in (each for each in marks if not each.stale):
            untried = (each for each in _proposals(mark) if each[0] not in self._proofs)
            yield from ((key, proposal, mark.result.root) for key, proposal in untried)

    def _marks_about(self, path: Path, lines: range) -> list[Mark]:
        def edits_them(mark: Mark) -> bool:
            is_here = mark.finding.repair is not None and mark.finding.repair.path == path
            fixes = self._proposed_now(mark, path) if is_here else ()
            return any(edit.line in lines for fix in fixes for edit in fix.edits)

        here = self.marks.on_lines(path, lines)[:MAX_FIXED_MARKS]
        return [*here, *filter(edits_them, self.marks.all())]

    def _proposed_now(self, mark: Mark, path: Path) -> list[Fix]:
        return _proposed(mark.finding, path, self.marks.text_of(path, mark.result), mark.place.line)


def _proposals(mark: Mark) -> Iterator[tuple[_Key, Proposal]]:
    """On the text that was built."""
    finding, texts = mark.finding, mark.result.texts
    path = finding.repair.path if finding.repair else finding.path
    if finding.location and path and path in texts:
        for fix in _proposed(finding, path, texts[path], finding.location.line):
            key = fix, finding.id, hash(frozenset(texts.items()))
            yield key, Proposal(fix, finding, mark.tool, texts)


def _proposed(finding: Finding, path: Path, text: str, line: int) -> list[Fix]:
    if finding.repair:
        return list(filter(None, [repair_as_fix(finding.repair, text)]))
    return sharing_fixes(finding, path, text, line)
