"""Targets that a project's own build system makes: a program, some tests, or a hosted library."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import Problem, Question
from valgrind_lsp.run.process import Runner
from valgrind_lsp.source.test_cases import TestCase
from valgrind_lsp.targets.environment import environment
from valgrind_lsp.targets.hosting import hosted
from valgrind_lsp.targets.projects.building import Builder, combined
from valgrind_lsp.targets.projects.project import (
    BUILD_TWIN,
    HOST,
    TWIN,
    Artifact,
    BuildFolder,
    Discovery,
    Project,
)
from valgrind_lsp.targets.projects.suite import Suite
from valgrind_lsp.targets.target import Built, Target, Unrelated, Variant
from valgrind_lsp.targets.turns import turn_to_build
from valgrind_lsp.workspace.config import CONFIG_NAME, TargetSettings, words


@dataclass(frozen=True)
class ProjectProgram(Target):
    home: BuildFolder
    artifacts: tuple[Artifact, ...]
    touched: frozenset[Path] = frozenset()  # It is of interest only if it holds one of these.
    case: TestCase | None = None
    is_suite: bool = False  # The user asked for tests, and not for a program.
    is_whole_suite: bool = False
    unasked: Question | None = field(default=None, compare=False)  # We chose for the user.
    project: Project = field(kw_only=True)
    optimised: bool = field(default=False, kw_only=True)  # The kind of build that `home` is for.
    ignores_tests: bool = field(default=False, kw_only=True)  # The user says how it runs.

    @property
    def origin(self) -> str:
        is_test = self.is_suite or self.artifacts[0].is_test
        return f"a test of {self.home.origin}" if is_test else self.home.origin

    @property
    def can_be_sanitized(self) -> bool:
        is_ours = not any(each.is_prebuilt or each.is_library for each in self.artifacts)
        return self.project.can_sanitize and is_ours

    async def build(self, runner: Runner, variant: Variant, needing: Path | None = None) -> Built:
        sanitizers = variant.sanitizers if self.can_be_sanitized else None
        # The user has agreed to build this target, so its other kind of build needs no question.
        discovery = Discovery(
            runner, {TWIN: [BUILD_TWIN]}, optimised=variant.optimised, sanitizers=sanitizers
        )
        discovery = discovery.with_settings(self.workspace, self.settings)
        async with turn_to_build(self.workspace, runner):
            home, artifacts = await self._in_the_right_build(discovery)
            runner.tell(Step(f"Building {self.name}"))
            builder = Builder(self.workspace, home, discovery)
            programs = await builder.build(artifacts, needing, self.touched)
            if self.is_whole_suite:
                return await Suite(builder, programs).whole()
            if not programs:
                raise Unrelated
            if self.case:
                return await Suite(builder, programs).of_case(self.case)
            if self.is_suite:
                return await Suite(builder, programs).of_programs()
            if any(each.is_test for each in programs) and not self.ignores_tests:
                return await Suite(builder, programs).of_program()
            return combined(list(programs.values()))

    async def _in_the_right_build(
        self, discovery: Discovery
    ) -> tuple[BuildFolder, Sequence[Artifact]]:
        """The same program in the build that this run needs: debug, optimised or sanitized."""
        if discovery.optimised == self.optimised and not discovery.sanitizers:
            return self.home, self.artifacts
        sources = frozenset[Path]().union(*(each.sources for each in self.artifacts))
        home = await self.project.prepared(discovery, self.touched or sources)
        if home is None:
            return self.home, self.artifacts
        if self.is_whole_suite:
            return home, [each for each in home.programs if each.is_test]
        artifacts = list(filter(None, (_counterpart(each, home) for each in self.artifacts)))
        if not artifacts:
            raise Problem(
                f"The build that this tool needs ({home.origin}) does not make {self.name}. "
                f"Choose one that does with `build_folder` in {CONFIG_NAME}."
            )
        return home, artifacts


@dataclass(frozen=True)
class HostedLibrary(ProjectProgram):
    """A shared library, and a command of the user's that loads it."""

    async def build(self, runner: Runner, variant: Variant, needing: Path | None = None) -> Built:
        library = await super().build(runner, variant, needing)
        return await hosted(library, self, runner)


async def prepare(
    project: Project, settings: TargetSettings, discovery: Discovery, files: Set[Path]
) -> BuildFolder | None:
    """`Project.prepared`, in the environment that the settings give, under the build lock."""
    workspace = project.workspace
    env = await environment(workspace, settings, discovery.runner)
    discovery = discovery.with_settings(workspace, msgspec.structs.replace(settings, env=env))
    async with turn_to_build(workspace, discovery.runner):
        return await project.prepared(discovery, files)


def target_for(
    name: str,
    settings: TargetSettings,
    project: Project,
    home: BuildFolder,
    artifacts: Sequence[Artifact],
    discovery: Discovery,
) -> ProjectProgram:
    made = (project.workspace, name, settings, home, tuple(artifacts))
    if artifacts and artifacts[0].is_library:
        host = _host(artifacts[0], settings, discovery)
        library = HostedLibrary(*made, project=project, optimised=discovery.optimised)
        return library.with_settings(host=list(host))
    return ProjectProgram(*made, project=project, optimised=discovery.optimised)


def _host(library: Artifact, settings: TargetSettings, discovery: Discovery) -> tuple[str, ...]:
    fact = f"{library.path.name} is a shared library, and no executable here links it."
    advice = (
        f"{fact} Give the command that loads it, such as `python3 -m pytest`: after `--` on "
        f"the command line, or as `host` under [defaults] in {CONFIG_NAME}."
    )
    question = Question(
        advice, HOST, f"{fact} Which command loads it?", ["python3 -m pytest"], is_open=True
    )
    try:
        host = words(settings.host or discovery.answer(question))
    except ValueError:
        host = []
    if not host:
        raise question
    return tuple(host)


def _counterpart(artifact: Artifact, home: BuildFolder) -> Artifact | None:
    """The same artifact in another build. If two share its name, their sources decide."""
    kind = artifact.name, artifact.is_library
    namesakes = [each for each in home.artifacts if (each.name, each.is_library) == kind]
    return max(namesakes, key=lambda each: len(each.sources & artifact.sources), default=None)
