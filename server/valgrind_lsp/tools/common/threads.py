"""What helgrind and DRD share: which programs they can judge, and which races are real."""

import re

from valgrind_lsp.analysis.scope import Scope
from valgrind_lsp.model.notes import Note, OtherSchedulesUnchecked, SynchronisationUnseen
from valgrind_lsp.model.report import Error
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.source.includes import without_comments
from valgrind_lsp.source.statics import initialises_local_static
from valgrind_lsp.tools.common.tool import Program, Tool

# These synchronise through atomic instructions and futexes, which neither tool understands.
_ATOMICS = re.compile(
    r"\b(_Atomic|atomic(_\w+)?\s*[<(]|atomic_\w+|__atomic_\w+|__sync_\w+"
    r"|(future|promise|packaged_task|counting_semaphore)\s*<|async\s*\(|binary_semaphore"
    r"|std::(latch|barrier|atomic|stop_token))"
)
_DIRECTIVE = re.compile(r"(?i)(pragma\s+|\$)omp\b.*")
_RUNTIME = re.compile(r"/(libc|libpthread|ld-linux[^/]*|libgomp|libomp)[-.\d]*\.so|vgpreload_")
# Parts of glibc that lock by means which Valgrind cannot see.
_SELF_LOCKING = re.compile(
    r"_*(GI_+)?(IO_(?!str_|default_xsputn|vsn?printf|vsprintf)|buffered_vf|v?f?printf(_chk)?(@|$)|puts|fputs|fputc"
    r"|putc|fwrite|fflush|pthread_|nptl_|dl_|allocate_stack|get_cached_stack|start_thread"
    r"|cxa_guard|tz|sem_|new_sem|exit|run_exit)"
)
_ONE_THREAD_DOES = re.compile(r"std::_Sp_counted_base<|pthread_once|__cxa_guard_")


class ThreadChecker(Tool):
    activity = "Checking threads of"
    blind_spot = OtherSchedulesUnchecked()

    def caveats(self, program: Program) -> list[Note]:
        means = self.unseen_synchronisation(program)
        return [SynchronisationUnseen(self.name, means)] if means else []

    def unseen_synchronisation(self, program: Program) -> str | None:
        if program.binary.is_rust:
            return "Rust's atomics"
        if program.binary.uses_openmp and not self.understands_openmp:
            return "OpenMP"
        return "atomics" if uses_atomics(program) else None


def uses_atomics(program: Program) -> bool:
    code = (_DIRECTIVE.sub("", without_comments(text)) for text in program.texts.values())
    return any(map(_ATOMICS.search, code))


def is_inside_runtime(stack: Stack) -> bool:
    """Whether an access is the C library's own business, such as `printf` filling its buffer.

    Valgrind ships suppressions for these, but some builds miss newer versions of glibc.
    """
    for frame in stack:
        function = frame.function or ""
        in_glibc = frame.path is not None and not frame.path.is_absolute()
        if not (frame.is_valgrind or in_glibc or _RUNTIME.search(frame.object or "")):
            return False
        if function.startswith("start_thread") and frame is not stack[0]:
            return False
        if _SELF_LOCKING.match(function):
            return True
    return False


def is_ordered_by_library(write: Stack, scope: Scope) -> bool:
    """Whether the language makes this write safe, by atomics that Valgrind cannot see.

    The last owner of a `shared_ptr` destroys its object, and one thread initialises a local
    static or runs `call_once`.
    """
    for frame in write:
        if _ONE_THREAD_DOES.search(frame.function or ""):
            return True
        if not (frame.location and scope.ownership.owns(frame)):
            continue
        text = scope.texts.get(frame.location.path)
        if text and initialises_local_static(frame.location, text):
            return True
    return False


def is_harmless_signal(error: Error) -> bool:
    """Signalling a condition variable after unlocking its mutex is correct, and common."""
    return bool(re.search(r"associated lock is not held by (any|calling) thread", error.text))
