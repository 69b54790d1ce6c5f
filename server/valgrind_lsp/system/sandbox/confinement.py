"""Which files a command may write, and how this kernel can enforce that."""

import errno
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from valgrind_lsp.system.cache import RUNS, cache_subfolder
from valgrind_lsp.system.sandbox import guard, kernel
from valgrind_lsp.system.sandbox.journal import remove_created
from valgrind_lsp.system.sandbox.namespace import Namespace, namespace
from valgrind_lsp.system.supervision import TRY_THE_GUARD, helper
from valgrind_lsp.workspace.files import real_path

_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")  # `tmpfile` and many programs ignore TMPDIR.
_TOOLS_CACHES = "tools"


@dataclass(frozen=True, slots=True)
class Rules:
    """One command's, as the supervisor takes them."""

    namespaces: tuple[int, ...] = ()
    landlock: list[bytes] | None = None  # The paths that it allows.
    # The arguments of a `Witness` or a `Keeper`.
    guard: tuple[bytes | list[bytes], ...] | None = None
    # The folder for a guard's notes, and the arguments of its `watch`.
    watching: tuple[bytes, bool, bool, dict[bytes, bytes]] | None = None


@dataclass(frozen=True, slots=True)
class Refusals:
    """How the sandbox got in a command's way. With no guard, that is not known."""

    refused: tuple[Path, ...] = ()
    hindered: tuple[Path, ...] = ()  # These went otherwise than in a terminal.
    tried: tuple[Path, ...] = ()  # Refused for reading and writing, where reading may have done.

    @classmethod
    def noted_in(cls, folder: Path) -> "Refusals":
        kinds = guard.REFUSED, guard.HINDERED, guard.TRIED
        return cls(*(tuple(map(Path, _noted(folder, kind))) for kind in kinds))


@dataclass(frozen=True, slots=True)
class Watch:
    """Has a command's `Use` noted. No setuid program that it starts then gains its privileges."""

    notes_opens: bool = False
    notes_ports: bool = False
    substitutes: Mapping[Path, Path] = field(default_factory=dict)  # To read in place of others.

    def added_to(self, rules: Rules, folder: Path) -> Rules:
        substitutes = {bytes(asked): bytes(given) for asked, given in self.substitutes.items()}
        return replace(
            rules, watching=(bytes(folder), self.notes_opens, self.notes_ports, substitutes)
        )


@dataclass(frozen=True, slots=True)
class Use:
    """What a command and its descendants asked of the kernel."""

    started: tuple[tuple[int, Path], ...]  # Each program, after the process that became it.
    opened: frozenset[Path] | None  # Whether or not they exist. None if they are too many.

    @classmethod
    def noted_in(cls, folder: Path) -> "Use | None":
        """None if there was too much to note."""
        started, opened = _noted(folder, guard.STARTED), _noted(folder, guard.OPENED)
        if len(started) == guard.MAX_NOTED:
            return None
        pairs = (each.split(" ", 1) for each in started)
        programs = tuple((int(pid), Path(name)) for pid, name in pairs)
        return cls(
            programs, frozenset(map(Path, opened)) if len(opened) < guard.MAX_NOTED else None
        )

    @property
    def programs(self) -> list[Path]:
        return list(dict.fromkeys(path for _, path in self.started))


def ports_taken(folder: Path) -> tuple[str, ...]:
    """Those that a watched command has asked for, and on which another program listens."""
    return tuple(_noted(folder, guard.TAKEN))


def _noted(folder: Path, kind: bytes) -> list[str]:
    file = folder / os.fsdecode(kind)
    return os.fsdecode(file.read_bytes()).split("\0")[:-1] if file.exists() else []


@dataclass(frozen=True, slots=True)
class Leeway:
    """What a program may do with no overlay, beyond what a build may. See `guard.Keeper`."""

    shared: Path  # For the guards of all the commands of one sandbox.
    scratch: Path
    open_folders: tuple[Path, ...]


