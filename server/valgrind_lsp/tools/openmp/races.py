"""Which races in an OpenMP program are real, told as its programmer thinks of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model.finding import Fault
from valgrind_lsp.model.names import outlined_from, region_name
from valgrind_lsp.model.report import Detail
from valgrind_lsp.model.stack import Frame, Stack
from valgrind_lsp.source.languages import is_fortran
from valgrind_lsp.tools.openmp.clauses import assigned_place
from valgrind_lsp.tools.openmp.directives import Directive, directives_in
from valgrind_lsp.tools.openmp.flags import atomic_kind, atomic_target, is_published
from valgrind_lsp.tools.threads.checker import Access

_OUTLINING = frozenset(("parallel", "task", "taskloop", "teams", "target"))
_RUNTIME = re.compile(r"/libvalgrind-lsp-annotations\.so|/libgomp[^/]*\.so|/libgomp/")

_LOADER = re.compile(r"_dl_allocate_tls|allocate_stack|get_cached_stack")
_REQUEST = re.compile(r"omp_\w*alloc|GOMP_alloc")
# For `scan` among many threads, and for the arguments of a `target nowait`.
_MAKES_BUFFER = re.compile(r"GOMP_(loop_\w*start|sections2_start|target_ext)")
_OWN_THREADS = re.compile(r"\b(pthread_create|thrd_create)\b|<(thread|future)>")


def is_runtime(frame: Frame) -> bool:
    """With debug information, a text log gives libgomp's source in place of its object."""
    return bool(_RUNTIME.search(frame.object or str(frame.path)))


def directives_around(frame: Frame, texts: Texts) -> list[Directive]:
    """Innermost first."""
    if not frame.location or (text := texts.get(frame.location.path)) is None:
        return []
    found = directives_in(frame.location.path, text)
    return [directive for directive in reversed(found) if directive.holds(frame.location.line)]


def region_of(stack: Stack, texts: Texts) -> tuple[Frame, Directive] | None:
    """The innermost region or task that the stack is in, with a frame on its directive."""
    for frame in stack:
        if outlined_from(frame.function or ""):
            directive = _outlining(frame, texts)
            return (replace(frame, line=directive.line), directive) if directive else None
    return None


def in_source_terms(fault: Fault, texts: Texts) -> Fault:
    related = tuple(Detail(each.text, _readable(each.stack, texts)) for each in fault.related)
    return replace(fault, stack=_readable(fault.stack, texts), related=related)


def _outlining(frame: Frame, texts: Texts) -> Directive | None:
    around = directives_around(frame, texts)
    return next((each for each in around if _OUTLINING.intersection(each.words)), None)


def _readable(stack: Stack, texts: Texts) -> Stack:
    frames: list[Frame] = []
    entered: tuple[Frame, Directive] | None = None  # The region that the next frame starts.
    for frame in (frame for frame in stack if not is_runtime(frame)):
        if entered and frame.is_valgrind:
            break  # The start of a worker thread.
        parent = outlined_from(frame.function or "")
        directive = _outlining(frame, texts) if parent else None
        if entered and entered[0].path == frame.path:
            # GCC gives the call that starts a region the line of some earlier statement.
            frame = replace(frame, line=entered[1].line)
            outer = (d for d in directives_around(frame, texts) if d != entered[1])
            directive = next((d for d in outer if _OUTLINING.intersection(d.words)), None)
        entered = None
        if parent and directive and "parallel" in directive.words:
            entered = frame, directive
        if parent:
            frame = replace(
                frame, function=region_name(parent, directive.name if directive else None)
            )
        frames.append(frame)
        if parent and directive and not entered:
            break  # Below a task is whatever its thread happened to be waiting in.
    return tuple(frames) or stack


def is_runtimes_own(accesses: Sequence[Access], allocation: Stack) -> bool:
    """Whether the race is on one of libgomp's buffers, which a suppression cannot express.

    libgomp clears the buffers of `scan` and of task reductions, and hands them to the user's code
    under its own locks. They are known by their maker, or as aligned blocks that the user did not
    ask for.
    """
    makers = [_maker(access.stack) for access in accesses]
    if is_runtime(makers[0]) or any(_LOADER.search(maker.function or "") for maker in makers):
        return True
    for maker, access in zip(makers, accesses, strict=True):
        # It tells the threads where those buffers are after the fork, in the caller's frame.
        if is_runtime(maker) and "GOMP_parallel_reductions" in (
            f.function for f in access.stack[:3]
        ):
            return True
    names = [frame.function or "" for frame in allocation[:5]]
    if not is_runtime(_maker(allocation)) or any(map(_REQUEST.match, names)):
        return False
    if any(map(_MAKES_BUFFER.fullmatch, names)):
        return True
    return any(map(is_runtime, makers)) or bool(re.search(r"memalign|aligned_alloc", names[0]))


