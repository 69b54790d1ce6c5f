"""Why Valgrind could not check a program: seen in its file beforehand, or in the log afterwards."""

import re
from collections.abc import Iterator
from pathlib import Path

from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import Note, Obstacle
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.run.binary import Binary
from valgrind_lsp.run.installation import install_advice


def obstacle_in_binary(binary: Binary, *, needs_dynamic_linking: bool) -> Obstacle | None:
    if binary.sanitizer:
        return notes.SanitizerBuild(binary.path.name, binary.sanitizer)
    if binary.is_static and needs_dynamic_linking:
        return notes.StaticallyLinked(binary.path.name)
    return None


def obstacle_in_log(log: str, stderr: str) -> Obstacle | None:
    """`stderr` counts only where Valgrind wrote no report: otherwise it is the program's."""
    text = f"{log}\n{stderr}"
    if re.search(r"Possibly corrupted debuginfo file|debuginfo reader: Giving up", text):
        return notes.UnreadableDebugInfo()
    if "a function redirection" in text:
        return notes.NoLibcSymbols(install_advice("libc6-dbg"))
    if re.search(r"Private file creation failed|fd_hard_limit", text):
        return notes.HugeOpenFilesLimit()
    if "No space left on device" in log:
        return notes.DiskFull()
    if "Valgrind's memory management: out of memory" in text:
        return notes.OutOfMemory()
    if "Max number of threads is too low" in text:
        return notes.TooManyThreads()
    if instruction := re.search(r"unhandled instruction(?: bytes:)? ?(.*)", text):
        return notes.UnknownInstruction(instruction[1][:29].strip())
    return None


def bad_suppression_in(log: str) -> Problem | None:
    if bad := re.search(r'FATAL: in suppressions file "(.*)" near line (\d+):\n\S*\s*(.*)', log):
        message = f"Valgrind cannot read this suppression: {bad[3]}. Correct or remove the entry."
        return Problem(message, Location(Path(bad[1]), int(bad[2])))
    return None


def warnings_in_log(log: str) -> Iterator[Note]:
    if re.search(r"unhandled dwarf2 abbrev form|Serious error when reading debug info", log):
        yield notes.PartlyUnreadDebugInfo()
    if call := re.search(r"WARNING: unhandled \S+ syscall: (\d+)", log):
        yield notes.UnknownSystemCall(int(call[1]))
