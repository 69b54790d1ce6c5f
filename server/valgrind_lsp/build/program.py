"""Targets that a project's own build system makes: a program, some tests, or a hosted library."""

from collections.abc import Awaitable, Callable, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import TypeVar

import msgspec

from valgrind_lsp.build.building import Builder, combined
from valgrind_lsp.build.environment import environment, hosted
from valgrind_lsp.build.stale_products import without_stale_products
from valgrind_lsp.build.suite import Suite
from valgrind_lsp.build.system import (
    BUILD_TWIN,
    HOST,
    TWIN,
    Artifact,
    BuildContext,
    BuildFolder,
    BuildSystem,
    turn_to_build,
)
from valgrind_lsp.build.target import Target, Unrelated, Variant
from valgrind_lsp.model.case import Built, Listing
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import BuildFailed, Problem, Question
from valgrind_lsp.system.process import Runner
from valgrind_lsp.workspace.config import CONFIG_NAME, TargetSettings, words

T = TypeVar("T")


class Scope(Enum):
    """What of a project is run."""

    PROGRAM_ALONE = auto()  # The user says how it runs.
    PROGRAM = auto()  # If it is a test program, as the project's tests run it.
    TESTS = auto()  # Those that run the programs.
    DIRECT_TESTS = auto()  # Only those that start one directly. A script needs all the others.
    ALL_TESTS = auto()


@dataclass(frozen=True)
class ProjectProgram(Target):
    folder: BuildFolder
    artifacts: tuple[Artifact, ...]
    project: BuildSystem
    scope: Scope = Scope.PROGRAM
    affected: frozenset[Path] = frozenset()  # It is of interest only if it holds one of these.
    optimised: bool = False  # The kind of build that `folder` is for.
    is_outdated: bool = False  # Its project has since settled on another `folder`.
    is_named: bool = False  # In the configuration, which may choose another build for it.
    unasked: Question | None = field(default=None, compare=False)  # We chose for the user.

    @property
    def origin(self) -> str:
        is_test = self.is_suite or self.artifacts[0].is_test
        return f"a test of {self.folder.origin}" if is_test else self.folder.origin

    @property
    def is_suite(self) -> bool:
        return self.scope in (Scope.TESTS, Scope.DIRECT_TESTS, Scope.ALL_TESTS)

    @property
    def is_only_tested(self) -> bool:
        return all(each.is_tested and not each.is_test for each in self.artifacts)

    @property
    def suite_name(self) -> str | None:
        """What its tests are filed under, whichever of them run. None if it runs no tests."""
        # A program that the user names runs as it is, but a file is best checked by the tests.
        has_tests = self.scope is Scope.PROGRAM and any(
            each.is_test or (each.is_tested and self.affected) for each in self.artifacts
        )
        if not (has_tests or self.is_suite or self.part) or self.needs_host:
            return None
        project = f"{self.project.name} in {self.project.root}"
        return f"the tests of {self.name if self.is_named else project}"

    @property
    def is_in_users_build(self) -> bool:
        return not self.folder.path.is_relative_to(self.project.twin.parent)

    @property
    def can_be_sanitized(self) -> bool:
        is_ours = not any(each.is_prebuilt or each.is_library for each in self.artifacts)
        return self.project.can_sanitize and is_ours

    async def build(
        self, runner: Runner, variant: Variant, containing: Path | None = None
    ) -> Built:
        async def build(_: Builder, programs: dict[Artifact, Built]) -> Built:
            return combined(list(programs.values()))

        built = await self._once_built(build, runner, variant, containing)
        return await hosted(built, self, runner) if self.needs_host else built

    async def cases(self, runner: Runner, variant: Variant, containing: Path | None) -> Listing:
        if self.suite_name is None:
            return await super().cases(runner, variant, containing)

        async def list_tests(builder: Builder, programs: dict[Artifact, Built]) -> Listing:
            suite = Suite(builder, programs)
            if self.part:
                return await suite.of_part(self.part)
            if self.scope is Scope.ALL_TESTS:
                return await suite.whole()
            if self.scope is Scope.DIRECT_TESTS:
                return await suite.direct()
            return await (suite.of_programs() if self.is_suite else suite.of_program())

        return await self._once_built(list_tests, runner, variant, containing)

    @property
    def needs_host(self) -> bool:
        return bool(self.artifacts) and self.artifacts[0].is_library

    async def _once_built(
        self,
        then: Callable[[Builder, dict[Artifact, Built]], Awaitable[T]],
        runner: Runner,
        variant: Variant,
        containing: Path | None,
    ) -> T:
        sanitizers = self.variant_like(variant).sanitizers
        # The user has agreed to build this target, so its other kind of build needs no question.
        context = BuildContext(
            runner,
            {TWIN: [BUILD_TWIN]},
            optimised=variant.optimised,
            sanitizers=sanitizers,
            prefers_tests=any(each.is_test for each in self.artifacts),
        ).with_settings(self.workspace, self.settings)
        try:
            async with turn_to_build(self.workspace, runner):
                folder, artifacts = await self._in_the_right_build(context)
                runner.tell(Step(f"Building {self.name}"))
                builder = Builder(self.workspace, folder, context)
                async with without_stale_products(self.workspace, folder, artifacts, context):
                    programs = await builder.build(artifacts, containing, self.affected)
                    if not programs and self.scope is not Scope.ALL_TESTS:
                        raise next(iter(builder.unbuilt.values()), Unrelated())
                    return await then(builder, programs)
        except BuildFailed as failure:
            if not self.project.takes_note_of(failure):
                raise
        return await replace(self, is_outdated=True)._once_built(then, runner, variant, containing)

    async def _in_the_right_build(
        self, context: BuildContext
    ) -> tuple[BuildFolder, Sequence[Artifact]]:
        """The same program in the build that this run needs: debug, optimised or sanitized."""
        if context.optimised == self.optimised and not (context.sanitizers or self.is_outdated):
            return self.folder, self.artifacts
        sources = frozenset[Path]().union(*(each.sources for each in self.artifacts))
        folder = await self.project.prepared(context, self.affected or sources)
        if folder is None:
            return self.folder, self.artifacts
        if self.scope is Scope.ALL_TESTS:
            return folder, [each for each in folder.programs if each.is_test]
        artifacts = list(filter(None, (_counterpart(each, folder) for each in self.artifacts)))
        if not artifacts:
            raise Problem(
                f"The build that this tool needs ({folder.origin}) does not make {self.name}. "
                f"Choose one that does with `build_folder` in {CONFIG_NAME}."
            )
        return folder, artifacts


