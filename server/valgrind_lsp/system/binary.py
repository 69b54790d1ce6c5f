"""What a program is, read from its file. Nothing here executes it."""

import os
import re
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.stack import Frame, Stack
from valgrind_lsp.system.line_table import units_of
from valgrind_lsp.workspace.memo import until_changed

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/libexec")

_SANITIZERS = {
    "__asan_init": "address",
    "__hwasan_init": "hwaddress",
    "__tsan_init": "thread",
    "__msan_init": "memory",
    "__lsan_init": "leak",
}
_STARTS_THREADS = re.compile(rb"pthread_create\0|thrd_create\0|_M_start_thread")
_STARTS_PROCESSES = re.compile(
    rb"(fork|posix_spawnp?|system|popen|daemon|forkpty|clone|exec[lv]p?e?)\0"
)
_BINDS = re.compile(rb"\0bind\0")
_NAMES_IPC = re.compile(rb"\0((shm|sem|mq)_open|(shm|sem|msg)get)\0")
_MAPS_MEMORY = re.compile(rb"mmap(64)?\0")
_SWITCHES_STACKS = re.compile(rb"(make|swap)context\0|jump_fcontext|\0(co_switch|aco_resume)\0")
_FUTEX_LOCKS = {
    "Qt": re.compile(rb"Q(Basic|Recursive)?Mutex|QReadWriteLock|QSemaphore|QThread|QFuture"),
    "GLib": re.compile(rb"\0g_(mutex_|cond_|bit_lock|once_|async_queue_|thread_|task_run)"),
}
_OTHER_ALLOCATOR = re.compile(rb"lib(tc|je|mi)malloc|\0(tc_new|je_malloc|mi_new)\0")
_LLVM_OPENMP = re.compile(rb"__kmpc_|\0libi?omp5?\.so")
_GOMP_VERSION = re.compile(rb"GOMP_(\d+(?:\.\d+)*)\0")
_READS_INPUT = re.compile(rb"(stdin|scanf|getchar\w*|gets|read|w?cin|cinE)\0|_gfortran_st_read")
_WRITES_FILES = re.compile(
    rb"open|creat(64)?\0|mk(dir|s|dtemp|fifo)|link|remove|rmdir|rename|truncate|tmpfile|bind\0"
    rb"|fstream|filebuf|filesystem|system\0|exec|spawn|syscall"
)
_RUNTIME_LIBRARY = re.compile(rb"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|atomic|gomp|gfortran)\.")
_LINE = re.compile(r"(/.*):(\d+)")


class OpenMpRuntime(Enum):
    GNU = auto()
    STATIC_GNU = auto()
    LLVM = auto()  # Or Intel's, which is the same.


@dataclass(frozen=True, slots=True)
class Binary:
    path: Path
    is_script: bool = False
    is_static: bool = False
    has_debug_info: bool = False
    sanitizer: str | None = None
    starts_threads: bool = False
    starts_processes: bool = False
    binds: bool = False  # A socket, as a server does.
    names_ipc: bool = False  # Shared memory, a semaphore or a queue, which any process can open.
    maps_memory: bool = False
    switches_stacks: bool = False  # As coroutines do.
    may_run_its_stack: bool = False  # GCC puts code there for a nested function's address.
    openmp_runtime: OpenMpRuntime | None = None
    gomp_version: tuple[int, ...] = ()  # The newest of libgomp's interfaces that it uses.
    may_read_input: bool = True
    may_write_files: bool = True
    is_rust: bool = False
    futex_locks: str | None = None  # The library whose locks it uses, if they are not pthread's.
    has_other_allocator: bool = False
    is_wrapper: bool = False  # A test's command, which the build system says is not the project's.

    @property
    def uses_openmp(self) -> bool:
        return self.openmp_runtime is not None

    @property
    def is_host(self) -> bool:
        """Whether it only starts or loads the user's code, as a shell or an interpreter does."""
        is_interpreted = self.is_script or is_python(self.path)
        return self.is_wrapper or is_interpreted or is_system_program(self.path)


