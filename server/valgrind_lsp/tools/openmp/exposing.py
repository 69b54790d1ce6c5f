"""Rewrite the OpenMP constructs whose races helgrind cannot see. Every line keeps its number.

Each rewrite gives a run that OpenMP allows the original too, so a correct program stays correct.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from valgrind_lsp.source.languages import is_fixed_form, is_fortran
from valgrind_lsp.source.loops import SourceLoop
from valgrind_lsp.source.syntax import function_at
from valgrind_lsp.source.text import split_lines
from valgrind_lsp.tools.openmp.clauses import (
    assigned_variables,
    clause_for,
    is_chosen_by_branches,
    is_read_after,
)
from valgrind_lsp.tools.openmp.directives import (
    Clause,
    Directive,
    code_lines,
    directives_in,
    has_directives,
    loops_of,
)
from valgrind_lsp.tools.openmp.subscripts import has_only_forward_dependences, is_regular

LANES_MARK = 1 << 20  # As in annotations/regions.c.
LANES = 7  # A prime, so that few distances between iterations put both on one lane.
MARGIN = 72

_SHARING = ("private", "lastprivate", "reduction", "collapse", "linear")
_DEVICE = ("map", "device", "defaultmap", "is_device_ptr", "has_device_addr", "uses_allocators")
_TASK = ("nowait", "depend", "in_reduction")
_ASKS_WHO = re.compile(
    r"(?i)\b(omp_get_(\w*thread_num|team_num|num_threads|\w*level)|omp_in_parallel|pthread_self)\b"
)
_PER_THREAD = re.compile(r"(?i)\b(threadprivate|_?thread_local|__thread)\b")
_END = re.compile(r"(?i)(?:\s*!|[c*])\$omp\s+end\s*(.*)")
# The lock that libgomp has for `atomic`. Unlike `critical`, it fits on the lines that there are.
_C_LOCKED = (
    "for (int once_ = (__builtin_GOMP_atomic_start(), 1); once_;"
    " once_ = (__builtin_GOMP_atomic_end(), 0))"
)
# Without `continue`, a region that starts with the block would also end with it.
_FORTRAN_CALL = (
    "      continue; block; interface; subroutine {0}() bind(c, name='{0}'); end; end interface;"
    " call {0}(); end block"
)


@dataclass(slots=True)
class Copy:
    """One file, as it is being rewritten."""

    path: Path
    original: str
    lines: list[str]
    exposed: list[range] = field(default_factory=list)  # The constructs that have changed.

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def directives(self) -> tuple[Directive, ...]:
        return directives_in(self.path, self.original)

    @property
    def code(self) -> tuple[str, ...]:
        return code_lines(self.path, self.original)

    def put(self, directive: Directive, line: str) -> None:
        blanks = [""] * (directive.last_line - directive.line)
        self.lines[directive.line - 1 : directive.last_line] = [line, *blanks]
        self.exposed.append(range(directive.line, directive.end_line + 1))

    def reword(self, directive: Directive, words: Sequence[str], clauses: Iterable[object]) -> None:
        """With no words, it goes."""
        sentinel = "!$omp" if is_fortran(self.path) else "#pragma omp"
        self.put(directive, " ".join([sentinel, *words, *map(str, clauses)]) if words else "")
        if tuple(words) != directive.words and (end := self.end_of(directive)):
            self.lines[end - 1] = " ".join([sentinel, "end", *words]) if words else ""

    def end_of(self, directive: Directive) -> int | None:
        """The line of Fortran's `end` directive, which some may lack."""
        lines, number = split_lines(self.original), directive.end_line
        if directive.is_loop:
            later = range(number + 1, len(lines) + 1)
            ends = (n for n in later if self.code[n - 1].strip() or _END.match(lines[n - 1]))
            number = next(ends, number)
        end = _END.match(lines[number - 1])
        is_its = end and end[1].lower().replace(" ", "").startswith("".join(directive.words))
        return number if is_its else None


