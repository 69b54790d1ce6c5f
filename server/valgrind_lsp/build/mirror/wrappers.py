"""Compiler wrappers for a build in a mirror, and the record that they keep of each object.

The wrappers come first on PATH. They add `-g`, undo stripping, make the debug information name the
user's files, and ask the compiler which files it read. So an object is rebuilt when a header
changes, whether or not the project's own rules mention that header.
"""

import asyncio
import marshal
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec

from valgrind_lsp.build.compiler import prerequisites_in, sanitizer_flags
from valgrind_lsp.build.mirror import Mirror, wrapper_script
from valgrind_lsp.build.mirror.built_binaries import LIBTOOL_FOLDER
from valgrind_lsp.build.mirror.wrapper_script import WRAPPERS
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.system.cache import remove
from valgrind_lsp.system.records import install_script, read_record, write_record
from valgrind_lsp.system.sandbox.confinement import Confinement
from valgrind_lsp.workspace.files import modified, path_in

COMPILER = re.compile(
    r"([\w.]+-)*(g?cc|[cg]\+\+|c[89]9|clang(\+\+)?|gfortran|f77|f95|flang|ic[cx]|icp[cx]|ifx|ifort"
    r"|mpi(cc|CC|cxx|c\+\+|f77|f90|fort))(-?[\d.]+)?"
)

_USUAL = ("cc", "c++", "gcc", "g++", "clang", "clang++", "gfortran", "f77", "f95", "strip")
_WRAPPER = '#!/bin/sh\nexec "$VALGRIND_LSP_PYTHON" -I -S "$VALGRIND_LSP_WRAPPER" "$0" "$@"\n'

_Version = tuple[int, int] | None  # A file's time of modification and size.


class _Compiled(msgspec.Struct, array_like=True):
    inputs: dict[bytes, _Version]
    is_optimised: bool


