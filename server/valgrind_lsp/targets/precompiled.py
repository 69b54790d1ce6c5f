"""Precompile the standard headers with which a C++ source begins.

Invariant: the source is compiled as it is. The header holds only what it would include first.
"""

import asyncio
import fcntl
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from valgrind_lsp.run.folders import cache_subfolder, locked, run_folder
from valgrind_lsp.run.process import Command, Runner
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.source.standard_headers import leading_standard_headers
from valgrind_lsp.targets.make_rules import prerequisites
from valgrind_lsp.targets.object_inputs import Inputs, command_digest
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.memo import Stamp, stamp_of
from valgrind_lsp.workspace.workspace import Workspace

# These flags can put code before the source's first line, or change its language.
_INTERFERING = ("-include", "--include", "-imacros", "--imacros", "-Wp,", "-X", "-x", "@")


class _Record(msgspec.Struct, frozen=True):
    inputs: Inputs
    compiled: Stamp | None


@dataclass(frozen=True, slots=True)
class PrecompiledHeader:
    folder: Path  # In the cache.
    text: str
    command: Sequence[str]
    cwd: Path

    @classmethod
    def of(
        cls, workspace: Workspace, source: Path, command: Sequence[str]
    ) -> "PrecompiledHeader | None":
        """The one that would suit the source. It may not be built yet."""
        if source_language(source) is not Language.CPP:
            return None
        names = leading_standard_headers(workspace.read_source(source) or "")
        if not names or any(word.startswith(_INTERFERING) for word in command):
            return None
        # The sources of one folder share a header.
        key = digest(command_digest(source.with_name("any"), command), *names)
        text = "".join(f"#include <{name}>\n" for name in names)
        return cls(cache_subfolder("headers") / key, text, command, source.parent)

    @property
    def path(self) -> Path:
        """Given this to `-include`, the compiler finds the compiled form beside it."""
        return self.folder / "standard.hpp"

    @property
    def _compiled(self) -> Path:
        return self.folder / "standard.hpp.gch"

    @property
    def _record(self) -> Path:
        return self.folder / "record"

    def current_inputs(self) -> list[str] | None:
        """The headers that it holds. None if it is missing, stale or damaged."""
        try:
            record = msgspec.msgpack.decode(self._record.read_bytes(), type=_Record)
        except (OSError, msgspec.DecodeError):
            return None
        is_intact = record.compiled is not None and record.compiled == stamp_of(self._compiled)
        return record.inputs.names[1:] if is_intact and record.inputs.are_unchanged() else None

    def discard(self) -> None:
        self._record.unlink(missing_ok=True)

    async def build(self, search_path: Sequence[Path], runner: Runner) -> None:
        with suppress(OSError):  # Sources compile without it.
            self.folder.mkdir(exist_ok=True)
            with locked(self.folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_ours:
                if is_ours and await asyncio.to_thread(self.current_inputs) is None:
                    await self._compile(search_path, runner)

    async def _compile(self, search_path: Sequence[Path], runner: Runner) -> None:
        self.discard()
        with run_folder() as folder:
            draft, rule = folder / "draft", folder / "draft.d"
            draft.write_text(self.text)
            draft.replace(self.path)
            started = time.time_ns()
            listing = ["-MD", "-MT", "o", "-MF", str(rule)]
            words = [*self.command, *listing, "-x", "c++-header", str(self.path), "-o", str(draft)]
            if (await runner.run_to_end(Command(words, self.cwd))).exit_code:
                return
            files = dict.fromkeys([self.path, *(self.cwd / name for name in prerequisites(rule))])
            inputs = await asyncio.to_thread(Inputs.of, list(files), search_path, started)
            draft.replace(self._compiled)
            record = _Record(inputs, stamp_of(self._compiled))
            self._record.write_bytes(msgspec.msgpack.encode(record))
