"""Why Valgrind could not check a program: seen in its file beforehand, or in the log afterwards."""

import re
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.result import Status
from valgrind_lsp.model.stack import Location
from valgrind_lsp.run.binary import Binary
from valgrind_lsp.run.folders import disk_full
from valgrind_lsp.run.installation import install_advice


@dataclass(frozen=True, slots=True)
class Obstacle:
    status: Status
    message: str
    location: Location | None = None


def obstacle_in_binary(binary: Binary, *, needs_dynamic_linking: bool) -> Obstacle | None:
    name = binary.path.name
    if binary.sanitizer:
        return Obstacle(
            Status.BLIND,
            f"{name} was built with the {binary.sanitizer} sanitizer, and Valgrind cannot see into "
            f"such a program. Build it without `-fsanitize={binary.sanitizer}`.",
        )
    if binary.is_static and needs_dynamic_linking:
        return Obstacle(
            Status.BLIND,
            f"{name} is statically linked, so Valgrind cannot see its allocations or its threads. "
            "Link it without `-static` or `-static-pie`.",
        )
    return None


def obstacle_in_log(log: str, stderr: str) -> Obstacle | None:
    """`stderr` counts only where Valgrind wrote no report: otherwise it is the program's."""
    text = f"{log}\n{stderr}"
    if instruction := re.search(r"unhandled instruction(?: bytes:)? ?(.*)", text):
        return Obstacle(
            Status.BLIND,
            "Valgrind does not know an instruction of this program "
            f"({instruction[1][:29].strip()}), most often one of AVX-512; this is no fault in your "
            "code. Build without `-march=native` and `-mavx512*`, or with `-mno-avx512f`.",
        )
    if re.search(r"Possibly corrupted debuginfo file|debuginfo reader: Giving up", text):
        return Obstacle(Status.BLIND, f"Valgrind cannot read this debug information. {_OLD_DWARF}")
    if "a function redirection" in text:
        return Obstacle(
            Status.FAILED,
            "Valgrind needs the debug symbols of the C library. " + install_advice("libc6-dbg"),
        )
    if re.search(r"Private file creation failed|fd_hard_limit", text):
        return Obstacle(
            Status.FAILED,
            "Valgrind cannot start under this huge limit on open files. Lower it with `ulimit -n "
            "65536`, or start the container with `--ulimit nofile=65536`.",
        )
    if bad := re.search(r'FATAL: in suppressions file "(.*)" near line (\d+):\n\S*\s*(.*)', text):
        return Obstacle(
            Status.FAILED,
            f"Valgrind cannot read this suppression: {bad[3]}. Correct or remove the entry.",
            Location(Path(bad[1]), int(bad[2])),
        )
    if "No space left on device" in log:
        return Obstacle(Status.INCOMPLETE, disk_full().message)
    if re.search(r"Valgrind's memory management: out of memory", text):
        return Obstacle(Status.INCOMPLETE, "Valgrind ran out of memory. Try a smaller input.")
    return None


def warnings_in_log(log: str) -> list[str]:
    warnings = []
    if re.search(r"unhandled dwarf2 abbrev form|Serious error when reading debug info", log):
        warnings.append(
            "Valgrind did not understand all of the DWARF debug information, so lines and inlined "
            f"calls may be missing. {_OLD_DWARF}"
        )
    if call := re.search(r"WARNING: unhandled \S+ syscall: (\d+)", log):
        warnings.append(
            f"Valgrind does not know system call {call[1]} and made it fail, so the program may "
            "have behaved differently. A newer Valgrind may know it."
        )
    return warnings


_OLD_DWARF = (
    "This Valgrind is older than the compiler's DWARF forms: build with `-gdwarf-4` and without "
    "`-gsplit-dwarf`, or install a newer Valgrind."
)
