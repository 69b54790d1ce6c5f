"""A configured target that stands for one of a project's own programs, in a build of its choice."""

import asyncio
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from valgrind_lsp.build.program import ProjectProgram, Scope, prepare, target_for
from valgrind_lsp.build.system import (
    BUILD_TWIN,
    TWIN,
    Artifact,
    BuildContext,
    BuildFolder,
    BuildSystem,
)
from valgrind_lsp.build.systems import all_projects_around, project_roots, projects_around
from valgrind_lsp.build.target import Target, Variant
from valgrind_lsp.model.case import Built
from valgrind_lsp.model.problem import NoProgram, Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.languages import source_language
from valgrind_lsp.system.process import Runner
from valgrind_lsp.workspace.config import CONFIG_NAME, TargetSettings
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import Workspace


def names_a_projects_program(workspace: Workspace, own: TargetSettings) -> bool:
    """`own` is a target's table, without the defaults."""
    if own.build is not None:
        return False
    if _choices_in(own):
        return True
    settings = own.over(workspace.config.defaults)
    says_how_to_run = own.client or own.args is not None
    if says_how_to_run and settings.build is None and settings.program is None:
        return True
    if settings.build is not None or not _choices_in(settings):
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

    async def build(
        self, runner: Runner, variant: Variant, containing: Path | None = None
    ) -> Built:
        target = await self.resolved(BuildContext(runner, optimised=variant.optimised))
        return await target.build(runner, variant, containing)

    async def resolved(self, context: BuildContext) -> ProjectProgram:
        project = await asyncio.to_thread(self._project)
        return self._target(project, *await self._located(project, context), context)

    async def if_holding(
        self, file: Path, affected: frozenset[Path], context: BuildContext
    ) -> ProjectProgram | None:
        """`affected` is the file, and those that include it."""
        project = await asyncio.to_thread(self._project)
        if not project.compiles(file):
            return None
        folder, artifact = await self._located(project, context)
        if artifact.sources.isdisjoint(affected):
            return None
        return replace(self._target(project, folder, artifact, context), affected=affected)

    def _project(self) -> BuildSystem:
        """The project that the settings select, or else the likeliest, which reports the error."""
        roots = list(project_roots(self.workspace))
        projects = [each for root in roots for each in all_projects_around(self.workspace, root)]
        if not (choices := _choices_in(self.settings)):
            if best := [each for root in roots for each in projects_around(self.workspace, root)]:
                return best[0]
            raise Problem(f"The target `{self.name}` needs a `program` to run, in {CONFIG_NAME}.")
        able = [project for project in projects if choices[0] in project.choices]
        if not able:
            raise Problem(
                f"The target `{self.name}` chooses a build, but no project here has that choice: "
                "`build_folder` is for CMake and Meson, `preset` for CMake and `features` for "
                f"Cargo. Correct it in {CONFIG_NAME}, or give it a `build` command."
            )
        return next((each for each in able if each.users.is_chosen_by(self.settings)), able[0])

    async def _located(
        self, project: BuildSystem, context: BuildContext
    ) -> tuple[BuildFolder, Artifact]:
        # Configuring this target counts as consent to build it, even in a twin.
        context = replace(context, answers={**context.answers, TWIN: [BUILD_TWIN]})
        folder = await prepare(project, self.settings, context, frozenset())
        wanted = self.settings.program or self.name
        matches = self._matches(wanted, folder) if folder else []
        if folder and len(matches) == 1:
            return folder, matches[0]
        if matches:
            paths = listed((self.workspace.label(each.path) for each in matches), "or")
            fact = f"has several programs called {wanted}. Set `program` to {paths}"
        elif folder and folder.programs:
            names = listed((each.name for each in folder.programs), "or", 20)
            fact = f"has no program {wanted}. Set `program` to {names}"
        else:
            fact = "has no programs. Choose another"
        raise NoProgram(f"The build of the target `{self.name}` {fact}, in {CONFIG_NAME}.")

    def _matches(self, wanted: str, folder: BuildFolder) -> list[Artifact]:
        """A path into the user's build folder also finds the same program in a twin."""
        path = real_path(self.workspace.root / wanted)
        for matches in (
            [each for each in folder.programs if each.name == wanted],
            [each for each in folder.artifacts if each.name == wanted or each.path == path],
            [each for each in folder.artifacts if path.name in (each.name, each.path.name)],
        ):
            if matches:
                return matches
        return []

    def _target(
        self, project: BuildSystem, folder: BuildFolder, artifact: Artifact, context: BuildContext
    ) -> ProjectProgram:
        target = target_for(self.name, self.settings, project, folder, [artifact], context)
        says_how_to_run = (self.settings.args, self.settings.cwd, self.settings.client) != (
            None,
        ) * 3
        scope = Scope.PROGRAM_ALONE if says_how_to_run else Scope.PROGRAM
        return replace(target, scope=scope, is_named=True)


def _choices_in(settings: TargetSettings) -> list[str]:
    """The keys by which they choose a build, the most telling first."""
    keys = ("preset", "build_folder", "features")
    return [key for key in keys if getattr(settings, key) is not None]
