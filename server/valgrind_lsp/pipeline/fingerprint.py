"""A digest of all that a run depends on, so that a save which changes none of it runs nothing.

Invariant: where we cannot tell what a program reads, there is no fingerprint, and it runs.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.run.installation import find_valgrind
from valgrind_lsp.run.reach import Reach, reach_of
from valgrind_lsp.source.includes import without_comments
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.workspace.config import words
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.workspace import real_path

MAX_DATA_FILES = 10_000
MAX_SEARCHED_CHARACTERS = 4 * 1024**2  # Of source, for the names of files.

# A string, and the mode after it if that opens the file only to write.
_NAME = re.compile(r'"((?:\\.|[^"\\\n])*)"(\s*,\s*(?:"[wa]b?"|O_WRONLY))?')
_FORTRAN_NAME = re.compile(r"'([^'\n]{2,})'")
_BY_PRODUCT = re.compile(r"\.(o|d|a|s?mod|rlib|rmeta|sw[a-p]|ninja_log|ninja_deps)$|~$")
_NEVER_DATA = (".git", ".cache", "CMakeFiles", "meson-logs")


class _Unknown(Exception):
    pass


def fingerprint(target: Target, built: Built, options: RunOptions) -> str | None:
    workspace, settings = target.workspace, target.settings
    if settings.launcher:  # The program and its data may be on another machine.
        return None
    runs = [(test.built, test.cwd) for test in built.tests] or [(built, target.folder)]
    try:
        files = workspace.suppression_files()
        files += [workspace.root / settings.stdin] if settings.stdin else []
        return digest(
            workspace.config,
            settings,
            options,
            _signature(Path(find_valgrind(options.valgrind_path))),
            [(test.name, test.expectation) for test in built.tests],
            # Where nothing builds the program, an edit leaves it the same but out of date.
            None if built.is_fresh else sorted(built.texts.items()),
            *map(_content, files),
            *_of_runs(target, runs, options),
        )
    except (OSError, Problem, _Unknown):
        return None


def _of_runs(
    target: Target, runs: list[tuple[Built, Path]], options: RunOptions
) -> Iterator[object]:
    settings = target.settings
    given = [*words(settings.args), *(options.args or ())]
    reaches: dict[tuple[Path, tuple[Path, ...]], Reach] = {}  # Many tests share one program.
    texts: dict[Path, str] = {}
    for built, cwd in runs:
        yield built.program, built.args, built.env, cwd
        given += built.args
        texts |= built.texts
        if (start := (built.program, _library_folders(target, built, cwd))) not in reaches:
            if (reach := reach_of(*start)) is None:
                raise _Unknown
            reaches[start] = reach
    binaries = {binary for reach in reaches.values() for binary in reach.binaries}
    yield from map(_content, sorted(binaries))

    folders = {real_path(cwd) for _, cwd in runs}
    places = _places(_parts(words(settings.valgrind_args)), folders)  # Such as suppressions.
    if not any(reach.opens_files for reach in reaches.values()):
        yield from _signatures(places, set(), with_source=False)
        return
    read, written = _names_in(texts.values())
    read |= _parts(given)
    places |= _places(read, folders) | folders
    places |= set() if target.is_loose else {target.workspace.root}
    outputs = {real_path(folder / name) for name in written for folder in folders} - places
    lists = any(reach.lists_folders for reach in reaches.values())
    with_source = lists or any(is_code(Path(f"x{name}")) for name in read)
    yield from _signatures(places, binaries | outputs, with_source=with_source)


def _library_folders(target: Target, built: Built, cwd: Path) -> tuple[Path, ...]:
    if "LD_PRELOAD" in {**built.env, **target.settings.env}:
        raise _Unknown
    lists = (env.get("LD_LIBRARY_PATH") for env in (built.env, target.settings.env, os.environ))
    named = (cwd / name for each in lists if each for name in each.split(os.pathsep))
    return (*named, *(library.parent for library in built.libraries))


def _names_in(texts: Iterable[str]) -> tuple[set[str], set[str]]:
    """The strings that may name a file to read, and those that name one to write."""
    read, written = set[str](), set[str]()
    room = MAX_SEARCHED_CHARACTERS
    for text in texts:
        if (room := room - len(text)) < 0:
            raise _Unknown
        code = re.sub(r"(?m)^[ \t]*#[ \t]*include.*", "", without_comments(text))
        for name, write_mode in _NAME.findall(code):
            (written if write_mode else read).add(name)
        read.update(_FORTRAN_NAME.findall(code), [".c"] * ("__FILE__" in code))
    return read, {name for name in written if "\0" not in name}


def _parts(values: Iterable[str]) -> set[str]:
    """As in `--input=data.txt` and `first:second`."""
    return {part for value in values for part in (value, *re.split("[=:,]", value))}


def _places(names: Iterable[str], folders: set[Path]) -> set[Path]:
    """Of a pattern such as `../frames/%d.raw`, the folder."""
    plain = (re.sub(r"[^/]*[%*{].*", "", name) for name in names if "\0" not in name)
    paths = {folder / name for name in plain if name.strip("/") for folder in folders}
    found = map(real_path, filter(os.path.exists, paths))
    return {path for path in found if path.parts[1:2] not in (("dev",), ("proc",), ("sys",))}


def _signatures(places: set[Path], but: set[Path], *, with_source: bool) -> Iterator[object]:
    """Of the files in `places`, and of the data in its folders."""
    pending = sorted(places)
    seen = places | but
    for path in pending:
        if not path.is_dir():
            yield None if path in but else _signature(path)
            continue
        yield path
        for child in sorted(each for each in path.iterdir() if each.name not in _NEVER_DATA):
            is_of_the_build = is_code(child) or _BY_PRODUCT.search(child.name)
            if is_of_the_build and not with_source and child.is_file():
                continue
            if child.is_symlink():
                link, child = child, real_path(child)
                yield link, child
            if child not in seen and child.exists():
                seen.add(child)
                pending.append(child)
        if len(pending) > MAX_DATA_FILES:
            raise _Unknown


def _signature(path: Path) -> object:
    status = path.stat()
    return path, status.st_ctime_ns, status.st_size, status.st_ino


def _content(path: Path) -> str:
    if not path.is_file():  # A pipe gives something else each time.
        raise _Unknown
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha1").hexdigest()