def is_python(path: Path) -> bool:
    return bool(re.fullmatch(r"python[\d.]*", path.name))


def is_system_program(path: Path) -> bool:
    return any(map(path.is_relative_to, SYSTEM_FOLDERS))


def is_privileged(path: Path) -> bool:
    try:
        return bool(path.lstat().st_mode & (stat.S_ISUID | stat.S_ISGID))
    except OSError:
        return False


def inspect_binary(path: Path) -> Binary:
    if not path.is_file():
        raise Problem(f"There is no program at {path}. Build it first, or correct its path.")
    if not os.access(path, os.X_OK):
        raise Problem(f"{path} is not executable. If it is a program, run `chmod +x` on it.")
    return _inspected(path)


@until_changed(most=10_000)
def _inspected(path: Path) -> Binary:
    with path.open("rb") as stream:
        if stream.read(2) == b"#!":
            return Binary(path, is_script=True)
    with open_elf(path) as elf:
        imports = _section(elf, ".dynstr")
        symbols = imports + _section(elf, ".strtab")
        return Binary(
            path,
            is_static=not any(elf.iter_segments("PT_INTERP")),
            has_debug_info=any(map(elf.has_section, (".debug_line", ".gnu_debuglink"))),
            sanitizer=next(
                (name for init, name in _SANITIZERS.items() if f"{init}\0".encode() in symbols),
                None,
            ),
            starts_threads=bool(_STARTS_THREADS.search(imports)),
            starts_processes=bool(_STARTS_PROCESSES.search(imports)),
            maps_memory=bool(_MAPS_MEMORY.search(imports)),
            switches_stacks=bool(_SWITCHES_STACKS.search(symbols)),
            may_run_its_stack=_has_executable_stack(elf) or _may_load_fortran(imports),
            openmp_runtime=_openmp_runtime(imports, symbols),
            gomp_version=max(map(_version, _GOMP_VERSION.findall(imports)), default=()),
            is_rust=b"rustc version" in _section(elf, ".comment") or b"rust_panic" in symbols,
            futex_locks=next((n for n, used in _FUTEX_LOCKS.items() if used.search(imports)), None),
            has_other_allocator=bool(_OTHER_ALLOCATOR.search(symbols)),
            binds=bool(_BINDS.search(imports)),
            names_ipc=bool(_NAMES_IPC.search(imports)),
            may_read_input=bool(_READS_INPUT.search(imports)),
            may_write_files=bool(_WRITES_FILES.search(imports)) or _has_other_libraries(imports),
        )


def _has_executable_stack(elf: "ELFFile") -> bool:
    return any(each["p_flags"] & os.X_OK for each in elf.iter_segments("PT_GNU_STACK"))


def _may_load_fortran(imports: bytes) -> bool:
    """A library's need of an executable stack does not show in the program."""
    return b"libgfortran" in imports and _has_other_libraries(imports)


def _version(text: bytes) -> tuple[int, ...]:
    return tuple(map(int, text.split(b".")))


def _has_other_libraries(imports: bytes) -> bool:
    libraries = re.findall(rb"\0(lib[^\0/]+\.so)", imports)
    return not all(map(_RUNTIME_LIBRARY.match, libraries))


def _openmp_runtime(imports: bytes, symbols: bytes) -> OpenMpRuntime | None:
    if _LLVM_OPENMP.search(symbols):
        return OpenMpRuntime.LLVM
    if b"gomp_team_start\0" in symbols:
        return OpenMpRuntime.STATIC_GNU
    return OpenMpRuntime.GNU if b"GOMP_" in imports else None


def symbol_names(path: Path) -> bytes:
    """Each ends with a zero byte."""
    with open_elf(path) as elf:
        return _section(elf, ".strtab")


def debug_sources(path: Path) -> frozenset[Path]:
    """The sources and headers that a program's line tables name. Empty for anything else."""
    try:
        with open_elf(path) as elf:
            return frozenset(file for unit in units_of(elf) for file in unit.files)
    except Problem:
        return frozenset()


