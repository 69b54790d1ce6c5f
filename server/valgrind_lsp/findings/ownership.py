"""Tell the user's frames from those of libraries and of Valgrind."""

import ctypes
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path

from msgspec import structs

from valgrind_lsp.model.report import Detail, Error, Report
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.source.text import line_at
from valgrind_lsp.workspace.files import RealPaths, path_in, real_path, walk
from valgrind_lsp.workspace.workspace import Workspace

_SYSTEM_SOURCE = re.compile(
    r"/usr/(?!local/src/|src/app)|/rustc?/|.*/\.cargo/(registry|git)/|.*/lib/rustlib/|/build/(glibc|gcc)|.*/include/c\+\+/"
    r"|(src/lib|library/)(std|core|alloc)/"
)
_INLINED_SOURCE = re.compile(r"^/(.*/)?include/|^/rustc/|/\.cargo/(registry|git)/")
_SYSTEM_OBJECT = re.compile(r"/(usr/)?(lib(32|64|exec)?|s?bin)/")
_GLIBC_INTERNAL = re.compile(
    r"^(_IO_|_dl_|__(?!\w+_MOD_)|\(below main\)|start_thread|allocate_(dtv|stack))|@@?GLIBC"
)
_ONE_LINER = re.compile(r"\w[\w\s*&]*?\b(\w+) ?\([^;{}]*\) ?\{.*\}")
_FIRST_LINES = 100
_LIBC = ctypes.CDLL(None)


class Suffixes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.ambiguous: set[str] = set()
        self.namesakes: set[str] = set()  # These files share only their name with the report's.

    def has_name(self, name: str) -> bool:
        return name in self._folders_by_name

    def find(self, reported: Path) -> Path | None:
        """The one file that shares the longest ending with `reported`."""
        by_length: dict[int, set[Path]] = defaultdict(set)
        for folder in self._folders_by_name.get(reported.name, ()):
            path = folder / reported.name
            pairs = zip(
                reversed(path.relative_to(self._workspace.root).parts),
                reversed(reported.parts),
                strict=False,
            )
            agreeing = [ours == theirs for ours, theirs in pairs]
            if self._workspace.can_read(real := real_path(path)):
                by_length[[*agreeing, False].index(False)].add(real)
        best = by_length[max(by_length, default=0)]
        best = {path for path in best if self._workspace.label(path) not in self.namesakes}
        if len(best) > 1:
            self.ambiguous.add(reported.name)
        return best.pop() if len(best) == 1 else None

    @cached_property
    def _folders_by_name(self) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for folder, _, names in walk(self._workspace.root):
            for name in names:
                by_name[name].append(folder)
        return by_name


