"""Tell the user's frames from those of libraries and of Valgrind."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from valgrind_lsp.model.report import Detail, Error, Report
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.workspace.workspace import Workspace

_SYSTEM_SOURCE = re.compile(
    r"/usr/(?!local/src/|src/app)|/rustc/|/build/(glibc|gcc)|.*/include/c\+\+/"
)
_SYSTEM_OBJECT = re.compile(r"/(usr/)?(lib(32|64|exec)?|s?bin)/")


class Ownership:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.resolve_path = cache(workspace.resolve)
        self.owns_path = cache(workspace.owns)
        self._resolve_frame = cache(self._resolved_frame)

    def resolved(self, report: Report) -> Report:
        """The report with real paths, so that one file has one name."""
        signal = report.signal and replace(report.signal, stack=self._stack(report.signal.stack))
        return replace(report, errors=tuple(map(self._error, report.errors)), signal=signal)

    def owns(self, frame: Frame) -> bool:
        return bool(frame.path and frame.line and self.owns_path(frame.path))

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
        location = None if index is None else stack[index].location
        return location and Location(self.workspace.root / location.path, location.line)

    def _error(self, error: Error) -> Error:
        details = tuple(Detail(each.text, self._stack(each.stack)) for each in error.details)
        return replace(error, stack=self._stack(error.stack), details=details)

    def _stack(self, stack: Stack) -> Stack:
        return tuple(map(self._resolve_frame, stack))

    def _resolved_frame(self, frame: Frame) -> Frame:
        if frame.path is None or frame.is_valgrind:
            return frame
        if not frame.path.is_absolute() and _SYSTEM_OBJECT.match(frame.object or ""):
            return frame  # glibc's `malloc/malloc.c` is not the workspace's.
        return replace(frame, path=self.resolve_path(frame.path))


def is_library_frame(frame: Frame) -> bool:
    """Whether it belongs to Valgrind, the system's libraries or the compiler's headers."""
    if frame.is_valgrind or _SYSTEM_OBJECT.match(frame.object or ""):
        return True
    if frame.path is None:
        return frame.object is None
    return bool(_SYSTEM_SOURCE.match(str(frame.path))) or _is_glibc(frame.path)


def is_system_binary(name: str) -> bool:
    """Whether it is one of the system's executables, and not a library."""
    return bool(_SYSTEM_OBJECT.match(name)) and "bin" in Path(name).parent.name


def _is_glibc(path: Path) -> bool:
    # The text log names no object beside a source, and glibc's paths are relative.
    return not path.is_absolute() and len(path.parts) > 1 and path.parts[0] in _GLIBC_FOLDERS


def _has_program_source(frame: Frame) -> bool:
    return frame.location is not None and not is_library_frame(frame)


_GLIBC_FOLDERS = frozenset(
    "assert csu debug dirent dlfcn elf io libio locale malloc misc nptl nss posix signal "
    "stdio-common stdlib string sysdeps time wcsmbs".split()
)