@dataclass(frozen=True)
class Wrappers:
    mirror: Mirror
    optimises: bool  # Whether to add `-O2` where the build does not optimise.
    sanitizers: str | None = None

    def environment(self, base: Mapping[str, str], compilers: Iterable[str] = ()) -> dict[str, str]:
        """`base`, and what makes a build use the wrappers, also for these other `compilers`."""
        home = self.mirror.home
        (home / "compiled").mkdir(exist_ok=True)
        path = base.get("PATH", os.environ.get("PATH", os.defpath))
        for name in {*_USUAL, *compilers}:
            if shutil.which(name, path=path):  # A build may look for the compilers that exist.
                install_script(self.wrapper_for(name), _WRAPPER)
        return {
            **base,
            "PATH": f"{home / WRAPPERS}{os.pathsep}{path}",
            "VALGRIND_LSP_PYTHON": sys.executable,
            "VALGRIND_LSP_WRAPPER": wrapper_script.__file__,
            "VALGRIND_LSP_TWIN": str(home),
            "VALGRIND_LSP_OPTIMISE": "yes" if self.optimises else "",
            "VALGRIND_LSP_FLAGS": " ".join(sanitizer_flags(self.sanitizers)),
        }

    def dry_run_environment(self, base: Mapping[str, str], records: Path) -> dict[str, str]:
        """Every `make` then only prints its commands, into a file of its own in `records`."""
        env = self.environment(base)
        install_script(wrapper := self.mirror.home / "dry-run/make", _WRAPPER)
        path = f"{wrapper.parent}{os.pathsep}{env['PATH']}"
        return env | {"PATH": path, "VALGRIND_LSP_DRY_RUN": str(records)}

    async def run(
        self,
        context: BuildContext,
        words: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        rewritten: Set[str] = frozenset(),
    ) -> str:
        """On save or not, a build in the mirror can write nothing of the user's.

        `rewritten` names the files that every build may write again, as a header with a version.
        """
        settings = msgspec.structs.replace(context.settings, env=dict(env))
        confinement = context.runner.confinement or Confinement((self.mirror.original,))
        flags = "`-g` and `-O2`" if self.optimises else "`-g`"
        how = f"in a copy of the workspace without your built files, with {flags} added"
        context = replace(context, settings=settings, confinement=confinement, differences=(how,))
        kept = await asyncio.to_thread(self._inputs_named, rewritten) if rewritten else []
        try:
            with self.mirror.being_built(), _keeping_dates(kept):
                return await context.run(words, cwd, self.mirror.original.name, [self.mirror.home])
        except BuildFailed as failure:
            self.mirror.want(path.parent for path in failure.refused)
            raise failure.without(str(self.mirror.top)) from None
        finally:
            await asyncio.to_thread(self._take_in_records)

    def wrapper_for(self, compiler: str) -> Path:
        if compiler.startswith("/"):
            return self.mirror.home / WRAPPERS / "absolute" / os.path.normpath(compiler).lstrip("/")
        return self.mirror.home / WRAPPERS / Path(compiler).name

    def delete_stale(self, new_files: Set[Path] = frozenset()) -> list[Path]:
        """Delete what was compiled from a file that has changed, or that a new file may hide."""
        compiled, version_of = self._compiled(), cache(_version)
        new_names = {os.fsencode(path.name) for path in new_files}

        def is_stale(record: _Compiled) -> bool:
            return any(
                version_of(name) != version or name.rpartition(b"/")[2] in new_names
                for name, version in record.inputs.items()
            )

        stale = [Path(os.fsdecode(name)) for name, record in compiled.items() if is_stale(record)]
        for output in stale:
            del compiled[bytes(output)]
            if not self.mirror.owns(output):
                continue
            remove(output)
            # Libtool's rules know only the `.lo` file that stands for the object.
            folder = output.parents[1] if output.parent.name == LIBTOOL_FOLDER else output.parent
            remove(folder / f"{output.stem}.lo")
        if stale:
            write_record(self._index, compiled)
        return stale

    def inputs(self) -> set[Path]:
        """Every file that the compilers read for the present objects."""
        names = {name for record in self._compiled().values() for name in record.inputs}
        return {Path(os.path.normpath(os.fsdecode(name))) for name in names}

    def optimisation(self) -> dict[Path, bool]:
        """For each file that a wrapper has compiled, whether it is optimised."""
        return {Path(os.fsdecode(n)): each.is_optimised for n, each in self._compiled().items()}

    def _inputs_named(self, names: Set[str]) -> list[Path]:
        named = (file for file in self.inputs() if file.name in names)
        return [file for file in named if self.mirror.owns(file) and not file.is_symlink()]

    def _take_in_records(self) -> None:
        if not (files := sorted((self.mirror.home / "compiled").glob("*.new"))):
            return
        compiled, version_of = self._compiled(), cache(_version)
        for file in files:
            cwd, outputs, rules, words = marshal.loads(file.read_bytes())
            inputs: dict[bytes, _Version] = {}
            for name in prerequisites_in(rules):
                path = bytes(Path(cwd, name))
                version = version_of(path)
                # The build may have changed it since, as with a generated header.
                if version and file.stat().st_mtime_ns < version[0] <= time.time_ns():
                    version = None
                inputs[path] = version
            record = _Compiled(inputs, wrapper_script.optimises(words))
            for output in (path_in(Path(cwd), name) for name in outputs):
                if output.is_relative_to(self.mirror.top) and output.is_file():
                    compiled[bytes(output)] = record
        write_record(self._index, compiled)
        for file in files:
            file.unlink()

    @property
    def _index(self) -> Path:
        return self.mirror.home / "compiled.record"

    def _compiled(self) -> dict[bytes, _Compiled]:
        return read_record(self._index, dict[bytes, _Compiled]) or {}


@contextmanager
def _keeping_dates(files: Iterable[Path]) -> Iterator[None]:
    """Of those that are written again as they were, so that nothing is compiled again for them."""
    before = {file: (file.stat(), file.read_bytes()) for file in files if file.is_file()}
    yield
    for file, (status, content) in before.items():
        if file.is_file() and modified(file) != status.st_mtime_ns and file.read_bytes() == content:
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _version(name: bytes) -> _Version:
    try:
        status = os.stat(name)  # noqa: PTH116
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
