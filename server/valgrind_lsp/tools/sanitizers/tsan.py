"""ThreadSanitizer: races in code that synchronises through atomics, which helgrind cannot judge."""

import re
from collections.abc import Iterable, Iterator, Sequence

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.finding import Fault, Focus, Severity, Shape
from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.notes import (
    CannotJudgeRaces,
    OtherSchedulesUnchecked,
    SynchronisationUnseen,
)
from valgrind_lsp.model.report import Detail, Error, Report
from valgrind_lsp.model.words import capitalised, sized
from valgrind_lsp.system.binary import OpenMpRuntime
from valgrind_lsp.tools.sanitizers.sanitizer import Sanitizer
from valgrind_lsp.tools.threads.checker import (
    NO_TOOL_CAN,
    Access,
    sides_to_mark,
    uses_atomics,
    uses_fences,
)
from valgrind_lsp.tools.tool import Program

_ACCESS = re.compile(r"(?i)(read|write) of size \d+ at \w+ by (main thread|thread T\d+)")
_PLACE = re.compile(r"Location is (?:global '(.*?)'|heap block of size (\d{1,20})|(stack))")
_HEX = re.compile(r" ?\((pid=\d+|0x[0-9a-f]+)\)")


class Tsan(Sanitizer):
    """ThreadSanitizer: data races and lock order, with atomics and futures understood.

    It is built as asan is. With clang's OpenMP it needs LLVM's Archer, which comes with
    `libomp-dev`. Your `TSAN_OPTIONS` apply, except for the log, the exit status and `report_bugs`.
    """

    name = "tsan"
    role = "threads"
    action = "Check threads that use atomics"
    activity = "Checking threads of"
    blind_spot = OtherSchedulesUnchecked()
    runtime = sanitizers = "thread"
    # Under `verbosity` it would also write among the program's output.
    sign_of_life = "Process memory map follows"
    needed_options = ("report_bugs=1", "print_module_map=1")

    def settings(self, program: Program, *, is_second_opinion: bool) -> dict[str, list[str]]:
        # By default it sleeps for a second at exit, if any thread is left.
        options = ["second_deadlock_stack=1", "handle_abort=1", "report_thread_leaks=0"]
        options.append("atexit_sleep_ms=100")
        if program.binary.openmp_runtime is OpenMpRuntime.LLVM:  # As LLVM's Archer asks.
            options.append("ignore_noninstrumented_modules=1")
        return {"TSAN_OPTIONS": options}

    def runs_on_save(self, program: Program) -> bool:
        binary = program.binary
        if binary.sanitizer or not program.can_be_sanitized:
            return binary.sanitizer == self.runtime
        if binary.openmp_runtime:
            return binary.openmp_runtime is OpenMpRuntime.LLVM
        return binary.starts_threads and uses_atomics(program) and not binary.futex_locks

    def cannot_judge_races(self, program: Program) -> CannotJudgeRaces | None:
        if locks := program.binary.futex_locks:
            return SynchronisationUnseen(self.name, f"{locks}'s locks", NO_TOOL_CAN)
        if program.binary.openmp_runtime in (OpenMpRuntime.GNU, OpenMpRuntime.STATIC_GNU):
            return SynchronisationUnseen(self.name, "GCC's OpenMP", "The tool `helgrind` can.")
        if uses_fences(program):
            return SynchronisationUnseen(self.name, "fences", NO_TOOL_CAN)
        return None

    def faults(self, reports: Sequence[Report], scope: Scope) -> Iterable[Fault]:
        for error in (error for report in reports for error in report.errors):
            if error.kind == "Race":
                yield from _race(error, scope)
            else:
                yield _lock_order(error) if error.kind == "LockOrder" else _other(error)


def _race(error: Error, scope: Scope) -> Iterator[Fault]:
    accesses = [
        Access(_thread_in_words(found[2]), found[1].lower() == "write", detail.stack)
        for detail in error.details
        if (found := _ACCESS.search(detail.text))
    ]
    if not any(access.stack for access in accesses):
        yield _other(error)
    name, subject, story = None, "", []
    for detail in error.details:
        if place := _PLACE.search(detail.text):
            name = place[1]
            block = sized(int(place[2]), "block") if place[2] else "a local variable"
            subject = f" on `{name}`" if name else f" on {block}"
            story = [Detail("allocated here", detail.stack)] if detail.stack else []
    for this, race, pointers in sides_to_mark(accesses, scope):
        if this.stack:  # The runtime may have forgotten the earlier one.
            message = f"Data race{subject}: {race}"
            focus = Focus(this.shape, base_name(name) if name else None)
            yield Fault("Race", Severity.WARNING, message, this.stack, (*pointers, *story), focus)


def _thread_in_words(thread: str) -> str:
    return thread.replace("main", "the main").replace(" T", " ")


def _lock_order(error: Error) -> Fault:
    steps = [each for each in error.details if each.stack and "acquired" in each.text]
    inner = [step for step in steps if "while holding" in step.text]
    stack = inner[-1].stack if inner else error.stack
    related = tuple(
        Detail("a second lock is taken here" if step in inner else "held since here", step.stack)
        for step in steps
        if step.stack is not stack
    )
    message = "Takes a lock while holding another, the reverse of elsewhere, so can deadlock"
    return Fault(error.kind, Severity.WARNING, message, stack, related, Focus(Shape.CALL))


def _other(error: Error) -> Fault:
    others = (each for each in error.details if each.stack and each.stack != error.stack)
    related = tuple(Detail(each.text.rstrip(":"), each.stack) for each in others)
    severity = Severity.WARNING if error.kind in ("Race", "Misc") else Severity.ERROR
    return Fault(error.kind, severity, capitalised(_HEX.sub("", error.text)), error.stack, related)
