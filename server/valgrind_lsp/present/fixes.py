"""Edits that mend a finding."""

from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.allocators import allocator_in, releaser_for
from valgrind_lsp.model.finding import Finding, Span
from valgrind_lsp.source.syntax import syntax_of, text_of
from valgrind_lsp.source.underline import callee

_NEEDS_NO_BRACKETS = ("identifier", "field_expression", "subscript_expression", "call_expression")


@dataclass(frozen=True, slots=True)
class Fix:
    title: str
    line: int
    span: Span
    replacement: str


def fixes_for(finding: Finding, path: Path, text: str, line: int) -> list[Fix]:
    """`line` is where the finding is in `text`."""
    if finding.kind not in ("MismatchedFree", "InvalidFree") or not (
        syntax := syntax_of(path, text)
    ):
        return []
    used = allocator_in(finding.stack)
    allocators = (allocator_in(related.stack) for related in finding.related if related.stack)
    needed = {releaser_for(allocator) for allocator in allocators if allocator}
    spellings = (used, f"operator {used}")
    releases = [node for node in syntax.nodes_on(line) if callee(node) in spellings]
    # With two releases on the line, or blocks of two families, no one edit is sure to be right.
    if len(releases) != 1 or len(needed) != 1 or used not in ("free", "delete", "delete[]"):
        return []
    (release,), (releaser,) = releases, needed
    operands = (release.child_by_field_name("arguments") or release).named_children
    if not operands or releaser == used or release.end_point[0] != release.start_point[0]:
        return []
    pointer = text_of(operands[-1])
    if releaser == "free":
        replacement = f"free({pointer})"
    elif operands[-1].type in _NEEDS_NO_BRACKETS or used != "free":
        replacement = f"{releaser} {pointer}"
    else:
        replacement = f"{releaser} ({pointer})"
    return [Fix(f"Release it with {releaser}", line, syntax.span(release), replacement)]
