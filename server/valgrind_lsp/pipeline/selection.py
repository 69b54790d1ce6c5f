"""Choose the tests that a change can affect. The others keep their last results."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp import __version__
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.pipeline.grading import Graded
from valgrind_lsp.pipeline.history import History, Key, Record, is_watched
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.run.folders import cache_subfolder
from valgrind_lsp.source.edits import edit_between
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.targets.projects.program import ProjectProgram
from valgrind_lsp.targets.target import Built, Target, TestRun
from valgrind_lsp.workspace.files import walk
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.git import paths_changed_since, texts_at

_BUILD_VARIABLE = re.compile(r"[CF]C|CXX|\w*(FLAGS|LIBS)|LD_\w+|OMP_\w+|CARGO_PROFILE\w+")
_BUILD_SETTINGS = ("CMakeCache.txt", "meson-info/intro-buildoptions.json")


@dataclass
class Selection:
    """For one target. Its methods read files, so call them from a thread."""

    target: ProjectProgram
    options: RunOptions
    history: History
    file: Path
    runs_all: bool = True
    unbuilt: frozenset[str] = frozenset()  # Programs left alone, as none of their tests has to run.
    required: frozenset[Key] = frozenset()

    @classmethod
    def of(cls, target: Target, options: RunOptions) -> "Selection | None":
        """None unless the project's tests run just as the project says."""
        is_adjusted = options.args is not None or options.typed or isinstance(options.stdin, Path)
        if not isinstance(target, ProjectProgram) or target.case or target.ignores_tests:
            return None
        if is_adjusted or options.debugger_flags or options.tool_flags or target.settings.args:
            return None
        if not (target.is_suite or any(each.is_test for each in target.artifacts)):
            return None
        file = cache_subfolder("tests") / f"{_context(target, options)}.pickle"
        selection = cls(target, options, History.read(file), file)
        if options.since:
            selection._require_changes_since(options.since)
        return selection

    def for_save(self, saved: Path | None, *, may_be_unedited: bool) -> ProjectProgram:
        """The target with only the programs that have to be built."""
        history, target = self.history, self.target
        before = history.texts.get(saved) if saved else None
        self.catch_up()
        self.runs_all = False
        # A save with no edit asks for a run. The user may have changed data, which we cannot see.
        if saved and may_be_unedited and before is not None and before == history.texts[saved]:
            self.required = frozenset(history.affected_by(target.workspace, saved, None))
        if not target.is_suite:
            return target
        due = {
            p for key, each in history.records.items() if self._is_due(key) for p in each.programs
        }
        known = [each for each in target.artifacts if each.path in history.programs]
        settled = [each.path.name for each in known if each.path.name not in due]
        # With no test to run, one build still tells whether the file compiles.
        built_anyway = {each.path.name for each in target.artifacts if each not in known}
        built_anyway.update(settled[:1] if len(settled) == len(known) else ())
        self.unbuilt = frozenset(settled) - built_anyway
        needed = tuple(each for each in target.artifacts if each.path.name not in self.unbuilt)
        # A program that turns out not to hold the file runs too, or it would be built at each save.
        self.target = replace(target, artifacts=needed, touched=frozenset())
        return self.target

    def after_build(self, whole: Target) -> Target:
        """`whole`, if the build generated code that affects the programs that were left out."""
        self.catch_up()
        records = self.history.records.items()
        if any(each.programs & self.unbuilt and self._is_due(key) for key, each in records):
            assert isinstance(whole, ProjectProgram)
            self.target, self.unbuilt = replace(whole, touched=frozenset()), frozenset()
        return self.target

    def _require_changes_since(self, commit: str) -> None:
        """Run what differs from that commit, as well as what differs from its own last run."""
        workspace, history = self.target.workspace, self.history
        self.catch_up()
        changed = [p for p in paths_changed_since(workspace.root, commit) if self._is_input(p)]
        committed = texts_at(workspace.root, commit, changed)
        for path in changed:
            present = history.texts.get(path) or workspace.read_source(path) or ""
            # Backwards, so that the edit's lines are those of the records.
            edit = edit_between(path, present, committed.get(path, ""))
            self.required |= history.affected_by(workspace, path, edit)
        self.runs_all = False

    def catch_up(self) -> None:
        folder, root = self.target.home.folder, self.target.workspace.root
        others = [root / ".cargo/config.toml", *(folder / name for name in _BUILD_SETTINGS)]
        if not folder.is_relative_to(root) and any(map(Path.exists, others[1:])):
            generated = (top / name for top, _, names in walk(folder) for name in names)
            others += filter(is_code, generated)
        self.history.catch_up(self.target.workspace, others)

    def has_to_run(self, tool: str, test: TestRun) -> bool:
        record = self.history.records.get((tool, test.name))
        if self.runs_all or record is None or record.command != _command_of(test, self.target):
            return True
        return self._is_due((tool, test.name))

    def urgency(self, tool: str, test: TestRun) -> tuple[bool, float]:
        """Tests that had findings sort first, and then the quickest."""
        record = self.history.records.get((tool, test.name))
        return (not record.graded.result.has_faults, record.seconds) if record else (True, 0)

    def left_alone(
        self, tool: str, skipped: Iterable[TestRun], listed: Iterable[TestRun]
    ) -> Iterator[Graded]:
        """The last outcomes of the `skipped` tests, and of those of the programs not built."""
        wanted, seen = {test.name for test in skipped}, {test.name for test in listed}
        for (used, name), record in self.history.records.items():
            is_unbuilt = name not in seen and record.programs & self.unbuilt
            if used == tool and (name in wanted or is_unbuilt):
                yield record.graded

    def tools_of_unbuilt(self) -> set[str]:
        """Those that saves have run on the tests of the programs that were not built."""
        records = self.history.records.items()
        return {
            tool for (tool, _), each in records if each.on_save and each.programs & self.unbuilt
        }

    def remember(self, tool: str, graded: Graded, seconds: float) -> None:
        history, test, result = self.history, graded.test, graded.result
        if result.status is Status.CANCELLED:
            return
        for path, text in result.texts.items():
            history.texts.setdefault(path, text)
        is_slow, last = False, history.records.get((tool, test.name))
        if result.status is Status.TIMED_OUT:
            # A test that used to be quick hangs because of an edit, and the next edit may mend it.
            seconds = last.seconds if last else seconds
            is_slow = self.options.on_save and seconds >= (self.options.timeout or 0)
            graded = replace(graded, result=Result(replace(result.run, reach=None), result.verdict))
        programs = frozenset((test.built.program, *test.built.libraries))
        listed = (each.sources for each in self.target.home.artifacts if each.path in programs)
        history.records[tool, test.name] = Record(
            _lean(graded),
            seconds,
            _command_of(test, self.target),
            frozenset(path.name for path in (*programs, *map(Path, result.run.started))),
            frozenset(result.texts).union(test.built.texts, *listed),
            is_exact=test.built.build is not None and test.built.build.optimised is False,
            can_suppress=self.options.streams,
            on_save=self.options.on_save,
            is_slow=is_slow,
            reached_in_time=result.run.reach.reached if is_slow and result.run.reach else None,
            # A file that was saved during the build makes the record outdated from the start.
            is_current=all(history.texts[path] == text for path, text in result.texts.items()),
        )

    def finish(self, tool: str, listed: Sequence[TestRun]) -> None:
        """Forget the tests that the programs no longer have, and store the rest."""
        history, target, names = self.history, self.target, {test.name for test in listed}
        started = {path for test in listed for path in (test.built.program, *test.built.libraries)}
        programs = {each.path for each in target.artifacts} & started
        for key, record in list(history.records.items()):
            is_theirs = target.is_whole_suite or record.graded.test.built.program in programs
            if is_theirs and key[1] not in names:
                del history.records[key]
        if any((DEFAULT_TOOL, name) not in history.records for name in names):
            history.programs -= started
        elif not target.touched:  # Otherwise only some of the programs' tests were listed.
            history.programs |= programs
        history.write(self.file)

    def _is_due(self, key: Key) -> bool:
        record = self.history.records[key]
        result, on_save = record.graded.result, self.options.on_save
        if record.is_slow and on_save:
            return False
        if key in self.required or not record.is_current:
            return True
        if result.verdict.problem:
            return not (on_save and result.status is Status.TIMED_OUT)
        # The command line reports only what it has seen itself.
        return bool(result.findings) and not (self.options.streams and record.can_suppress)

    def _is_input(self, path: Path) -> bool:
        is_known = is_watched(path) or path in self.history.digests
        return is_known and not path.is_relative_to(self.target.home.folder)


