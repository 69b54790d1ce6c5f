"""Rewrite the OpenMP constructs whose races helgrind cannot see. Every line keeps its number.

A `simd` loop runs on threads, which stand for its lanes. An `atomic` becomes a `critical`, since
helgrind takes a locked instruction for a read.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from valgrind_lsp.source.languages import is_fixed_form, is_fortran
from valgrind_lsp.source.text import split_lines
from valgrind_lsp.tools.openmp.clauses import clause_for, racing_variable
from valgrind_lsp.tools.openmp.directives import Directive, directives_in

_NAMES = ("simd", "parallel for simd", "parallel do simd")
_LIMITS_LANES = re.compile(r"(?i)\b(safelen|linear|ordered|inscan|if)\b")
_SHARING = re.compile(r"(?i)\b((first|last)?private|reduction|collapse)\s*\([^()]*\)")
_END = re.compile(r"(?i)\s*!\$omp\s+end\s*(parallel\s*do\s*)?simd")


def with_races_exposed(path: Path, text: str) -> tuple[str, list[range]]:
    """Also gives the lines of the constructs that it rewrote."""
    directives = () if is_fixed_form(path) else directives_in(path, text)
    loops = [each for each in directives if _is_plain_simd(each, directives)]
    lines = list(split_lines(text))
    for loop in loops:
        lines[loop.line - 1 : loop.last_line] = [""] * (loop.last_line + 1 - loop.line)
        lines[loop.line - 1] = _as_parallel(path, text, loop)
        after = next((i for i in range(loop.end_line, len(lines)) if lines[i].strip()), None)
        if after is not None and _END.match(lines[after]):
            lines[after] = ""
    # Fortran's `critical` needs one more line, for its end.
    atomics = [] if is_fortran(path) else [each for each in directives if each.name == "atomic"]
    for atomic in atomics:
        lines[atomic.line - 1 : atomic.last_line] = [""] * (atomic.last_line + 1 - atomic.line)
        lines[atomic.line - 1] = "#pragma omp critical(omp_atomic)"
    return "\n".join(lines), [each.body for each in (*loops, *atomics)]


def _is_plain_simd(loop: Directive, directives: Sequence[Directive]) -> bool:
    has_inner = any(other.line in loop.body for other in directives)
    return loop.name in _NAMES and not has_inner and not _LIMITS_LANES.search(loop.text)


def _as_parallel(path: Path, text: str, loop: Directive) -> str:
    clauses = [found[0] for found in _SHARING.finditer(loop.text)]
    # A compiler gives each lane its own temporaries, whether or not the directive says so.
    named = set(re.findall(r"\w+", " ".join(clauses).lower()))
    scalars = dict.fromkeys(racing_variable(path, text, line) for line in loop.body)
    unnamed = (name for name in scalars if name and name.lower() not in named)
    clauses += filter(None, (clause_for(path, text, loop.body, name) for name in unnamed))
    start = "!$omp parallel do" if is_fortran(path) else "#pragma omp parallel for"
    return " ".join([start, "schedule(static,1)", *clauses])
