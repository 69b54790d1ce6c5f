"""Precompile the standard headers with which a C++ source begins.

The standard promises that including one of them a second time has no effect.

Invariant: the source is compiled as it is. The header holds only what it would include first.
"""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from valgrind_lsp.build.compiler import prerequisites
from valgrind_lsp.build.loose.inputs import Inputs, command_digest
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.system.cache import cache_subfolder, run_folder, turn
from valgrind_lsp.system.process import Command, Runner
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.memo import Stamp, stamp_of
from valgrind_lsp.workspace.workspace import Workspace

_C = (
    "assert ctype errno fenv float inttypes limits locale math setjmp signal stdarg stddef stdint "
    "stdio stdlib string time uchar wchar wctype"
).split()
_CPP = (
    "algorithm any array atomic barrier bit bitset charconv chrono codecvt compare complex "
    "concepts condition_variable coroutine deque exception execution expected filesystem flat_map "
    "flat_set format forward_list fstream functional future generator initializer_list iomanip ios "
    "iosfwd iostream istream iterator latch limits list locale map mdspan memory memory_resource "
    "mutex new numbers numeric optional ostream print queue random ranges ratio regex "
    "scoped_allocator semaphore set shared_mutex source_location span spanstream sstream stack "
    "stacktrace stdexcept stop_token streambuf string string_view syncstream system_error thread "
    "tuple type_traits typeindex typeinfo unordered_map unordered_set utility valarray variant "
    "vector version bits/stdc++.h"
).split()
_STANDARD = frozenset([*_CPP, *(f"c{name}" for name in _C), *(f"{name}.h" for name in _C)])

_NEXT_INCLUDE = re.compile(
    r"(?>\s|//[^\n]*|/\*.*?\*/)*+#[ \t]*include[ \t]*<([^>\n]+)>(?=[ \t]*(?:\n|//|/\*))",
    re.DOTALL | re.ASCII,
)

# These flags can put code before the source's first line, or change its language.
_INTERFERING = ("-include", "--include", "-imacros", "--imacros", "-Wp,", "-X", "-x", "@")


def leading_standard_headers(text: str) -> list[str]:
    """Those that have nothing before them but comments and each other."""
    names, at = [], 0
    while (found := _NEXT_INCLUDE.match(text, at)) and found[1] in _STANDARD:
        # A backslash, or its trigraph, can move the end of a comment.
        if re.search(r"(\\|\?\?/)\s*\n", found[0]):
            break
        names.append(found[1])
        at = found.end()
    return names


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
        if (record := read_record(self._record, _Record)) is None:
            return None
        is_intact = record.compiled is not None and record.compiled == stamp_of(self._compiled)
        return record.inputs.names[1:] if is_intact and record.inputs.are_unchanged() else None

    def discard(self) -> None:
        self._record.unlink(missing_ok=True)

    async def build(self, search_path: Sequence[Path], runner: Runner) -> None:
        with suppress(OSError):  # Sources compile without it.
            self.folder.mkdir(exist_ok=True)
            with turn(self.folder) as is_ours:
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
            write_record(self._record, _Record(inputs, stamp_of(self._compiled)))
