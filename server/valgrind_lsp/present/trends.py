"""How a figure compares with that of an earlier run."""

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import rough_percent


def arrow(now: int, before: int | None) -> str:
    """For a hint. Empty if there is nothing to compare with, or it changed by under 1%."""
    if before is None or 100 * abs(now - before) < max(before, 1):
        return ""
    if not before:
        return "new"
    if now > 10 * before:
        return f"▲×{now / before:,.0f}"
    return ("▲" if now > before else "▼") + rough_percent(abs(now - before), before)


def clause(now: int, before: int | None, previous: Result | None) -> str:
    """The end of a hover's sentence, such as "; 4 times fewer than before (-900)"."""
    if before is None or previous is None:
        return ""
    than = "in the pinned run" if previous.run.pinned else "before"
    if now == before:
        return f"; the same as {than}" if previous.run.pinned else ""
    if not before:
        return f"; none {than}"
    fewer, more = sorted((now, before))
    if fewer and more >= 2 * fewer:
        size = f"{more / fewer:,.1f}".removesuffix(".0") + " times"
    else:
        size = rough_percent(more - fewer, before)
    return f"; {size} {'more' if now > before else 'fewer'} than {than} ({now - before:+,})"
