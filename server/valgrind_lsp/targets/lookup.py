"""From a name or a file to the targets that it means. Nothing here executes the user's code."""

import asyncio
import os
import shutil
from pathlib import Path

import msgspec

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.languages import is_code, source_language
from valgrind_lsp.targets.loose import LooseProgram, programs_in, programs_that_may_use
from valgrind_lsp.targets.prebuilt import ConfiguredProgram, Executable
from valgrind_lsp.targets.target import Target
from valgrind_lsp.workspace.workspace import Workspace, real_path

MAX_SEARCHED_FOLDERS = 2000


def configured_targets(workspace: Workspace) -> list[Target]:
    targets: list[Target] = []
    for name, own in workspace.config.targets.items():
        settings = own.over(workspace.config.defaults)
        program = real_path(workspace.root / (settings.program or ""))
        if source_language(program):
            settings = msgspec.structs.replace(settings, cwd=settings.cwd or ".")
            targets.append(LooseProgram(workspace, name, settings, program))
        else:
            targets.append(ConfiguredProgram(workspace, name, settings))
    return targets


def all_targets(workspace: Workspace) -> list[Target]:
    targets = configured_targets(workspace)
    claimed = {target.main for target in targets if isinstance(target, LooseProgram)}
    for count, (folder, subfolders, _) in enumerate(os.walk(workspace.root)):
        if count == MAX_SEARCHED_FOLDERS:
            break
        subfolders[:] = sorted(n for n in subfolders if n[0] != "." and n != "CMakeFiles")
        programs = programs_in(workspace, Path(folder))
        targets += [p for p in programs if p.main not in claimed and workspace.owns(p.main)]
    return targets


async def targets_for_file(workspace: Workspace, path: Path) -> list[Target]:
    """The targets that may contain a file. Configured ones leave no room for guesses."""
    configured = configured_targets(workspace)
    matching: list[Target] = [
        target
        for target in configured
        if isinstance(target, ConfiguredProgram)
        and (is_code(path) or target.settings.sources)
        and await target.may_contain(path)
    ]
    if matching:
        return matching
    for loose in await asyncio.to_thread(programs_that_may_use, workspace, path):
        named = [t for t in configured if isinstance(t, LooseProgram) and t.main == loose.main]
        matching += named or [loose]
    return matching


def named_target(workspace: Workspace, name: str) -> Target | None:
    return next((t for t in configured_targets(workspace) if t.name == name), None)


def path_named(workspace: Workspace, name: str, cwd: Path) -> Path:
    """The file that a name which is no target's stands for."""
    path = cwd / name
    if os.path.lexists(path):
        return real_path(path) if is_code(path) else Path(os.path.normpath(path))
    if "/" not in name and (on_path := shutil.which(name)):
        return Path(on_path).absolute()
    known = listed(workspace.config.targets)
    advice = f"The configured targets are {known}." if known else "Check its spelling."
    raise Problem(f"`{name}` is neither a target nor a file. {advice}")


def executable_target(workspace: Workspace, program: Path, cwd: Path) -> Target:
    settings = msgspec.structs.replace(workspace.config.defaults, program=str(program), build=None)
    return Executable(workspace, workspace.label(program), settings, cwd)