def _lean(graded: Graded) -> Graded:
    """Without its sources, which the history holds once for all."""
    test = replace(graded.test, built=Built(graded.test.built.program), may_use=())
    output = "" if graded.has_succeeded else graded.result.run.output
    result = graded.result.with_run(texts={}, binaries={}, output=output)
    return replace(graded, test=test, result=result)


def _context(target: ProjectProgram, options: RunOptions) -> str:
    """What all the records of one history share."""
    workspace = target.workspace
    return digest(
        __version__,
        target.home.folder,
        target.settings,
        workspace.config,
        options.valgrind_path,
        [workspace.read_source(file) for file in workspace.suppression_files()],
        sorted(item for item in os.environ.items() if _BUILD_VARIABLE.fullmatch(item[0])),
    )


def _command_of(test: TestRun, target: Target) -> str:
    """A script or an input file that the command names is part of it."""
    built = test.built
    words = [*([str(built.program)] if built.is_wrapper else []), *built.args]
    named = (test.cwd / word for word in words if len(word) < 255)
    own = (path for path in named if path not in built.libraries and target.workspace.owns(path))
    texts = [target.workspace.read_source(path) for path in own]
    return digest(
        built.program, built.args, sorted(built.env.items()), test.cwd, test.expectation, texts
    )
