"""Edits that mend a finding, and those for a race in OpenMP."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.finding import Finding, Span
from valgrind_lsp.source.clauses import clause_for
from valgrind_lsp.source.directives import Directive, directives_in, is_fixed_form, is_fortran
from valgrind_lsp.source.text import line_at


@dataclass(frozen=True, slots=True)
class LineEdit:
    line: int
    span: Span
    replacement: str


@dataclass(frozen=True, slots=True)
class Fix:
    title: str
    path: Path
    edits: tuple[LineEdit, ...]


def sharing_fixes(finding: Finding, path: Path, text: str, line: int) -> list[Fix]:
    """Add the clause that gives each thread its own copy of the variable."""
    named = re.match(r"Possible data race on `(\w+)`", finding.message)
    if finding.kind != "Race" or not named:
        return []
    around = [each for each in directives_in(path, text) if line in each.body]
    teams = [index for index, each in enumerate(around) if "parallel" in each.words]
    if not teams:
        return []
    variable, (region, *inner) = named[1], around[teams[-1] :]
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
