"""A configured target that stands for one of a project's own programs, in a build of its choice."""

import asyncio
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.run.process import Runner
from valgrind_lsp.source.languages import source_language
from valgrind_lsp.targets.projects import projects_in
from valgrind_lsp.targets.projects.program import ProjectProgram, prepare, target_for
from valgrind_lsp.targets.projects.project import (
    BUILD_TWIN,
    TWIN,
    Artifact,
    BuildFolder,
    Discovery,
    Project,
)
from valgrind_lsp.targets.target import Built, Target, Variant
from valgrind_lsp.workspace.config import CONFIG_NAME, TargetSettings
from valgrind_lsp.workspace.workspace import Workspace, real_path


def names_a_projects_program(workspace: Workspace, own: TargetSettings) -> bool:
    """`own` is a target's table, without the defaults."""
    if own.build is not None:
        return False
    if _chooses_a_build(own):
        return True
    settings = own.over(workspace.config.defaults)
    if settings.build is not None or not _chooses_a_build(settings):
        return False
    # A choice under [defaults] leaves alone a target that names a file or a command.
    if (name := settings.program) is None:
        return True
    path = workspace.root / name
    if settings.build_folder and path.parent.is_relative_to(workspace.root / settings.build_folder):
        return source_language(path) is None
    return "/" not in name and not os.path.isfile(path) and not shutil.which(name)  # noqa: PTH113


@dataclass(frozen=True)
class NamedProgram(Target):
    """Only the build system knows the program, so it is looked up once there is consent."""

    @classmethod
    def of(cls, workspace: Workspace, name: str, own: TargetSettings) -> "NamedProgram":
        defaults = workspace.config.defaults
        if own.build_folder or own.preset:  # Either one replaces the other.
            defaults = msgspec.structs.replace(defaults, build_folder=None, preset=None)
        return cls(workspace, name, own.over(defaults))

    @property
    def origin(self) -> str:
        return f"[targets] of {CONFIG_NAME}"

    async def build(self, runner: Runner, variant: Variant, needing: Path | None = None) -> Built:
        target = await self.resolved(Discovery(runner, optimised=variant.optimised))
        return await target.build(runner, variant, needing)

    async def resolved(self, discovery: Discovery) -> ProjectProgram:
        project = await asyncio.to_thread(self._project)
        return self._target(project, *await self._located(project, discovery), discovery)

    async def if_holding(
        self, file: Path, touched: frozenset[Path], discovery: Discovery
    ) -> ProjectProgram | None:
        """`touched` is the file, and those that include it."""
        project = await asyncio.to_thread(self._project)
        if not project.compiles(file):
            return None
        home, artifact = await self._located(project, discovery)
        if artifact.sources.isdisjoint(touched):
            return None
        return replace(self._target(project, home, artifact, discovery), touched=touched)

    def _project(self) -> Project:
        """The project that the settings select, or else the likeliest, which reports the error."""
        projects = [project for found in projects_in(self.workspace) for project in found]
        able = [project for project in projects if _understands(project, self.settings)]
        if not able:
            raise Problem(
                f"The target `{self.name}` chooses a build, but no project here has that choice: "
                "`build_folder` is for CMake and Meson, `preset` for CMake and `features` for "
                f"Cargo. Correct it in {CONFIG_NAME}, or give it a `build` command."
            )
        return next((each for each in able if each.is_chosen_by(self.settings)), able[0])

    async def _located(
        self, project: Project, discovery: Discovery
    ) -> tuple[BuildFolder, Artifact]:
        # Configuring this target counts as consent to build it, even in a twin.
        discovery = replace(discovery, answers={**discovery.answers, TWIN: [BUILD_TWIN]})
        home = await prepare(project, self.settings, discovery, frozenset())
        wanted = self.settings.program or self.name
        matches = self._matches(wanted, home) if home else []
        if home and len(matches) == 1:
            return home, matches[0]
        if matches:
            paths = listed((self.workspace.label(each.path) for each in matches), "or")
            fact = f"has several programs called {wanted}. Set `program` to {paths}"
        elif home and home.programs:
            names = listed((each.name for each in home.programs), "or", 20)
            fact = f"has no program {wanted}. Set `program` to {names}"
        else:
            fact = "has no programs. Choose another"
        raise Problem(f"The build of the target `{self.name}` {fact}, in {CONFIG_NAME}.")

    def _matches(self, wanted: str, home: BuildFolder) -> list[Artifact]:
        """A path into the user's build folder also finds the same program in a twin."""
        path = real_path(self.workspace.root / wanted)
        for matches in (
            [each for each in home.programs if each.name == wanted],
            [each for each in home.artifacts if each.name == wanted or each.path == path],
            [each for each in home.artifacts if path.name in (each.name, each.path.name)],
        ):
            if matches:
                return matches
        return []

    def _target(
        self, project: Project, home: BuildFolder, artifact: Artifact, discovery: Discovery
    ) -> ProjectProgram:
        target = target_for(self.name, self.settings, project, home, [artifact], discovery)
        says_how_to_run = self.settings.args is not None or self.settings.cwd is not None
        return replace(target, ignores_tests=says_how_to_run)


def _chooses_a_build(settings: TargetSettings) -> bool:
    choices = settings.build_folder, settings.preset, settings.features
    return any(choice is not None for choice in choices)


def _understands(project: Project, settings: TargetSettings) -> bool:
    if settings.preset:
        return project.system == "CMake"
    if settings.build_folder:
        return project.system in ("CMake", "Meson")
    return project.system == "Cargo"
