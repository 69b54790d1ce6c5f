"""Targets that a project's own build system makes: a program, some tests, or a hosted library."""

import asyncio
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.run.process import Runner
from valgrind_lsp.source.test_cases import TestCase
from valgrind_lsp.targets.debug_index import sources_of
from valgrind_lsp.targets.projects.project import (
    Artifact,
    BuildFolder,
    Discovery,
    Test,
    search_path,
)
from valgrind_lsp.targets.target import Built, Target, TestRun, Unrelated, Variant
from valgrind_lsp.targets.texts import read_texts
from valgrind_lsp.targets.turns import turn_to_build

# Of one GoogleTest program; more run together, as Valgrind is slow to start.
MAX_SEPARATE_CASES = 8

_FILTER = "--gtest_filter="


@dataclass(frozen=True)
class ProjectProgram(Target):
    home: BuildFolder
    artifacts: tuple[Artifact, ...]
    touched: frozenset[Path] = frozenset()  # It is of interest only if it holds one of these.
    case: TestCase | None = None
    is_whole_suite: bool = False

    @property
    def origin(self) -> str:
        return f"{'a test of ' * self.artifacts[0].is_test}{self.home.origin}"

    async def build(self, runner: Runner, variant: Variant, needing: Path | None = None) -> Built:
        discovery = Discovery(runner, optimised=variant.optimised)
        discovery = discovery.with_settings(self.workspace, self.settings)
        async with turn_to_build(self.workspace, runner):
            programs = await self._built_programs(discovery, needing)
        first = next(iter(programs.values()))
        texts = {path: text for each in programs.values() for path, text in each.texts.items()}
        libraries = {p for each in programs.values() for p in (each.program, *each.libraries)}
        whole = replace(first, texts=texts, libraries=tuple(libraries - {first.program}))
        if not any(artifact.is_test for artifact in programs) and not self.case:
            return whole
        tests = await self.home.tests(list(programs), discovery)
        runs = [run for each, built in programs.items() for run in self._runs(each, built, tests)]
        notes = whole.notes
        if self.is_whole_suite and (skipped := len(tests) - sum(run.count for run in runs)) > 0:
            notes += (f"{skipped:,} of the tests name no program that the project builds.",)
        total = max(len(tests), sum(run.count for run in runs))
        return replace(whole, tests=tuple(runs), test_total=total, notes=notes)

    async def _built_programs(
        self, discovery: Discovery, needing: Path | None
    ) -> dict[Artifact, Built]:
        workspace = self.workspace
        listed = {source for each in self.artifacts for source in each.sources}
        saved = frozenset(filter(None, [needing]))
        # Text read before the build is never newer than what was compiled.
        texts = await self._own_texts(listed | saved)
        discovery.runner.tell(Step(f"Building {self.name}"))
        # Debug information does not name a header that holds only macros.
        wanted = [replace(each, sources=each.sources | saved) for each in self.artifacts]
        artifacts = await self.home.build(wanted, discovery)
        binaries = [path for each in artifacts for path in (each.path, *each.libraries)]
        named = await sources_of(workspace, binaries) if self.home.may_omit_sources else {}
        programs = {}
        for artifact in artifacts:
            held = {s for p in (artifact.path, *artifact.libraries) for s in named.get(p, ())}
            if held and self.touched and self.touched.isdisjoint(held):
                continue
            texts |= await self._own_texts(held - texts.keys())
            own = (held or artifact.sources) | {needing}
            programs[artifact] = Built(
                artifact.path,
                {path: text for path, text in texts.items() if path in own},
                self.home.notes,
                libraries=artifact.libraries,
                env=self.home.environment(artifact),
                build=self.home.description,
                build_folder=self.home.folder,
            )
        if not programs:
            raise Unrelated
        return programs

    async def _own_texts(self, paths: Iterable[Path]) -> dict[Path, str]:
        own = filter(self.workspace.owns, paths)
        return await asyncio.to_thread(read_texts, self.workspace, own)

    def _runs(self, artifact: Artifact, built: Built, tests: Sequence[Test]) -> list[TestRun]:
        own = [test for test in tests if str(artifact.path) in test.command]
        own = own or [Test(artifact.name, (str(artifact.path),), self.home.cwd(artifact))]
        if self.case:
            command = (str(artifact.path), *self.case.args)
            own = [replace(own[0], name=self.case.name, command=command, should_fail=False)]
        runs = []
        for _, group in groupby(own, _without_filter):
            alike = list(group)
            if len(alike) > MAX_SEPARATE_CASES:
                runs.append(_run(_joined(artifact.name, alike), built, len(alike)))
            else:
                runs += [_run(test, built, 1) for test in alike]
        return runs


@dataclass(frozen=True)
class HostedLibrary(ProjectProgram):
    """A shared library, and a command of the user's that loads it."""

    host: tuple[str, ...] = ()

    async def build(self, runner: Runner, variant: Variant, needing: Path | None = None) -> Built:
        library = await super().build(runner, variant, needing)
        name, *args = self.host
        found = shutil.which(
            self.folder / name if "/" in name else name, path=self.settings.env.get("PATH")
        )
        if found is None:
            raise Problem(f"The host `{name}` was not found. Correct `host`, or forget the answer.")
        libraries = (library.program, *library.libraries)
        env = {name: search_path(name, libraries) for name in ("LD_LIBRARY_PATH", "PYTHONPATH")}
        return replace(library, program=Path(found), args=tuple(args), libraries=libraries, env=env)


def _run(test: Test, built: Built, count: int) -> TestRun:
    name, *args = test.command
    program = Path(shutil.which(name) or name) if "/" not in name else test.cwd / name
    libraries = built.libraries if program == built.program else (built.program, *built.libraries)
    env = {**built.env, **test.env}
    built = replace(built, program=program, args=tuple(args), env=env, libraries=libraries)
    return TestRun(test.name, built, test.cwd, count, test.should_fail, test.skip_status)


def _without_filter(test: Test) -> object:
    rest = [word for word in test.command if not word.startswith(_FILTER)]
    is_case = len(rest) < len(test.command) and not test.should_fail
    return (rest, test.cwd, test.env) if is_case else test.name


def _joined(name: str, cases: Sequence[Test]) -> Test:
    words = [word for case in cases for word in case.command]
    patterns = ":".join(word.removeprefix(_FILTER) for word in words if word.startswith(_FILTER))
    rest = (word for word in cases[0].command if not word.startswith(_FILTER))
    return replace(cases[0], name=name, command=(*rest, _FILTER + patterns))
