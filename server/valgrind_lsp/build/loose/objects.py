"""Compile one source to an object in the cache, and learn what it defines and needs."""

import asyncio
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from valgrind_lsp.build.compiler import prerequisites
from valgrind_lsp.build.errors import build_failed
from valgrind_lsp.build.loose.inputs import Inputs, ask_search_path, command_digest
from valgrind_lsp.build.loose.precompiled import PrecompiledHeader
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.system.cache import cache_subfolder, remove, run_folder
from valgrind_lsp.system.installation import require
from valgrind_lsp.system.process import Afterwards, Command, Runner
from valgrind_lsp.system.records import is_intact, keep_product, read_record, write_record
from valgrind_lsp.workspace.files import RealPaths
from valgrind_lsp.workspace.workspace import Workspace


class _Record(msgspec.Struct, frozen=True):
    """What an object was made from, kept beside it."""

    inputs: Inputs
    search_path: list[Path]  # It depends only on the command, so it outlives an edit.
    strong: frozenset[str]
    weak: frozenset[str]
    undefined: frozenset[str]
    runs_before_main: bool

    def is_true_of(self, cached: Path) -> bool:
        return self.inputs.are_unchanged() and is_intact(cached)


@dataclass(frozen=True, slots=True)
class Object:
    source: Path
    path: Path
    inputs: frozenset[Path]  # The source, and all of the workspace that it includes.
    strong: frozenset[str]
    weak: frozenset[str]  # Inline functions and templates, which many objects may define.
    undefined: frozenset[str]
    runs_before_main: bool  # As a test that registers itself does, which nothing calls by name.


async def compile_object(
    workspace: Workspace,
    runner: Runner,
    source: Path,
    command: list[str],
    label: str,
    *,
    is_being_edited: bool,
) -> Object:
    """`command` is the compiler and its flags."""
    cached = cache_subfolder("objects") / f"{source.stem[:40]}-{command_digest(source, command)}.o"
    record = read_record(cached.with_suffix(".record"), _Record)
    if record is None or not await asyncio.to_thread(record.is_true_of, cached):
        search_path = (
            record.search_path if record else await ask_search_path(runner, source, command)
        )
        compilation = _Compilation(runner, source, command, search_path, cached, label)
        record = await compilation.run(workspace, may_precompile=is_being_edited)
    inputs = await asyncio.to_thread(_in_workspace, workspace, record.inputs.names)
    return Object(
        source,
        cached,
        inputs,
        record.strong,
        record.weak,
        record.undefined,
        record.runs_before_main,
    )


@dataclass(frozen=True, slots=True)
class _Compilation:
    runner: Runner
    source: Path
    command: list[str]
    search_path: list[Path]
    cached: Path
    label: str
    started: int = field(default_factory=time.time_ns)  # Before any input is read.

    async def run(self, workspace: Workspace, *, may_precompile: bool) -> _Record:
        header = await asyncio.to_thread(PrecompiledHeader.of, workspace, self.source, self.command)
        if header is None:
            return await self._compile()
        held = await asyncio.to_thread(header.current_inputs)
        if held is not None:
            # The user's own `vector`, say, may not bear being included twice.
            if await asyncio.to_thread(_in_workspace, workspace, held):
                return await self._compile()
            # Errors are reported from a plain compilation, which names the source's own includes.
            with suppress(BuildFailed):
                return await self._compile(header, held)
        record = await self._compile()
        if held is not None:  # It failed only with the header.
            header.discard()
        if may_precompile:
            building = partial(header.build, self.search_path)
            self.runner.tell(Afterwards(building, self.runner.confinement))
        return record

    async def _compile(
        self, header: PrecompiledHeader | None = None, held: Sequence[str] = ()
    ) -> _Record:
        source, cached = self.source, self.cached
        with run_folder() as folder:
            draft, rule = folder / "object.o", folder / "object.d"
            early = ["-include", str(header.path)] if header else []
            listing = ["-MD", "-MT", "o", "-MF", str(rule)]
            words = [*self.command, *early, *listing, "-c", str(source), "-o", str(draft)]
            outcome = await self.runner.run_to_end(Command(words, source.parent))
            if outcome.exit_code or not draft.exists() or not rule.exists():
                told = [word for word in self.command if "prefix-map=" not in word]
                plain = Command([*told, "-c", source.name], source.parent)
                raise build_failed(self.label, plain, outcome)
            # The compiler does not list what a precompiled header holds.
            names = dict.fromkeys([str(source), *held, *prerequisites(rule)])
            read = (n for n in names if not (header and n.startswith(str(header.path))))
            files = list(dict.fromkeys(source.parent / name for name in read))
            inputs, symbols = await asyncio.gather(
                asyncio.to_thread(Inputs.of, files, self.search_path, self.started),
                asyncio.to_thread(_symbols, draft, self.command),
            )
            record = _Record(inputs, self.search_path, *symbols)
            remove(cached.with_suffix(".record"))
            keep_product(draft, cached)
            write_record(cached.with_suffix(".record"), record)
        return record


def _in_workspace(workspace: Workspace, names: Sequence[str]) -> frozenset[Path]:
    return frozenset(filter(workspace.holds, map(RealPaths().of, names)))


def _symbols(
    path: Path, command: list[str]
) -> tuple[frozenset[str], frozenset[str], frozenset[str], bool]:
    """Strong, weak and undefined, and whether it runs before `main`.

    `nm` also reads the objects of `-flto`, and is quick on C++.
    """
    # Told no format, it loads every linker plug-in, which takes as long as a small compilation.
    guess = [] if any("-flto" in word for word in command) else ["--target=elf64-little"]
    listing = subprocess.run(
        [require("nm", "binutils"), *guess, "--portability", path],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    symbols = [line.split()[:2] for line in os.fsdecode(listing.stdout).splitlines()]
    strong, weak, undefined = (
        frozenset(name for name, kind in symbols if kind in kinds)
        for kinds in ("ABDGRSTi", "CVWu", "U")
    )
    # Every file that includes `iostream` has one object to construct.
    variables = {name for name, kind in symbols if kind in "bB"}
    has_only_streams = variables == {"_ZStL8__ioinit"}
    return strong, weak, undefined, b".init_array\0" in path.read_bytes() and not has_only_streams
