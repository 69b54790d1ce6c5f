"""Digests of how a case runs. Its last result can hold only while they stay the same."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from valgrind_lsp import __version__
from valgrind_lsp.build.target import Target
from valgrind_lsp.engine.request import Request
from valgrind_lsp.model.case import Built
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system.binary import inspect_binary, open_elf, own_libraries, symbol_names
from valgrind_lsp.testing.batches import Batch, unfiltered_args
from valgrind_lsp.workspace.config import words as words_of
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.memo import until_changed

# The guard of a template's static member, and the function that initialises a source's globals.
_INITIALISER = re.compile(rb"(?:_ZGV[^Z]|_GLOBAL__sub_I)[^\0]*")
_BUILD_VARIABLE = re.compile(r"[CF]C|CXX|\w*(FLAGS|LIBS)|LD_\w+|OMP_\w+|CARGO_PROFILE\w+")


def context_of(target: Target, request: Request) -> str:
    """What all the cases of a target share."""
    workspace = target.workspace
    return digest(
        __version__,
        target.settings,
        workspace.config,
        request.valgrind_path,
        [workspace.read_source(file) for file in workspace.suppression_files()],
        sorted(item for item in os.environ.items() if _BUILD_VARIABLE.fullmatch(item[0])),
    )


def command_of(batch: Batch, target: Target, request: Request) -> str:
    """A script or an input file that a test's command names is part of it."""
    built, cwd, workspace = batch.built, batch.first.cwd, target.workspace
    args = unfiltered_args(batch.first)  # So that all of a batch's cases have one recipe.
    words = [*([str(built.program)] if built.is_wrapper else []), *args]
    named = [cwd / word for word in words if len(word) < 255]
    client = (workspace.root / word for word in words_of(target.settings.client) if len(word) < 255)
    named += batch.test.originals if batch.test else client
    own = (path for path in named if path not in built.libraries and workspace.owns(path))
    texts = [workspace.read_source(path) for path in own]
    command = built.program, args, sorted(built.env.items()), cwd
    start_up = list(map(_start_up_of, built.binaries))
    asked_for = request.args, request.tool_flags, request.opt_level
    return digest(command, batch.test and batch.test.expectation, texts, asked_for, start_up)


def content_of(built: Built) -> str:
    try:
        return digest(list(map(_content_hash, built.binaries)))
    except OSError:
        return ""


@until_changed(most=10_000)
def _start_up_of(binary: Path) -> str:
    """Of the code that runs before `main`, which an edit to any function can add or remove."""
    with suppress(Problem), open_elf(binary) as elf:
        constructors = elf.get_section_by_name(".init_array")
        symbols = sorted(_INITIALISER.findall(symbol_names(binary)))
        return digest(constructors and constructors["sh_size"], symbols)
    return ""


def fingerprint_of(batches: Sequence[Batch], target: Target, request: Request) -> tuple[str, bool]:
    """Of the programs by content, and whether it covers all the code that runs.

    The data that they open is no part of it.
    """
    texts = sorted({item for batch in batches for item in batch.built.texts.items()})
    try:
        contents = _contents(batches, target)
    except (OSError, Problem):  # The run will say what is wrong.
        contents = None
    # If nothing builds the program, an edit leaves it the same, but out of date.
    is_built = all(batch.built.is_fresh for batch in batches)
    commands = [command_of(batch, target, request) for batch in batches]
    source = None if contents and is_built else texts
    return digest(context_of(target, request), commands, contents, source), contents is not None


def _contents(batches: Sequence[Batch], target: Target) -> list[tuple[Path, str]] | None:
    workspace, settings = target.workspace, target.settings
    files = set(workspace.suppression_files())
    if settings.launcher or settings.client:  # Much that decides the run is then not ours to see.
        return None
    if settings.stdin:
        files.add(workspace.root / settings.stdin)
    for built, cwd in ((batch.built, batch.first.cwd) for batch in batches):
        if built.program not in files:  # Many tests share one program.
            if inspect_binary(built.program).is_host:  # A script says little of what runs.
                return None
            env = {**os.environ, **built.env, **settings.env}
            folders = [cwd / name for name in (env.get("LD_LIBRARY_PATH") or "").split(":")]
            files |= {*built.binaries, *own_libraries(built.program, folders)}
    if not all(map(Path.is_file, files)):  # A pipe gives something else each time.
        return None
    return [(path, _content_hash(path)) for path in sorted(files)]


@until_changed(most=10_000)
def _content_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha1").hexdigest()
