"""The edit that evens out an unbalanced OpenMP loop."""

import re
from pathlib import Path

from valgrind_lsp.model.finding import Finding, Span
from valgrind_lsp.present.fixes import Fix, LineEdit
from valgrind_lsp.source.directives import directives_in
from valgrind_lsp.source.text import line_at

_SCHEDULE = re.compile(r"(?i)schedule\s*\([^)]*\)")
_TRAILER = re.compile(r"\s*(//.*|/\*.*|\\|&|(?<=\s)!(?!\$).*)?\s*$")
_IN_TURN, _ON_DEMAND = "schedule(static, 1)", "schedule(dynamic)"


def schedule_fixes(finding: Finding, path: Path, text: str, line: int) -> list[Fix]:
    edit = _edit(path, text, line) if finding.kind == "UnbalancedLoop" else None
    return [Fix(f"Use {edit[2].strip()}", path, (LineEdit(*edit),))] if edit else []


def _edit(path: Path, text: str, line: int) -> tuple[int, Span, str] | None:
    """Line, span and replacement, for the one loop of the region that starts on `line`."""
    directives = directives_in(path, text)
    region = next((each for each in directives if each.line == line), None)
    loops = [
        d
        for d in directives
        if region
        and line <= d.line <= region.end_line
        and {"for", "do"} & set(d.words)
        and "end" not in d.words
    ]
    if len(loops) != 1 or re.search(r"(?i)dynamic|guided", loops[0].text):
        return None
    for number in range(loops[0].line, loops[0].last_line + 1):
        if old := _SCHEDULE.search(line_at(text, number)):
            is_in_turn = old[0].replace(" ", "").lower() == _IN_TURN.replace(" ", "")
            return number, Span(*old.span()), _ON_DEMAND if is_in_turn else _IN_TURN
    last = line_at(text, loops[0].last_line)
    end = min(match.start() for match in _TRAILER.finditer(last))
    return loops[0].last_line, Span(end, end), f" {_IN_TURN}"