@dataclass(frozen=True, slots=True)
class Confinement:
    """Nothing is writable but `writable`, the folders of our runs, devices and temporary files."""

    workspaces: tuple[Path, ...] = ()  # These stay read-only even if they lie in `/tmp`.
    writable: tuple[Path, ...] = ()
    namespace: Namespace | None = None  # Where it runs.
    leeway: Leeway | None = None
    pipes: tuple[Path, ...] = ()  # Named ones, which it may open.
    has_own_network: bool = False  # Only a namespace can give it one.

    @classmethod
    def of_only(cls, workspace: Path) -> "Confinement":
        """It leaves open all that lies beside the workspace and beside the folders above it."""
        above = (each for each in workspace.parents if os.access(each, os.R_OK))
        beside = (path for folder in above for path in folder.iterdir() if not path.is_symlink())
        return cls((workspace,), tuple(p for p in beside if not workspace.is_relative_to(p)))

    def allowing(self, paths: Iterable[Path]) -> "Confinement":
        return replace(self, writable=(*self.writable, *paths))

    def with_pipes_in(self, folders: Iterable[Path]) -> "Confinement":
        pipes: list[Path] = []
        for folder in {*folders, *_temporary_folders()}:
            with suppress(OSError), os.scandir(folder) as entries:
                odd = (Path(e.path) for e in entries if not (e.is_file() or e.is_dir()))
                pipes += (real_path(path) for path in odd if path.is_fifo())
        return replace(self, pipes=tuple(pipes))

    def covering(self, folders: Iterable[Path]) -> AbstractAsyncContextManager[Namespace | None]:
        """A namespace in which changes to these, and to the temporary folders, go elsewhere."""
        granted = [*map(real_path, self.writable)]
        wanted = {each for each in folders if not any(map(each.is_relative_to, granted))}
        outermost = sorted(each for each in wanted if wanted.isdisjoint(each.parents))
        temporary = [each for each in _temporary_folders() if each not in granted]
        shared = [each for each in self._always_writable() if not each.is_char_device()]
        return namespace(
            outermost,
            temporary,
            [*shared, *granted],
            self.pipes,
            has_own_network=self.has_own_network,
        )

    @asynccontextmanager
    async def rules(self, private_folder: Path) -> AsyncIterator[Rules]:
        """`private_folder` belongs to this one command, and takes the guard's notes."""
        writable = _names([*self._always_writable(), *map(real_path, self.writable)])
        notes, version = bytes(private_folder), _landlock()
        async with AsyncExitStack() as stack:
            space = self.namespace
            if space is None and not has_guard():
                space = await stack.enter_async_context(self.covering(()))
            if space:
                # Landlock stops a write through an inherited descriptor's name in /proc.
                landlock = [*writable, *_names(space.changes)] if version >= 2 else None
                yield Rules(space.descriptors, landlock, (notes, writable) if has_guard() else None)
            elif has_guard():
                if self.leeway is None:
                    stack.callback(remove_created, notes)
                yield self._for_a_keeper(notes, writable)
            else:
                yield Rules((), [*writable, *_names(self.pipes)] if version else None)

    def _for_a_keeper(self, notes: bytes, writable: list[bytes]) -> Rules:
        leeway, temporary = self.leeway, _names(_temporary_folders())
        closed = _names([*self.workspaces, real_path(Path.home())])
        opened = _names(leeway.open_folders) if leeway else []
        covered = [*_names(self.workspaces), *temporary, *opened] if leeway else []
        shared, scratch = (bytes(leeway.shared), [bytes(leeway.scratch)]) if leeway else (notes, [])
        # Landlock knows only what exists, so the guard alone watches the folder of a new file.
        around = _names(path.parent for path in self.writable if not path.exists())
        landlock = [*writable, *temporary, *opened, *around, *_names(self.pipes)]
        keeper = notes, writable, shared, opened, temporary, closed, covered, scratch
        return Rules((), landlock if _landlock() else None, keeper)

    def _always_writable(self) -> list[Path]:
        """Devices go one by one, as `/dev/shm` is an ordinary folder and could hold a workspace."""
        protected = [*self.workspaces, real_path(Path.home())]
        with os.scandir("/dev") as entries:
            devices = [Path(entry.path) for entry in entries if not entry.is_symlink()]
        free = (each for each in devices if not any(p.is_relative_to(each) for p in protected))
        ours = map(cache_subfolder, (RUNS, _TOOLS_CACHES))
        return [*ours, *free, Path("/proc")]  # A thread sets its name through /proc.


def is_set_by_confinement(name: str) -> bool:
    """Such a variable is ours, though it shows in the environment that a build passes on."""
    return name == "TMPDIR" or name in confined_environment(Path())


def confined_environment(private_folder: Path) -> dict[str, str]:
    """For the tools whose own caches are in the home folder, and fail if they cannot write them."""
    return {
        "CCACHE_DISABLE": "1",
        "DEBUGINFOD_CACHE_PATH": str(cache_subfolder(_TOOLS_CACHES, "debuginfod")),
        "SCCACHE_DIR": str(cache_subfolder(_TOOLS_CACHES, "sccache")),
        # Its server starts in the sandbox, so the user's own builds must not find it.
        "SCCACHE_SERVER_UDS": rf"\x00valgrind-lsp-{private_folder.name}",
    }


@cache
def has_guard() -> bool:
    """It needs Linux 5.5, the right to read a child's memory, and no other such filter."""
    with helper(TRY_THE_GUARD) as line:
        return line.recv(1) == b"!"


def is_enforced() -> bool:
    """Whether a link to one of the user's files is safe from writes."""
    return has_guard() or bool(_landlock())


async def has_namespaces() -> bool:
    async with Confinement().covering(()) as space:
        return space is not None


async def protection_in_words() -> str:
    if has_guard() or await has_namespaces():
        return "The kernel stops a save from changing your files."
    if version := _landlock():
        truncating = "" if version >= 3 else ", nor from emptying one with `truncate`"
        return (
            "The kernel stops a save from writing or deleting your files, but not from changing "
            f"their modes and times{truncating}."
        )
    return (
        "This kernel cannot stop a save from changing or deleting your files, as it allows no "
        "namespaces, seccomp or Landlock. The program runs in a copy of its folder, which "
        "protects relative paths only."
    )


def mentions_refused_write(output: str) -> bool:
    """Landlock refuses with EACCES, and a read-only mount with EROFS."""
    return any(os.strerror(code) in output for code in (errno.EACCES, errno.EROFS))


_landlock = cache(kernel.landlock_version)


def _temporary_folders() -> list[Path]:
    return sorted({real_path(name) for name in _TEMPORARY_FOLDERS if Path(name).is_dir()})


def _names(paths: Iterable[Path]) -> list[bytes]:
    return [bytes(path) for path in dict.fromkeys(paths)]
