"""The cases for an editor's view of tests: those in the sources, and those that have run."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from valgrind_lsp.build.choosing import TargetQuery
from valgrind_lsp.engine.request import Request
from valgrind_lsp.model.case import Declaration, matches
from valgrind_lsp.model.notes import FrontEnd
from valgrind_lsp.model.result import CaseOutcome, Result
from valgrind_lsp.model.status import CaseStatus
from valgrind_lsp.session.commands import Commands
from valgrind_lsp.session.marks import BufferRange, Marks
from valgrind_lsp.session.results import Results
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.testing.frameworks import declarations
from valgrind_lsp.workspace.files import MAX_FILES, child, walk
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import MAX_SOURCE_BYTES, Workspace, label


@dataclass(frozen=True, slots=True)
class Item:
    """A test in a source, which stands for all of its cases; or a case that no source shows."""

    root: Path
    group: str
    name: str
    globs: tuple[str, ...]
    file: Path | None = None

    @property
    def id(self) -> str:
        return "\n".join([str(self.root), self.group, self.name])


@dataclass
class State:
    statuses: set[CaseStatus] = field(default_factory=set)
    messages: list[tuple[str, BufferRange | None]] = field(default_factory=list)

    @property
    def word(self) -> str:
        if self.messages or any(each.is_failure for each in self.statuses):
            return "failed"
        if CaseStatus.TIMED_OUT in self.statuses:
            return "timed-out"
        return "passed" if CaseStatus.PASSED in self.statuses else "skipped"


Rows = dict[Item, State | None]  # None for one that has not run.


@dataclass
class TestCases:
    workspaces: Workspaces
    results: Results
    marks: Marks
    commands: Commands

    async def rows(self) -> Rows:
        """Nothing is built or run for this."""
        return self._with_states(
            await self._declared(), (s.result for s in self.results.newest_first())
        )

    async def run(self, ids: Sequence[str] | None, tool: str) -> tuple[Rows, str]:
        """The rows have only what this run has shown. Also gives its outcome in words."""
        items, wanted = await self.rows(), set(ids or ())
        chosen = [each for each in items if each.id in wanted]
        results, lines = list[Result](), list[str]()
        for root in self.workspaces.folders if ids is None else {each.root for each in chosen}:
            own, workspace = (
                [each for each in chosen if each.root == root],
                self.workspaces.at(root),
            )
            globs = tuple(glob for each in own for glob in each.globs)
            request = Request(TargetQuery(workspace, root, tests=True), (tool,), cases=globs)
            if len(own) == 1 and own[0].file:  # As its lens would, which needs no project.
                query = TargetQuery(workspace, root, own[0].file)
                request = Request(query, (tool,), test=own[0].name)
            told = await self.commands.run_to_its_end(request)
            results += (each.result for each in told.checked)
            problems = filter(None, (each.result.verdict.problem for each in told.checked))
            lines += [*told.lines, *(each.worded(FrontEnd.EDITOR) for each in problems)]
        declared = [each for each in items if each.file]
        only = chosen[0].name if len(chosen) == 1 else None
        return dict.fromkeys(items) | self._with_states(declared, results, only), "\n".join(lines)

    async def _declared(self) -> list[Item]:
        workspaces = list(map(self.workspaces.at, self.workspaces.folders))
        return await asyncio.to_thread(lambda: [i for each in workspaces for i in _items_in(each)])

    def _with_states(
        self, declared: Sequence[Item], results: Iterable[Result], only: str | None = None
    ) -> Rows:
        """`only` names the case that ran, for a program that is no project's test."""
        rows: Rows = dict.fromkeys(declared)
        by_name = {(each.root, each.name): each for each in declared}
        patterned = [each for each in declared if each.globs != (each.name,)]
        for result in results:
            faults = defaultdict(list)
            for finding in (each for each in result.findings if each.severity.fails_the_run):
                for name in finding.cases or finding.tests or [None]:
                    faults[name].append(finding)
            for case in _outcomes_of(result, only):
                fitting = (
                    e for e in patterned if e.root == result.root and matches(case.name, e.globs)
                )
                item = by_name.get((result.root, case.name)) or next(fitting, None)
                item = item or Item(result.root, case.test, case.name, (case.name,))
                state = rows[item] = rows.get(item) or State()
                state.statuses.add(case.status)
                # What is in no case, such as a leak in `main`, is in each of them.
                for finding in {
                    id(f): f for n in (case.name, case.test, None) for f in faults[n]
                }.values():
                    at = finding.location
                    message = finding.message, self.marks.locate(result, at) if at else None
                    state.messages += [] if message in state.messages else [message]
        return rows


def _outcomes_of(result: Result, only: str | None) -> Sequence[CaseOutcome]:
    if result.verdict.problem and not result.has_faults:  # Without a verdict, none has passed.
        cases = result.run.tests.cases if result.run.tests else ()
        return [each for each in cases if each.status is not CaseStatus.PASSED]
    if result.run.tests:
        return result.run.tests.cases
    return [CaseOutcome(only, only, CaseStatus.PASSED)] if only else []


def _items_in(workspace: Workspace) -> Iterator[Item]:
    root = workspace.root
    for folder, _, names in walk(root):
        for file in (child(folder, name) for name in names):
            if source_language(file) in (Language.CPP, Language.RUST) and workspace.owns(file):
                tests = _declarations_in(file) if workspace.can_read(file.resolve()) else ()
                yield from (Item(root, label(file, root), t.name, t.globs, file) for t in tests)


@until_changed(most=MAX_FILES)
def _declarations_in(file: Path) -> list[Declaration]:
    try:
        is_small = file.stat().st_size <= MAX_SOURCE_BYTES
        return declarations(file, file.read_text("utf-8-sig", "replace")) if is_small else []
    except OSError:
        return []