async def prepare(
    project: BuildSystem, settings: TargetSettings, context: BuildContext, files: Set[Path]
) -> BuildFolder | None:
    """`BuildSystem.prepared`, in the environment that the settings give, under the build lock."""
    workspace = project.workspace
    env = await environment(workspace, settings, context.runner)
    context = context.with_settings(workspace, msgspec.structs.replace(settings, env=env))
    async with turn_to_build(workspace, context.runner):
        folder = await project.prepared(context, files)
    if folder and project.choice:
        return replace(folder, notes=(*folder.notes, project.choice))
    return folder


def target_for(
    name: str,
    settings: TargetSettings,
    project: BuildSystem,
    folder: BuildFolder,
    artifacts: Sequence[Artifact],
    context: BuildContext,
) -> ProjectProgram:
    if artifacts and artifacts[0].is_library:
        settings = TargetSettings(host=list(_host(artifacts[0], settings, context))).over(settings)
    made = project.workspace, name, settings, folder, tuple(artifacts), project
    return ProjectProgram(*made, optimised=context.optimised)


def _host(library: Artifact, settings: TargetSettings, context: BuildContext) -> tuple[str, ...]:
    fact = f"{library.path.name} is a shared library, and no executable here links it."
    advice = (
        f"{fact} Give the command that loads it, such as `python3 -m pytest`: after `--` on "
        f"the command line, or as `host` under [defaults] in {CONFIG_NAME}."
    )
    question = Question(
        advice, HOST, f"{fact} Which command loads it?", ["python3 -m pytest"], is_open=True
    )
    try:
        host = words(settings.host or context.answer(question))
    except ValueError:
        host = []
    if not host:
        raise question
    return tuple(host)


def _counterpart(artifact: Artifact, folder: BuildFolder) -> Artifact | None:
    """The same artifact in another build. If two share its name, their sources decide."""
    kind = artifact.name, artifact.is_library
    namesakes = [each for each in folder.artifacts if (each.name, each.is_library) == kind]
    return max(namesakes, key=lambda each: len(each.sources & artifact.sources), default=None)
