"""Keep a program that runs on save from changing the user's files."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.run.confinement import Confinement, is_enforced
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.scratch import Scratch, make_scratch
from valgrind_lsp.run.writable import Writable
from valgrind_lsp.source.includes import string_literals
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.workspace.files import real_path


@dataclass(frozen=True, slots=True)
class Isolation:
    cwd: Path
    confinement: Confinement | None = None
    scratch: Scratch | None = None


@asynccontextmanager
async def isolated(
    target: Target, built: Built, args: Sequence[str], confinement: Confinement | None
) -> AsyncIterator[Isolation]:
    """With no `confinement`, as when the user starts the run, it uses the real folder."""
    folder = real_path(target.folder)
    if confinement is None or not folder.is_dir():
        yield Isolation(target.folder, confinement)
        return
    writable = Writable.of(target.workspace.root, target.settings.writable)
    with writable.paths() as allowed, run_folder() as top:
        if built.build_folder:
            allowed.append(real_path(built.build_folder))
        confinement = replace(
            confinement.allowing(allowed), may_use_namespace=not target.settings.launcher
        )
        if any(map(folder.is_relative_to, allowed)):
            yield Isolation(target.folder, confinement)
            return

        def prepare() -> Scratch:
            named = _strings(built, args)
            scratch = make_scratch(target.workspace, folder, top, named, but=allowed)
            scratch.lead_to(allowed)
            return scratch.with_the_rest_linked() if is_enforced() else scratch

        scratch = await asyncio.to_thread(prepare)
        yield Isolation(scratch.folder, confinement, scratch)
        await asyncio.to_thread(scratch.hand_back, writable)


def _strings(built: Built, args: Sequence[str]) -> Iterator[str]:
    """Any of them may be the path of a file that the program uses."""
    yield from args
    for text in built.texts.values():
        yield from string_literals(text)
