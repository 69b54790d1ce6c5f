"""What the user means by a name, a file or nothing at all, when they ask for a run."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.targets import lookup
from valgrind_lsp.targets.target import Target
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.workspace import Workspace, find_root, real_path


@dataclass(frozen=True, slots=True)
class Candidates:
    """Never empty. With `needing`, building may yet rule some of them out."""

    targets: list[Target]
    needing: Path | None = None


async def candidates_for(name: str | None, cwd: Path) -> Candidates:
    if name and is_code(cwd / name) and (cwd / name).is_file():
        source = real_path(cwd / name)
        workspace = Workspace.at(find_root(source.parent))
        if name not in workspace.config.targets:
            return await candidates_containing(workspace, source)
    return await candidates_named(Workspace.at(find_root(cwd)), name, cwd)


async def candidates_named(workspace: Workspace, name: str | None, cwd: Path) -> Candidates:
    if name is None:
        targets = lookup.configured_targets(workspace)
        targets = targets or await asyncio.to_thread(lookup.all_targets, workspace)
        if not targets:
            raise Problem(nothing_to_run(workspace))
        here = [target for target in targets if target.is_loose and target.folder == real_path(cwd)]
        return Candidates(here if here and not workspace.config.targets else targets)
    if target := lookup.named_target(workspace, name):
        return Candidates([target])
    # `targets` lists loose files by their path from the root, so that works from anywhere.
    from_root = not (cwd / name).exists() and is_code(Path(name)) and not name.startswith(".")
    path = lookup.path_named(workspace, name, workspace.root if from_root else cwd)
    if is_code(path):
        return await candidates_containing(workspace, path)
    return Candidates([lookup.executable_target(workspace, path, cwd)])


async def candidates_containing(workspace: Workspace, source: Path) -> Candidates:
    if targets := await lookup.targets_for_file(workspace, source):
        return Candidates(targets, source)
    raise Problem(no_program_contains(workspace, source))


def no_program_contains(workspace: Workspace, source: Path) -> str:
    return (
        f"No program contains {workspace.label(source)}: no file beside it has a `main` that uses "
        f"it. Add one, or describe the program as a target in {CONFIG_NAME}."
    )


def nothing_to_run(workspace: Workspace) -> str:
    return (
        f"There is nothing to run in {workspace.root}. Name a source file that has a `main`, or "
        f"an executable, or describe a target in {CONFIG_NAME}."
    )