class Ownership:
    def __init__(self, workspace: Workspace, *, from_elsewhere: bool = False) -> None:
        self.workspace = workspace
        self.suffixes = Suffixes(workspace)
        self._from_elsewhere = from_elsewhere
        self._one_liners: dict[tuple[str, int], set[Path]] = defaultdict(set)
        self._built_together: set[Path] = set()
        self.resolve_path = cache(self._resolved_path)
        self.owns_path = cache(workspace.owns)
        # A large report repeats a few frames endlessly.
        self.owns = cache(self._owns)
        self._resolve_frame = cache(self._resolved_frame)
        self._location_of = cache(self._location)
        real = RealPaths().of if from_elsewhere else real_path  # A run may still make files.
        self._as_written = cache(partial(workspace.resolve, real=real))

    def learn_one_liners(self, texts: Mapping[Path, str]) -> None:
        """Valgrind joins neighbouring code with the same line number, even across files.

        So a function of one line that starts its file may be put in the file that comes before.
        """
        self._built_together = set(filter(self.owns_path, texts))
        for path, text in texts.items():
            for definition in _one_liners(text):
                self._one_liners[definition].add(path)

    def rule_out_namesakes(self, stacks: Sequence[Stack]) -> None:
        """Call it before anything is resolved for good. A frame need not have a line."""
        frames = set(chain.from_iterable(stacks))
        guessed = {frame: here for frame in frames if (here := self._guessed_file(frame))}
        callers = set(chain.from_iterable(stack[1:] for stack in stacks)) if guessed else ()
        texts = {path: self.workspace.read_source(path) or "" for path in set(guessed.values())}
        for frame, here in guessed.items():
            if _may_be_in(frame, here, texts[here], is_call=frame in callers):
                continue
            # A profile puts inlined code under its caller's name, which may be from another file.
            if frame.line or not any((frame.function or "") in text for text in texts.values()):
                self.suffixes.namesakes.add(self.workspace.label(here))
        if self.suffixes.namesakes:
            for each in (self.resolve_path, self.owns, self._resolve_frame, self._location_of):
                each.cache_clear()

    def _guessed_file(self, frame: Frame) -> Path | None:
        """The user's file that it was matched with by name, as its own path is not here."""
        if frame.path is None or not self.owns_path(here := self.resolve_path(frame.path)):
            return None
        is_guess = len(frame.path.parts) == 1 or here != self._as_written(frame.path)
        return here if is_guess and not is_library_frame(frame) else None

    def resolved(self, report: Report) -> Report:
        """The report with real paths, so that one file has one name."""
        if signal := report.signal:
            signal = replace(signal, stack=self.resolved_stack(signal.stack))
        return replace(report, errors=tuple(map(self._error, report.errors)), signal=signal)

    def _owns(self, frame: Frame) -> bool:
        return bool(frame.path and frame.line and self.owns_path(frame.path))

    def owns_reported(self, path: Path | None) -> bool:
        return path is not None and self.owns_path(self.resolve_path(path))

    def may_start_own_function(self, path: Path | None) -> bool:
        """A function of the user's may start with code that was inlined from a library."""
        return self.owns_reported(path) or bool(_INLINED_SOURCE.search(str(path)))

    def appears_in(self, reports: Iterable[Report]) -> bool:
        return any(self.owns(f) for r in reports for error in r.errors for f in error.stack)

    def blamed_index(self, stack: Stack, skip: int = 0) -> int | None:
        """The innermost frame of the user's code; failing that, the nearest thing to it."""
        for test in (self.owns, _has_program_source):
            for index, frame in enumerate(stack):
                if index >= skip and test(frame):
                    return index
        return None

    def location(self, stack: Stack, skip: int = 0) -> Location | None:
        index = self.blamed_index(stack, skip)
        return None if index is None else self._location_of(stack[index])

    def _location(self, frame: Frame) -> Location | None:
        location = frame.location
        if location is None or location.path.is_absolute():
            return location
        path = path_in(self.workspace.root, location.path)
        # A name that is still relative was not matched, so must not lead to a file by chance.
        return None if os.path.lexists(path) else Location(path, location.line)

    def _resolved_path(self, reported: Path) -> Path:
        if len(reported.parts) == 1 and reported.name not in self.workspace.config.source_map:
            return self.suffixes.find(reported) or reported  # A text log gives only base names.
        path = self._as_written(reported)
        if self.workspace.can_read(path) or _is_system_source(path):
            return path
        # A sanitizer names a source as its compiler did, from a folder that we do not know.
        may_have_moved = self._from_elsewhere or not path.is_absolute()
        return (self.suffixes.find(path) or path) if may_have_moved else path

    def _error(self, error: Error) -> Error:
        resolved = self.resolved_stack
        details = error.details and tuple(Detail(d.text, resolved(d.stack)) for d in error.details)
        return structs.replace(error, stack=resolved(error.stack), details=details)

    def resolved_stack(self, stack: Stack) -> Stack:
        return tuple(map(self._resolve_frame, stack))

    def _defines(self, path: Path, function: str) -> bool:
        definition = rf"\b{re.escape(function)}\s*\([^;{{}}]*\)\s*\{{"
        return bool(re.search(definition, self.workspace.read_source(path) or ""))

    def _resolved_frame(self, frame: Frame) -> Frame:
        if frame.path is None or frame.is_valgrind:
            return frame
        if not frame.path.is_absolute() and _SYSTEM_OBJECT.match(frame.object or ""):
            return frame  # glibc's `malloc/malloc.c` is not the workspace's.
        path = self.resolve_path(frame.path)
        if len(frame.path.parts) == 1 and path.is_absolute() and _is_in_glibc(frame):
            return frame  # It has a `malloc.c` and a `strdup.c` of its own.
        name = (frame.function or "").partition("(")[0]
        homes = self._one_liners.get((name, frame.line or 0), ())
        # A test may run several programs, and each has a `main` of its own.
        if len(homes) == 1 and path in self._built_together and not self._defines(path, name):
            (path,) = homes
        return structs.replace(frame, path=path)


