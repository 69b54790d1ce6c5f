"""The edits that even out an unbalanced loop, or give each thread its own variable."""

import re
from collections.abc import Iterator
from pathlib import Path

from valgrind_lsp.findings.fixes import Fix, LineEdit
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.stack import Span
from valgrind_lsp.source.languages import is_fixed_form, is_fortran
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.openmp.clauses import clause_for
from valgrind_lsp.tools.openmp.directives import Directive, directives_in, directives_within

_SCHEDULE = re.compile(r"(?i)schedule\s*\([^)]*\)")
_TRAILER = re.compile(r"\s*(//.*|/\*.*|\\|&|(?<=\s)!(?!\$).*)?\s*$")
_IN_TURN, _ON_DEMAND = "schedule(static, 1)", "schedule(dynamic)"


def schedule_fixes(finding: Finding, path: Path, text: str, line: int) -> list[Fix]:
    edit = _edit(path, text, line) if finding.kind == "UnbalancedLoop" else None
    return [Fix(f"Use {edit[2].strip()}", path, (LineEdit(*edit),))] if edit else []


def _edit(path: Path, text: str, line: int) -> tuple[int, Span, str] | None:
    """Line, span and replacement, for the one loop of the region that starts on `line`."""
    directives = directives_within(directives_in(path, text), line)
    loops = [d for d in directives if {"for", "do"} & set(d.words) and "end" not in d.words]
    if len(loops) != 1 or re.search(r"(?i)dynamic|guided", loops[0].text):
        return None
    for number in range(loops[0].line, loops[0].last_line + 1):
        if old := _SCHEDULE.search(line_at(text, number)):
            is_in_turn = old[0].replace(" ", "").lower() == _IN_TURN.replace(" ", "")
            return number, Span(*old.span()), _ON_DEMAND if is_in_turn else _IN_TURN
    last = line_at(text, loops[0].last_line)
    end = min(match.start() for match in _TRAILER.finditer(last))
    return loops[0].last_line, Span(end, end), f" {_IN_TURN}"


def sharing_fixes(finding: Finding, path: Path, text: str, line: int) -> list[Fix]:
    """Add the clause that gives each thread its own copy of the variable."""
    variable = finding.variable
    if not variable or not variable.isidentifier():
        return []
    around = [each for each in directives_in(path, text) if line in each.body]
    teams = [index for index, each in enumerate(around) if "parallel" in each.words]
    if not teams:
        return []
    region, *inner = around[teams[-1] :]
    if any(each.words[0] not in ("for", "do", "simd", "sections", "section") for each in inner):
        return []  # In a task, or under `critical`, the remedy depends on what was meant.
    # A loop's own reduction is complete at its barrier, where the rest of the region may read it.
    for directive in (*(each for each in inner if each.words[0] in ("for", "do")), region):
        clause = clause_for(path, text, directive.body, variable)
        if clause and (directive.is_loop or not clause.startswith("last")):
            return list(_adding(clause, variable, directive, path, text))
    return []


def _adding(
    clause: str, variable: str, directive: Directive, path: Path, text: str
) -> Iterator[Fix]:
    title = f"Add {clause} to `omp {directive.name}`"
    name = rf"(?i:\b{variable}\b)" if is_fortran(path) else rf"\b{variable}\b"
    number = directive.last_line
    written = line_at(text, number)
    comment = r"!(?!\$).*" if is_fortran(path) else r"/[/*].*"
    end = len(re.sub(comment, "", written).rstrip())
    start, kept = end, ""
    if re.search(rf"\b(?i:shared|\w*private|reduction|linear)\s*\([^()]*{name}", directive.text):
        # It cannot be in two clauses, and one edit reaches only one line.
        lists = re.finditer(r"(?i),?\s*\bshared\s*\(([^()]*)\)", written[:end])
        if not (shared := next((each for each in lists if re.search(name, each[1])), None)):
            return
        others = [each.strip() for each in shared[1].split(",") if not re.search(name, each)]
        start = shared.start()
        still_shared = f" shared({', '.join(others)})" if others else ""
        kept = still_shared + written[shared.end() : end]
    gap = " "
    if is_fortran(path) and start + len(kept + clause) >= (72 if is_fixed_form(path) else 132):
        gap = "\n!$omp& " if is_fixed_form(path) else " &\n!$omp& "
    yield Fix(title, path, (LineEdit(number, Span(start, end), kept + gap + clause),))
