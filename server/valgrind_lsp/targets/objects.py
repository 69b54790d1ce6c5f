"""Compile one source to an object in the cache, and learn what it defines and needs."""

import asyncio
import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from valgrind_lsp.run.folders import cache_subfolder, run_folder
from valgrind_lsp.run.installation import require
from valgrind_lsp.run.process import Command, Runner
from valgrind_lsp.targets.build_errors import build_failed
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.memo import Stamp, stamp_of
from valgrind_lsp.workspace.workspace import real_path


class _Record(msgspec.Struct, frozen=True):
    """What an object was made from, kept beside it."""

    inputs: list[tuple[bytes, Stamp | None]]
    strong: frozenset[str]
    weak: frozenset[str]
    undefined: frozenset[str]


@dataclass(frozen=True, slots=True)
class Object:
    source: Path
    path: Path
    inputs: frozenset[Path]  # The source and all that it includes.
    strong: frozenset[str]
    weak: frozenset[str]  # Inline functions and templates, which many objects may define.
    undefined: frozenset[str]


async def compile_object(runner: Runner, source: Path, command: list[str], label: str) -> Object:
    """`command` is the compiler and its flags."""
    cached = cache_subfolder("objects") / f"{source.stem[:40]}-{digest(source, *command)}.o"
    record = _valid_record(cached) or await _compile(runner, source, command, cached, label)
    inputs = frozenset(real_path(os.fsdecode(name)) for name, _ in record.inputs)
    return Object(source, cached, inputs, record.strong, record.weak, record.undefined)


async def _compile(
    runner: Runner, source: Path, command: list[str], cached: Path, label: str
) -> _Record:
    with run_folder() as folder:
        draft, rule = folder / "object.o", folder / "object.d"
        started = time.time_ns()
        listing = ["-MMD", "-MT", "o", "-MF", str(rule)]
        words = [*command, *listing, "-c", str(source), "-o", str(draft)]
        outcome = await runner.run_to_end(Command(words, source.parent))
        if outcome.exit_code or not draft.exists() or not rule.exists():
            raise build_failed(label, outcome.output)
        inputs = [Path(command[0]), *(source.parent / name for name in _prerequisites(rule))]
        symbols = await asyncio.to_thread(_symbols, draft, command)
        record = _Record([(bytes(path), stamp_of(path)) for path in inputs], *symbols)
        cached.with_suffix(".stamp").unlink(missing_ok=True)
        draft.replace(cached)
        # A file that changed while the compiler ran may not be what the compiler read.
        if all(then and then.changed < started for _, then in record.inputs):
            cached.with_suffix(".stamp").write_bytes(msgspec.msgpack.encode(record))
    return record


def _valid_record(cached: Path) -> _Record | None:
    with suppress(OSError, msgspec.DecodeError):
        record = msgspec.msgpack.decode(cached.with_suffix(".stamp").read_bytes(), type=_Record)
        unchanged = all(stamp_of(Path(os.fsdecode(n))) == then for n, then in record.inputs)
        if unchanged and cached.is_file():
            return record
    return None


def _prerequisites(rule: Path) -> list[str]:
    text = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").partition(":")[2].partition("\n")[0]
    names = re.findall(r"(?:\\[ #]|\S)+", text)
    return [re.sub(r"\\([ #])", r"\1", name).replace("$$", "$") for name in names]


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
