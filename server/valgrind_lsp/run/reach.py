"""What a program can get at, told by the libraries and the functions that it imports."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from valgrind_lsp.run.binary import inspect_binary, is_system_program
from valgrind_lsp.workspace.workspace import real_path

# These open no file of the user's unless the program calls a function that says so.
_RUNTIME = re.compile(
    r"lib(c|m|dl|rt|pthread|(std)?c\+\+(abi)?|gcc_s|atomic|g?omp|gfortran|quadmath)\.|ld-linux"
)
_GOES_ANYWHERE = re.compile(
    r"system|popen|f?exec[lv]\w*|posix_spawnp?|wordexp|dlm?open|connect|bind|shm_open|shmget"
    r"|mq_open|_gfortran_(system|execute_command_line)\w*"
)
_LISTS = re.compile(r"opendir|scandir|^glob(64)?$|ftw|fts_open|directory_iterator")
_OPENS = re.compile(
    r"open|stat(x|at|v?fs)?(64)?$|access|readlink|realpath|syscall|chdir|fstream|filebuf|filesystem"
    r"|basic_file|_gfortran_st_(read|inquire)"
)
_FINDS_HOME = re.compile(r"getenv|getpw|get_environment_variable")


@dataclass(frozen=True, slots=True)
class Reach:
    binaries: tuple[Path, ...]  # The program, and its libraries other than the language's own.
    opens_files: bool
    lists_folders: bool


def reach_of(program: Path, library_folders: Sequence[Path]) -> Reach | None:
    """None if there is no telling: it runs other code, talks to it, or builds paths at will."""
    if inspect_binary(program).is_host:
        return None
    binaries, names = [real_path(program)], set[str]()
    for binary in binaries:
        imported, needed, own_folders = _dynamic_section(binary)
        if not imported:
            return None
        names |= imported
        for name in (name for name in needed if not _RUNTIME.match(name)):
            places = (folder / name for folder in (*library_folders, *own_folders))
            found = dict.fromkeys(real_path(place) for place in places if place.is_file())
            if not found or any(map(is_system_program, found)):
                return None
            binaries += [library for library in found if library not in binaries]
    lists = any(map(_LISTS.search, names))
    opens = lists or any(map(_OPENS.search, names))
    if any(map(_GOES_ANYWHERE.fullmatch, names)) or (opens and any(map(_FINDS_HOME.search, names))):
        return None
    return Reach(tuple(binaries), opens, lists)


def _dynamic_section(binary: Path) -> tuple[set[str], list[str], list[Path]]:
    """Its names, the libraries that it needs, and where it looks for them."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with binary.open("rb") as stream:
            elf = ELFFile(stream)
            dynamic: list[Any] = list(elf.iter_sections("SHT_DYNAMIC"))
            tags = [tag for section in dynamic for tag in section.iter_tags()]
            strings = elf.get_section_by_name(".dynstr")
            names = strings.data().decode(errors="replace").split("\0") if strings else []
    except ELFError:
        return set(), [], []
    searched = ":".join(getattr(tag, kind, "") for tag in tags for kind in ("rpath", "runpath"))
    folders = re.sub(r"\$\{?ORIGIN\}?", lambda _: str(binary.parent), searched).split(":")
    needed = [tag.needed for tag in tags if hasattr(tag, "needed")]
    return set(filter(None, names)), needed, [Path(folder) for folder in folders if folder]