def with_races_exposed(texts: Mapping[Path, str]) -> list[Copy]:
    """The files of one program that change."""
    copies = [
        Copy(path, text, list(split_lines(text)))
        for path, text in texts.items()
        if has_directives(text)
    ]
    has_margin = any(_has_text_in_margin(*each) for each in texts.items())
    editable = [copy for copy in copies if not (has_margin and is_fixed_form(copy.path))]
    # A locked access would seem to race with one that was still atomic.
    can_lock = all(
        copy in editable and _can_lock(copy, each) for copy in copies for each in _atomics(copy)
    )
    can_move = bool(copies) and not any(_may_depend_on_thread(*each) for each in texts.items())
    for copy in editable:
        for directive in copy.directives:
            _expose(copy, directive, can_move=can_move)
        for atomic in _atomics(copy) if can_lock else ():
            _lock(copy, atomic)
    return [copy for copy in copies if copy.exposed]


def flags_for(copies: Iterable[Copy]) -> set[str]:
    """The compiler's, for rewritten lines that are longer than Fortran allows."""
    paths = (copy.path for copy in copies if is_fortran(copy.path))
    return {f"-f{'fixed' if is_fixed_form(path) else 'free'}-line-length-none" for path in paths}


def _has_text_in_margin(path: Path, text: str) -> bool:
    """Fixed form ignores what is there, which it would not with those flags."""
    return is_fixed_form(path) and any(line[MARGIN:].strip() for line in code_lines(path, text))


def _expose(copy: Copy, directive: Directive, *, can_move: bool) -> None:
    words, clauses = directive.words, directive.clauses
    if "teams" in words and (targets := _targets_to_leave(copy, directive)):
        # On the host, only `teams` outside `target` can be given threads of their own.
        for target in targets:
            copy.reword(target, (), ())
        words = words[words.index("teams") :]
        clauses = tuple(each for each in clauses if not _is_for_target(each, words))
        copy.reword(directive, words, clauses)
    if not can_move or any(_ASKS_WHO.search(copy.code[line - 1]) for line in directive.body):
        return
    if "simd" in words and _relies_on_lockstep(copy, directive):
        return
    if words == ("simd",):
        _put_lanes_on_threads(copy, directive)
    elif schedule := _schedule_to_deal(copy, directive):
        kept = (each for each in clauses if each.name != schedule)
        copy.reword(directive, words, [*kept, f"{schedule}(static,1)"])


def _may_depend_on_thread(path: Path, text: str) -> bool:
    """Whether a loop that does not itself ask which thread runs it might still care."""
    for number, line in enumerate(code_lines(path, text), 1):
        if _ASKS_WHO.search(line):
            function = function_at(path, text, number)
            is_in_region = any(
                each.holds(number) and {"parallel", "teams"}.intersection(each.words)
                for each in directives_in(path, text)
            )
            if not is_in_region and not (function and function.is_entry):
                return True
    return bool(_PER_THREAD.search(text))


def _targets_to_leave(copy: Copy, teams: Directive) -> list[Directive]:
    """The `target` and `target data` around it, if the host would do the same without them."""
    around = [each for each in copy.directives if each.holds(teams.line)]
    targets = [each for each in around if each.words[0] == "target"]
    is_nested = any(each != teams and each.words != ("target",) for each in around)
    return [] if is_nested or any(each.has(*_TASK) for each in targets) else targets


def _is_for_target(clause: Clause, rest: Sequence[str]) -> bool:
    if clause.name != "if":
        return clause.name in _DEVICE
    is_named = re.match(r"(?i)\s*target\s*:", clause.argument)
    return bool(is_named) or {"parallel", "simd"}.isdisjoint(rest)


