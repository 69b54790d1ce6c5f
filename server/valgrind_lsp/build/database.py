"""`compile_commands.json`: how to compile each source, where no build system that we know does."""

import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

import msgspec

from valgrind_lsp.build.compiler import Compiler, anchored
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.languages import is_c_family, source_language
from valgrind_lsp.workspace.files import RealPaths, path_in, real_path
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace

PLACES = ("compile_commands.json", "build/compile_commands.json")
MAX_BYTES = 256 * 1024**2

_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
_WITH_A_VALUE = ("-o", "-MF", "-MT", "-MQ", "-MJ", "--serialize-diagnostics")
# We choose what is written, the debug information, the optimisation and the sanitizers.
_OURS = re.compile(
    r"-(c|-|[oMOg].*|W(error.*|p,-M.*)|f(lto|sanitize|profile|\w+-prefix-map).*|-coverage)"
)


class _Entry(msgspec.Struct):
    directory: str
    file: str
    arguments: list[str] | None = None
    command: str = ""


@dataclass(frozen=True, eq=False)
class Database:
    file: Path
    entries: dict[Path, tuple[Path, _Entry]]  # By source, each with its folder.

    @classmethod
    def near(cls, workspace: Workspace, path: Path) -> "Database | None":
        """It is looked for where clangd would."""
        folders = (each for each in path.parents if each.is_relative_to(workspace.root))
        files = (folder / place for folder in folders for place in PLACES)
        found = next((each for each in files if workspace.can_read(real_path(each))), None)
        return _read(found) if found else None

    def sources(self, workspace: Workspace) -> list[Path]:
        return list(filter(workspace.can_read, self.entries))

    def command_for(self, source: Path) -> tuple[Compiler | None, list[str]]:
        """Its compiler, if that is installed, and its flags."""
        if source not in self.entries:
            return None, []
        folder, entry = self.entries[source]
        try:
            words = entry.arguments or shlex.split(entry.command)
        except ValueError as error:
            raise Problem(
                f"The command for {entry.file}: {error}.", Location(self.file, 1)
            ) from None
        name, *flags = list(dropwhile(lambda word: Path(word).name in _LAUNCHERS, words)) or [""]
        found = shutil.which(folder / name if "/" in name else name)
        compiler = Compiler((str(found),), "clang" in real_path(found).name) if found else None
        return compiler, list(anchored(_theirs(flags), folder))


@until_changed(most=20)
def _read(file: Path) -> Database:
    if file.stat().st_size > MAX_BYTES:
        raise Problem(f"Larger than the limit of {MAX_BYTES >> 20} MB.", Location(file, 1))
    try:
        entries = msgspec.json.decode(file.read_text("utf-8-sig"), type=list[_Entry])
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Problem(
            f"This is not a list of compile commands: {error}.", Location(file, 1)
        ) from None
    paths, found = RealPaths(), {}
    for entry in reversed(entries):  # The first of a source's entries counts.
        folder = path_in(real_path(file).parent, entry.directory)
        if source_language(source := folder / entry.file) and is_c_family(source):
            found[paths.of(source)] = folder, entry
    return Database(file, found)


def _theirs(flags: Sequence[str]) -> Iterator[str]:
    remaining, previous = iter(flags), ""
    for flag in remaining:
        is_source = source_language(Path(flag)) and flag[:1] != "-" and previous != "-include"
        if flag in _WITH_A_VALUE:
            next(remaining, None)
        elif not (is_source or _OURS.fullmatch(flag)):
            yield flag
        previous = flag
