"""Compile one source to an object in the cache, and learn what it defines and needs."""

import asyncio
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec

from valgrind_lsp.run.folders import cache_subfolder, run_folder
from valgrind_lsp.run.installation import require
from valgrind_lsp.run.process import Command, Runner
from valgrind_lsp.targets.build_errors import build_failed
from valgrind_lsp.targets.make_rules import prerequisites
from valgrind_lsp.targets.object_inputs import Inputs, ask_search_path, command_digest
from valgrind_lsp.workspace.files import RealPaths
from valgrind_lsp.workspace.workspace import Workspace


class _Record(msgspec.Struct, frozen=True):
    """What an object was made from, kept beside it."""

    inputs: Inputs
    search_path: list[bytes]  # It depends only on the command, so it outlives an edit.
    strong: frozenset[str]
    weak: frozenset[str]
    undefined: frozenset[str]


@dataclass(frozen=True, slots=True)
class Object:
    source: Path
    path: Path
    inputs: frozenset[Path]  # The source, and all of the workspace that it includes.
    strong: frozenset[str]
    weak: frozenset[str]  # Inline functions and templates, which many objects may define.
    undefined: frozenset[str]


async def compile_object(
    workspace: Workspace, runner: Runner, source: Path, command: list[str], label: str
) -> Object:
    """`command` is the compiler and its flags."""
    cached = cache_subfolder("objects") / f"{source.stem[:40]}-{command_digest(source, command)}.o"
    record = _record_of(cached)
    if record is None or not await asyncio.to_thread(record.inputs.are_unchanged):
        if record:
            search_path = [Path(os.fsdecode(name)) for name in record.search_path]
        else:
            search_path = await ask_search_path(runner, source, command)
        record = await _compile(runner, source, command, search_path, cached, label)
    inputs = await asyncio.to_thread(_in_workspace, workspace, record.inputs)
    return Object(source, cached, inputs, record.strong, record.weak, record.undefined)


async def _compile(
    runner: Runner,
    source: Path,
    command: list[str],
    search_path: list[Path],
    cached: Path,
    label: str,
) -> _Record:
    with run_folder() as folder:
        draft, rule = folder / "object.o", folder / "object.d"
        started = time.time_ns()
        listing = ["-MD", "-MT", "o", "-MF", str(rule)]
        words = [*command, *listing, "-c", str(source), "-o", str(draft)]
        outcome = await runner.run_to_end(Command(words, source.parent))
        if outcome.exit_code or not draft.exists() or not rule.exists():
            raise build_failed(label, outcome.output)
        files = list(dict.fromkeys([source, *(source.parent / n for n in prerequisites(rule))]))
        inputs, symbols = await asyncio.gather(
            asyncio.to_thread(Inputs.of, files, search_path, started),
            asyncio.to_thread(_symbols, draft, command),
        )
        record = _Record(inputs, list(map(bytes, search_path)), *symbols)
        cached.with_suffix(".stamp").unlink(missing_ok=True)
        draft.replace(cached)
        cached.with_suffix(".stamp").write_bytes(msgspec.msgpack.encode(record))
    return record


def _in_workspace(workspace: Workspace, inputs: Inputs) -> frozenset[Path]:
    return frozenset(filter(workspace.holds, map(RealPaths().of, inputs.names)))


def _record_of(cached: Path) -> _Record | None:
    try:
        record = msgspec.msgpack.decode(cached.with_suffix(".stamp").read_bytes(), type=_Record)
    except (OSError, msgspec.DecodeError):
        return None
    return record if cached.is_file() else None


def _symbols(
    path: Path, command: list[str]
) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """Strong, weak and undefined. `nm` also reads the objects of `-flto`, and is quick on C++."""
    # Told no format, it loads every linker plug-in, which takes as long as a small compilation.
    guess = [] if any("-flto" in word for word in command) else ["--target=elf64-little"]
    listing = subprocess.run(
        [require("nm", "binutils"), *guess, "--portability", "--extern-only", path],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    symbols = [line.split()[:2] for line in os.fsdecode(listing.stdout).splitlines()]
    strong, weak, undefined = (
        frozenset(name for name, kind in symbols if kind in kinds)
        for kinds in ("ABDGRSTi", "CVWu", "U")
    )
    return strong, weak, undefined
