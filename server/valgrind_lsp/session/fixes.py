"""The quick fixes to offer on some lines of a file."""

from collections.abc import Iterator
from pathlib import Path

from valgrind_lsp.findings.fixes import Fix, repair_as_fix
from valgrind_lsp.session.marks import Mark, Marks
from valgrind_lsp.tools.openmp.fixes import schedule_fixes, sharing_fixes

MAX_FIXED_MARKS = 20  # A selection may hold a thousand.


def fixes_on(marks: Marks, path: Path, lines: range) -> dict[Fix, Mark]:
    """Those of the marks on these lines, and those that would edit these lines."""
    here = marks.on_lines(path, lines)[:MAX_FIXED_MARKS]
    found = [(fix, mark) for mark in here for fix in _fixes(marks, mark)]
    for mark in marks.all():
        if mark.finding.repair and mark.finding.repair.path == path:
            fixes = _fixes(marks, mark)
            found += ((fix, mark) for fix in fixes if any(e.line in lines for e in fix.edits))
    distinct: dict[Fix, Mark] = {}
    for fix, mark in found:
        distinct.setdefault(fix, mark)
    return distinct


def _fixes(marks: Marks, mark: Mark) -> Iterator[Fix]:
    if mark.place.changed:
        return
    finding, path, line = mark.finding, mark.place.path, mark.place.line
    if repair := finding.repair:
        yield from filter(None, [repair_as_fix(repair, marks.text_of(repair.path, mark.result))])
    text = marks.text_of(path, mark.result)
    yield from sharing_fixes(finding, path, text, line)
    yield from schedule_fixes(finding, path, text, line)