def _schedule_to_deal(copy: Copy, loop: Directive) -> str | None:
    """The clause that would put neighbouring iterations on different threads, if they may be."""
    words = set(loop.words)
    if words.isdisjoint(("for", "do", "distribute")) or _keeps_order(loop):
        return None
    schedule = "dist_schedule" if words.isdisjoint(("for", "do")) else "schedule"
    if "simd" in words and not loop.has("safelen", "if"):
        return schedule
    if is_regular(copy.path, copy.original, loop.body):
        return None  # It is not worth another run.
    # Programs do count on unbroken chunks, to carry a thread's own variable through them.
    can_carry = words.isdisjoint(("parallel", "teams")) or loop.has("firstprivate")
    return None if can_carry or loop.has(schedule) else schedule


def _relies_on_lockstep(copy: Copy, simd: Directive) -> bool:
    loop = _loop_of(copy, simd)
    if not loop or simd.has("order"):  # `order(concurrent)` gives up that promise.
        return False
    return has_only_forward_dependences(copy.path, copy.original, range(loop.line, simd.body.stop))


def _loop_of(copy: Copy, directive: Directive) -> SourceLoop | None:
    loops = loops_of(copy.path, copy.original)
    return next((each for each in loops if each.line in directive.body), None)


def _keeps_order(loop: Directive) -> bool:
    return loop.has("ordered") or "inscan" in loop.text.lower()


def _put_lanes_on_threads(copy: Copy, simd: Directive) -> None:
    loop = _loop_of(copy, simd)
    has_inner = any(each.line in simd.body and each.name != "atomic" for each in copy.directives)
    if not loop or has_inner or simd.has("if") or _keeps_order(simd):
        return
    safelen = next((each.argument for each in simd.clauses if each.name == "safelen"), None)
    lanes = [f"num_threads({LANES_MARK} + ({safelen or LANES}))", "schedule(static,1)"]
    words = ("parallel", "do" if is_fortran(copy.path) else "for")
    ordered = ["ordered"] if safelen else []  # See annotations/worksharing.c.
    copy.reword(simd, words, [*lanes, *ordered, *_sharing(copy, simd, loop)])


def _sharing(copy: Copy, simd: Directive, loop: SourceLoop) -> Iterator[str]:
    path, text = copy.path, copy.original
    own = re.compile(rf"(?i)\s*{loop.lasting_counter}\s*(:.*)?")  # Only `simd` may call it linear.
    clauses = [each for each in simd.clauses if each.name in _SHARING]
    clauses = [c for c in clauses if c.name != "linear" or not own.fullmatch(c.argument)]
    yield from map(str, clauses)
    named = set(re.findall(r"\w+", " ".join(each.argument for each in clauses).lower()))
    # A compiler gives each lane its own temporaries, whether or not the directive says so.
    counters = {
        (each.lasting_counter or "").lower()
        for each in loops_of(path, text)
        if each.line in simd.body
    }
    for name in assigned_variables(path, text, simd.body):
        if name.lower() in named:
            continue
        if name.lower() in counters and is_read_after(path, text, simd.body, name):
            yield f"lastprivate({name})"
        elif clause := clause_for(path, text, simd.body, name):
            yield clause
        elif is_chosen_by_branches(path, text, simd.body, name):
            yield f"lastprivate({name})"


def _atomics(copy: Copy) -> list[Directive]:
    return [each for each in copy.directives if each.name == "atomic"]


def _can_lock(copy: Copy, atomic: Directive) -> bool:
    if not is_fortran(copy.path):
        return True
    around = (each for each in copy.directives if each.holds(atomic.line))
    is_in_workshare = any("workshare" in each.words for each in around)
    return not (is_in_workshare or atomic.has("compare"))


def _lock(copy: Copy, atomic: Directive) -> None:
    """Helgrind takes a locked instruction for a read, so a plain one under a lock replaces it."""
    if not is_fortran(copy.path):
        copy.put(atomic, _C_LOCKED)
        return
    copy.put(atomic, _FORTRAN_CALL.format("GOMP_atomic_start"))
    last, unlock = atomic.end_line - 1, _FORTRAN_CALL.format("GOMP_atomic_end")
    statement = copy.lines[last][: len(copy.code[last].rstrip())]  # None on an `end atomic`.
    copy.lines[last] = f"{statement}; {unlock}" if statement else unlock
