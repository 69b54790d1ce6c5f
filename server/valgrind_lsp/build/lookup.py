"""Targets that can be found by reading alone. Nothing here executes the user's code."""

import asyncio
from itertools import chain, islice
from pathlib import Path

import msgspec

from valgrind_lsp.build.configured import ConfiguredProgram, Executable, that_may_contain
from valgrind_lsp.build.database import Database
from valgrind_lsp.build.loose import LooseProgram
from valgrind_lsp.build.loose.fortran import FortranProgram
from valgrind_lsp.build.loose.mains import mains_in, mains_that_may_use
from valgrind_lsp.build.named import NamedProgram, names_a_projects_program
from valgrind_lsp.build.program import ProjectProgram
from valgrind_lsp.build.system import BuildSystem
from valgrind_lsp.build.systems import advice_on_another_system, project_roots, projects_around
from valgrind_lsp.build.target import Target
from valgrind_lsp.source.languages import Language, is_code, source_language
from valgrind_lsp.workspace.config import TargetSettings
from valgrind_lsp.workspace.files import RealPaths, walk
from valgrind_lsp.workspace.workspace import Workspace


def configured_targets(workspace: Workspace) -> list[Target]:
    targets: list[Target] = []
    paths = RealPaths()
    for name, own in workspace.config.targets.items():
        settings = own.over(workspace.config.defaults)
        program = paths.of(workspace.root / (settings.program or ""))
        if names_a_projects_program(workspace, own):
            targets.append(NamedProgram.of(workspace, name, own))
        elif source_language(program):
            settings = msgspec.structs.replace(settings, cwd=settings.cwd or ".")
            targets.append(_loose_target(workspace, name, settings, program))
        else:
            targets.append(ConfiguredProgram(workspace, name, settings))
    return targets


def named_target(workspace: Workspace, name: str) -> Target | None:
    return next((t for t in configured_targets(workspace) if t.name == name), None)


def executable_target(workspace: Workspace, program: Path, cwd: Path) -> Target:
    settings = msgspec.structs.replace(workspace.config.defaults, program=str(program), build=None)
    return Executable(workspace, workspace.label(program), settings, cwd)


async def all_targets(workspace: Workspace) -> tuple[list[Target], list[BuildSystem]]:
    """The known targets, and the projects whose build system must run to list theirs."""
    targets, unknown = configured_targets(workspace), []
    named = {target.name for target in targets if isinstance(target, NamedProgram)}
    best = (
        each for root in project_roots(workspace) for each in projects_around(workspace, root)[:1]
    )
    projects = await asyncio.to_thread(list, best)
    covered: set[Path] = set()
    for project in projects:
        folder = await project.listed()
        if folder is None:
            unknown.append(project)
            continue
        for each in folder.programs:
            if each.name not in named:
                made = workspace, each.name, workspace.config.defaults, folder, (each,), project
                targets.append(ProjectProgram(*made))
            covered |= each.sources
    loose = await asyncio.to_thread(loose_programs, workspace)
    targets += [
        program
        for program in loose
        if program.main not in covered
        and not any(map(program.main.is_relative_to, (p.root for p in unknown)))
    ]
    return targets, unknown


def loose_programs(workspace: Workspace) -> list[LooseProgram]:
    claimed = {
        each.main for each in configured_targets(workspace) if isinstance(each, LooseProgram)
    }
    mains = (main for folder, _, _ in walk(workspace.root) for main in mains_in(workspace, folder))
    return [
        _loose(workspace, main) for main in mains if main not in claimed and workspace.owns(main)
    ]


async def configured_for(workspace: Workspace, path: Path, most: int | None = None) -> list[Target]:
    targets = await asyncio.to_thread(configured_targets, workspace)
    programs = [each for each in targets if isinstance(each, ConfiguredProgram)]
    holders = await that_may_contain(workspace, programs, path)
    matching = (
        each
        for each in targets
        if isinstance(each, NamedProgram) and workspace.matches(path, each.settings.sources or [])
    )
    return await asyncio.to_thread(list, islice(chain(matching, holders), most))


def loose_for(workspace: Workspace, path: Path) -> list[Target]:
    configured = [each for each in configured_targets(workspace) if isinstance(each, LooseProgram)]
    return [
        target
        for main in mains_that_may_use(workspace, path)
        for target in [each for each in configured if each.main == main]
        or [_loose(workspace, main)]
    ]


async def may_run(workspace: Workspace, path: Path) -> bool:
    """Whether saving this file could run something, and so needs consent."""
    return bool(
        (is_code(path) and await asyncio.to_thread(projects_around, workspace, path))
        or await configured_for(workspace, path, most=1)
        or await asyncio.to_thread(loose_for, workspace, path)
        or (is_code(path) and advice_on_another_system(workspace, path))
    )


def _loose(workspace: Workspace, main: Path) -> LooseProgram:
    return _loose_target(workspace, workspace.label(main), workspace.config.defaults, main)


def _loose_target(
    workspace: Workspace, name: str, settings: TargetSettings, main: Path
) -> LooseProgram:
    if source_language(main) is Language.FORTRAN:
        return FortranProgram(workspace, name, settings, main)
    database = Database.near(workspace, main)
    is_listed = database is not None and main in database.entries
    return LooseProgram(workspace, name, settings, main, database if is_listed else None)