def own_libraries(program: Path, library_path: list[Path]) -> set[Path]:
    """The shared libraries that it links, directly or not, from its rpath or `library_path`."""
    binaries, folders = [program], list(library_path)
    for binary in binaries:
        with open_elf(binary) as elf:
            dynamic: list[Any] = list(elf.iter_sections("SHT_DYNAMIC"))
            tags = [tag for section in dynamic for tag in section.iter_tags()]
        rpath = ":".join(getattr(tag, kind, "") for tag in tags for kind in ("rpath", "runpath"))
        rpath = rpath.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", str(binary.parent))
        folders += [Path(folder) for folder in rpath.split(":") if folder]
        needed = [tag.needed for tag in tags if hasattr(tag, "needed")]
        found = {(folder / name).resolve() for name in needed for folder in folders}
        binaries += [p for p in found - set(binaries) if p.is_file() and not is_system_program(p)]
    return set(binaries[1:])


def is_unoptimised(path: Path) -> bool:
    """GCC records its flags; any optimiser leaves lists of where variables move."""
    try:
        with open_elf(path) as elf:
            flags = re.search(rb"GNU [^\0]* -O([1-9sgz]|fast)?[ \0]", _section(elf, ".debug_str"))
            has_lists = any(map(elf.has_section, (".debug_loc", ".debug_loclists")))
            return elf.has_section(".debug_line") and not flags and not has_lists
    except Problem:
        return False


def linkage(path: Path) -> tuple[bool, list[str]] | None:
    """Whether it can be executed, and the libraries that it needs. None if it is not linked ELF."""
    try:
        with open_elf(path) as elf:
            if elf.header["e_type"] not in ("ET_EXEC", "ET_DYN"):
                return None
            dynamic: list[Any] = list(elf.iter_sections("SHT_DYNAMIC"))
            needed = [tag.needed for each in dynamic for tag in each.iter_tags("DT_NEEDED")]
            return any(elf.iter_segments("PT_INTERP")) or not dynamic, needed
    except Problem:
        return None


def _section(elf: "ELFFile", name: str) -> bytes:
    section = elf.get_section_by_name(name)
    return bytes(section.data()) if section else b""


@contextmanager
def open_elf(path: Path) -> Iterator["ELFFile"]:
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as stream:
            yield ELFFile(stream)
    except Cancelled:
        raise
    except Exception as error:  # A damaged file makes pyelftools raise almost anything.
        raise Problem(
            f"{path} is neither a Linux program nor a script that starts with `#!`: {error}."
        ) from None


class ReadableBinaries:
    """What the programs that ran can add to a profile, where they are at hand."""

    def __init__(self, may_read: Callable[[Path], bool]) -> None:
        self._may_read = may_read
        self.is_unoptimised = cache(self._is_unoptimised)

    def _is_unoptimised(self, binary: str | None) -> bool:
        return binary is not None and self._may_read(Path(binary)) and is_unoptimised(Path(binary))

    def inlined_at(self, binary: str | None, addresses: Sequence[int]) -> dict[int, Stack]:
        """For each address, its function and line, and then those into which it was inlined."""
        addr2line = shutil.which("addr2line")
        if not (addr2line and addresses and binary and self._may_read(Path(binary))):
            return {}
        # Its first answer for an inlined function with no linkage name has the host's name.
        questions = "".join(f"{address:#x}\n" * 2 for address in addresses)
        answer = subprocess.run(
            [addr2line, "--addresses", "--inlines", "--functions", "--demangle", f"--exe={binary}"],
            input=questions.encode(),
            capture_output=True,
            check=False,
        )
        blocks = f"\n{os.fsdecode(answer.stdout)}".split("\n0x")[1:]
        texts = dict(block.partition("\n")[::2] for block in blocks)
        stack = cache(_inlined_stack)
        return {int(address, 16): stack(text) for address, text in texts.items()}


def _inlined_stack(text: str) -> Stack:
    lines = text.split("\n")
    return tuple(
        Frame(name, None, Path(at[1]), int(at[2])) if (at := _LINE.match(place)) else Frame(name)
        for name, place in zip(lines[::2], lines[1::2], strict=False)
    )