def _may_be_in(frame: Frame, path: Path, text: str, *, is_call: bool) -> bool:
    """False only if the text plainly cannot be the frame's source."""
    if frame.line and frame.line > text.count("\n") + 1:
        return False
    name, is_c = frame.function or "", source_language(path) is Language.C
    if not (is_c and name.isidentifier()) or name.startswith("_"):
        return True  # Other languages have many functions that the compiler names.
    if frame.line and is_call and not line_at(text, frame.line).strip(" \t\r}"):
        return "cleanup" in text  # That attribute calls a function at a closing brace.
    # A macro may paste the name together from its arguments, or rename it.
    words = _words_in(text)
    return name in text or any(part in words for part in re.findall(r"[a-z]+", name.lower()))


@lru_cache(maxsize=16)
def _words_in(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))


@lru_cache(maxsize=4096)
def _one_liners(text: str) -> list[tuple[str, int]]:
    """The name and line of each, if it is near the start."""
    lines = enumerate(text.split("\n", _FIRST_LINES)[:_FIRST_LINES], 1)
    return [(found[1], number) for number, line in lines if (found := _ONE_LINER.match(line))]


@lru_cache(maxsize=16_384)
def is_library_frame(frame: Frame) -> bool:
    """Whether it belongs to Valgrind, the system's libraries or the compiler's headers."""
    if frame.is_valgrind or _SYSTEM_OBJECT.match(frame.object or ""):
        return True
    if frame.path is None:
        return frame.object is None
    return _is_system_source(frame.path) or _is_in_glibc(frame)


def _is_system_source(path: Path) -> bool:
    return bool(_SYSTEM_SOURCE.match(str(path))) or _is_glibc(path)


def _is_in_glibc(frame: Frame) -> bool:
    """For a text log's frame, which has a base name and no object."""
    if frame.path is None or len(frame.path.parts) > 1:
        return False
    function = frame.function or ""
    is_namesake = function == frame.path.stem and hasattr(_LIBC, function)
    return is_namesake or bool(_GLIBC_INTERNAL.search(function))


def is_system_binary(name: str) -> bool:
    """Whether it is one of the system's executables, and not a library."""
    return bool(_SYSTEM_OBJECT.match(name)) and "bin" in Path(name).parent.name


def _is_glibc(path: Path) -> bool:
    # The text log names no object beside a source, and glibc's paths are relative.
    parts = [part for part in path.parts if part != ".."]
    return not path.is_absolute() and len(parts) > 1 and parts[0] in _GLIBC_FOLDERS


def _has_program_source(frame: Frame) -> bool:
    return frame.location is not None and not is_library_frame(frame)


_GLIBC_FOLDERS = frozenset(
    "assert csu debug dirent dlfcn elf io libio locale malloc misc nptl nss posix signal "
    "stdio-common stdlib string sysdeps time wcsmbs".split()
)
