"""Spare the tests that no change can affect, and their builds. Call its methods from a thread."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.build.program import ProjectProgram, Scope
from valgrind_lsp.build.stale_products import inputs_outside
from valgrind_lsp.build.system import SANITIZED
from valgrind_lsp.build.systems import is_build_input
from valgrind_lsp.engine import plan, recipes
from valgrind_lsp.engine.data_files import EVERYTHING, DataFiles
from valgrind_lsp.engine.history import Entry, History
from valgrind_lsp.engine.request import Policy, Request, Reuse
from valgrind_lsp.model.case import Built, Listing, program_in
from valgrind_lsp.model.reach import Change
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.source.changes import changed_lines
from valgrind_lsp.source.edits import edit_between
from valgrind_lsp.testing.batches import Batch, cores
from valgrind_lsp.tools.catalogue import tool_for
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.files import modified
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.git import last_committed, paths_changed_since, texts_at


@dataclass
class TestSelection:
    whole: ProjectProgram
    request: Request
    policy: Policy
    history: History
    required: set[Entry] = field(default_factory=set)  # These run again, changed or not.
    _spared: frozenset[str] = frozenset()  # Programs that are not built, by name.
    _is_narrowed: bool = False

    @property
    def target(self) -> ProjectProgram:
        """With only the programs that have to be built."""
        if not self._is_narrowed:
            return self.whole
        needed = tuple(each for each in self.whole.artifacts if each.path.name not in self._spared)
        # A program that turns out not to hold the file runs too, or it would be built at each save.
        return replace(self.whole, artifacts=needed, affected=frozenset())

    def narrow(self, saved: Path | None, *, may_spare: bool) -> None:
        history, whole, reuse = self.history, self.whole, self.policy.reuse
        if reuse is Reuse.NOTHING:
            return
        before = history.texts.get(saved) if saved else None
        self._catch_up()
        if saved and (before is None or not history.edits):
            history.edits = self._uncommitted(saved)
        if self.request.since:
            self._require_changes_since(self.request.since)
            return
        if saved and reuse is Reuse.TESTS_IF_EDITED and before == history.texts.get(saved, ""):
            self.required = history.affected_by(whole.workspace, saved, None)
        if may_spare and whole.scope is Scope.TESTS and self.request.only_cases is None:
            programs = [each.path for each in whole.artifacts]
            self._spared = plan.programs_to_spare(programs, history, self.required, self.policy)
            self._is_narrowed = True

    def head_start(self, saved: Path) -> tuple[ProjectProgram, plan.HeadStart] | None:
        """Only if the cores cannot build all the programs at once."""
        artifacts = self.target.artifacts
        if not (self._is_narrowed and self.policy.is_unasked) or len(artifacts) <= cores():
            return None
        tests = {each.path.name for each in artifacts if each.is_test}
        first = plan.head_start(tests, saved, self.history, self.required, self.policy)
        if first is None:
            return None
        own = tuple(each for each in artifacts if each.path.name in first.programs)
        return replace(self.target, artifacts=own, scope=Scope.DIRECT_TESTS), first

    def widen(self) -> bool:
        """After a build. True if it generated code that affects the programs that were spared."""
        self._catch_up()
        checks = (each for each in self.history.entries() if each.programs & self._spared)
        if not any(plan.is_due(e, self.required, self.policy) for e in checks if e.is_listed):
            return False
        self._spared = frozenset()
        return True

    def spared(self, listed: Sequence[Batch]) -> Iterator[Entry]:
        """The entries of the tests whose programs were not built."""
        seen = {case for batch in listed for case in batch.ids}
        for entry in self.history.entries():
            if entry.is_listed and entry.programs & self._spared and seen.isdisjoint(entry.ids):
                yield entry

    def sources_of(self, built: Built) -> set[Path]:
        artifacts = self.whole.folder.artifacts
        return {path for each in artifacts if each.path in built.binaries for path in each.sources}

    def unlisted(self, listing: Listing) -> list[Entry]:
        """The entries of tests that their programs no longer have."""
        if not self._is_whole(listing):
            return []
        ids = {case.id for case in listing.cases}
        # An id has only the program's file name, which another may share.
        namesakes = Counter(each.path.name for each in self.whole.folder.programs)
        namesakes.subtract(path.name for path in listing.in_full)
        own = {path.name for path in listing.in_full if namesakes[path.name] <= 0}

        def is_gone(entry: Entry) -> bool:
            is_theirs = self.whole.scope is Scope.ALL_TESTS or program_in(entry.ids[0]) in own
            return is_theirs and entry.is_listed and not ids.issuperset(entry.ids)

        return list(filter(is_gone, self.history.entries()))

    def unsettle(self, listing: Listing) -> None:
        """Until all of a save's tools have seen these programs, none of them may be spared."""
        self.history.programs -= {path for case in listing.cases for path in case.built.binaries}

    def settle(self, listing: Listing) -> None:
        is_known = all((DEFAULT_TOOL, case.id) in self.history.last for case in listing.cases)
        is_profile = any(tool_for(name).profiles for name in self.request.tools)
        if self.policy.is_unasked and self._is_whole(listing) and is_known and not is_profile:
            self.history.programs |= listing.in_full

    @property
    def data(self) -> DataFiles:
        return DataFiles(self.whole.workspace.root, self.whole.folder.path)

    def _uncommitted(self, saved: Path) -> dict[Path, set[int]]:
        """For a first save. If git knows of no change, the edit may be anywhere in the file."""
        workspace = self.whole.workspace
        text = workspace.read_source(saved) or ""
        before = last_committed(workspace.root, [saved]).get(saved, "")
        return {saved: changed_lines(Change(saved, "" if before == text else before, text))}

    def _is_whole(self, listing: Listing) -> bool:
        is_chosen = self.request.only_cases is not None or self.request.cases
        is_part = is_chosen or any(case.part for case in listing.cases)
        return not (is_part or listing.unbuilt)

    def _catch_up(self) -> None:
        whole, folder = self.whole, self.whole.folder.path
        if whole.optimised:  # A profile's build has no part in what is known of the tests.
            return
        linked = sorted({path for each in whole.folder.artifacts for path in each.prebuilt_inputs})
        times = [(path, modified(path)) for path in linked]
        # Once the user agrees to a sanitizer's build, no program may be spared before it has run.
        agreed = answers.recall(whole.workspace.root).choices.get(SANITIZED, [])[:1]
        if agreed != self.history.agreed:
            self.history.agreed, self.history.programs = list(agreed), set()
        context = digest(recipes.context_of(whole, self.request), folder, times)
        others = [*whole.project.other_inputs(folder), *inputs_outside(folder)]
        self.history.catch_up(whole.workspace, others, self.data, context)

    def _require_changes_since(self, commit: str) -> None:
        """Run what differs from that commit, as well as what differs from its own last run."""
        workspace, history = self.whole.workspace, self.history

        def is_input(path: Path) -> bool:
            is_known = is_build_input(path) or path in history.digests
            return is_known and not path.is_relative_to(self.whole.folder.path)

        every = paths_changed_since(workspace.root, commit)
        changed, names = list(filter(is_input, every)), {path.name for path in every}
        for entry in history.entries():  # By name, as a test may read a copy in its build folder.
            is_unknown = EVERYTHING in entry.inputs and len(changed) < len(every)
            if is_unknown or any(path.name in names for path in entry.inputs):
                self.required.add(entry)
        committed = texts_at(workspace.root, commit, changed)
        for path in changed:
            present = history.texts.get(path) or workspace.read_source(path) or ""
            # Backwards, so that the edit's lines are those of the entries.
            edit = edit_between(path, present, committed.get(path, ""))
            self.required |= history.affected_by(workspace, path, edit)