def is_misremembered(earlier: Stack, later: Stack, texts: Texts) -> bool:
    """Whether helgrind gave the wrong earlier access: it may give any at that address.

    The race is real all the same, but not with the runtime, nor with serial code before a region.
    """
    if is_runtime(_maker(earlier)):
        return True
    is_serial = any(frame.function == "main" for frame in earlier) and not _is_parallel(earlier)
    if not is_serial or not _is_parallel(later):
        return False
    return not any(map(_OWN_THREADS.search, texts.known().values()))


def _is_parallel(stack: Stack) -> bool:
    return any(is_runtime(frame) or outlined_from(frame.function or "") for frame in stack)


def _maker(stack: Stack) -> Frame:
    """The frame that made the access, or that called `memcpy` or `malloc`."""
    return next((frame for frame in stack if not frame.is_valgrind), Frame())


def is_fortran_io(stack: Stack) -> bool:
    """libgfortran takes the locks of its units in both orders, and backs off if it must."""
    caller = _maker(stack)
    return "libgfortran" in (caller.object or str(caller.path))


def written_place(accesses: Sequence[Access], texts: Texts) -> str | None:
    """What the source calls the memory, for a local or a block, which Valgrind cannot name."""
    sites = (_site(access, texts) for access in accesses if access.writes)
    places = (assigned_place(site.path, site.text, site.line) for site in sites if site)
    return next(filter(None, places), None)


def is_simd_counter(accesses: Sequence[Access], texts: Texts) -> bool:
    """In Fortran, a loop's counter is private to the region around it. GCC shares that of a `simd`
    loop, so each thread stores its last value there, on the directive's line."""
    sites = [_site(access, texts) for access in accesses]
    return all(site and site.writes and site.ends_fortran_simd() for site in sites)


def is_ordered_by_atomics(accesses: Sequence[Access], variable: str | None, texts: Texts) -> bool:
    """`atomic` compiles to plain instructions, so only the source shows it."""
    sites = [site for access in accesses if (site := _site(access, texts))]
    if len(accesses) != 2:
        return False
    targets = [target for site in sites if (target := site.atomic_target())]
    if len(targets) == 2:
        target, other = targets
        # A read on such a line may also be that of an operand, which is not atomic.
        is_certain = all(site.writes or site.atomic_kind() == "read" for site in sites)
        return is_certain or (target == other and (variable or target).lower() == target.lower())
    first, second = (access.stack for access in accesses)
    return is_published(first, second, texts) or is_published(second, first, texts)


@dataclass(frozen=True, slots=True)
class _Site:
    path: Path
    text: str
    line: int
    writes: bool

    def atomic_kind(self) -> str | None:
        atomic = self._atomic()
        return atomic_kind(atomic) if atomic else None

    def atomic_target(self) -> str | None:
        """None unless this access can be the atomic one: `v = x` writes `v` as any line does."""
        atomic = self._atomic()
        if atomic is None or (self.writes and atomic_kind(atomic) != "write"):
            return None  # Helgrind takes the locked instruction of an update for a read.
        return atomic_target(self.path, self.text, atomic)

    def ends_fortran_simd(self) -> bool:
        return is_fortran(self.path) and any(
            each.line <= self.line <= each.last_line
            and "simd" in each.words
            and not each.has("lastprivate", "linear")
            for each in directives_in(self.path, self.text)
        )

    def _atomic(self) -> Directive | None:
        found = directives_in(self.path, self.text)
        return next((d for d in found if d.name == "atomic" and d.holds(self.line)), None)


def _site(access: Access, texts: Texts) -> _Site | None:
    location = access.stack[0].location
    text = texts.get(location.path) if location else None
    return _Site(location.path, text, location.line, access.writes) if location and text else None
