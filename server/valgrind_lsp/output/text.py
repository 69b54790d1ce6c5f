"""A result as a compiler would print it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from valgrind_lsp.model.finding import Finding, Severity
from valgrind_lsp.model.notes import FrontEnd
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location, Span, Stack
from valgrind_lsp.model.status import Status
from valgrind_lsp.model.words import listed
from valgrind_lsp.output.summary import summary_with_reach
from valgrind_lsp.source.text import line_at
from valgrind_lsp.views.presenter import ONE_SCREEN, View, presenter_for, views_of
from valgrind_lsp.views.stacks import function_of, place_of, without_start_up
from valgrind_lsp.views.terminal import plain
from valgrind_lsp.views.tree import ESTIMATE, Node
from valgrind_lsp.workspace.workspace import label

LINES_PER_ROW = 4  # A tree may have this many lines for each row of a table.
MAX_LOOKAHEAD = 80
LEAST_WEIGHT = 0.01

_ROW_STYLES = {"hot": "bold red", "loop": "yellow", "library": "dim"}

MAX_FINDINGS = 200
MAX_FRAMES = 12
MAX_EXCERPT = 240

_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "bold magenta",
    Severity.INFORMATION: "bold blue",
    Severity.HINT: "bold green",
}
_NOTE = "bold cyan"


def print_trees(console: Console, views: Iterable[View], top: int) -> None:
    has_estimate = False
    for view in views:
        root = view.node
        if view.printed_depth and root.children and (top > ONE_SCREEN or not view.is_detail):
            console.print(
                Text.assemble(plain(root.label, "bold"), "  ", plain(root.description, "dim"))
            )
            for depth, node in islice(_rows(root.children(), 1, view, top), LINES_PER_ROW * top):
                has_estimate |= node.has_estimate
                name = plain(node.label, _ROW_STYLES.get(node.icon, ""))
                figures = plain(node.description, "cyan")
                console.print(Text.assemble("  " * depth, name, "  ", figures))
            console.print()
    if has_estimate:
        console.print(plain(ESTIMATE, "dim"))


def _rows(nodes: Sequence[Node], depth: int, view: View, top: int) -> Iterator[tuple[int, Node]]:
    for node in [node for node in nodes if node.weight >= LEAST_WEIGHT][:top]:
        yield depth, node
        if node.children is None or depth >= view.printed_depth:
            continue
        below = _rows(node.children(), depth + 1, view, top)
        if node.icon != "library" or view.prints_libraries:
            yield from below
            continue
        # A library call matters for its total, unless it calls back into the user's code.
        ahead = list(islice(below, MAX_LOOKAHEAD))
        if any(each.icon != "library" for _, each in ahead):
            yield from ahead


def print_result(
    console: Console, result: Result, event: str, baseline: Result | None, top: int
) -> None:
    if result.status is Status.FAILED:
        return  # Standard error has the reason.
    print_findings(console, result)
    if measurement := result.measurement:
        for line in presenter_for(measurement).text(result, measurement, event, top):
            console.print(line)
        print_trees(console, views_of(result, event, baseline), top)
    _print_closing(console, result)


def print_verdict(console: Console, result: Result) -> None:
    """All that explains the exit status, without a profile's tables."""
    if result.status is not Status.FAILED:
        print_findings(console, result)
        _print_closing(console, result)


def _print_closing(console: Console, result: Result) -> None:
    for note in result.notes:
        console.print(Text.assemble(("note: ", _NOTE), plain(note.worded(FrontEnd.COMMAND_LINE))))
    is_clean = result.status is Status.COMPLETED and not result.has_faults
    style = "bold green" if is_clean and not result.run.missed else "bold"
    console.print(plain(summary_with_reach(result), style))


def print_findings(console: Console, result: Result) -> None:
    shown = [finding for finding in result.findings if finding.is_new is not False]
    for finding in shown[:MAX_FINDINGS]:
        console.print(Text("\n").join(_finding(finding, result)), end="\n\n")
    if (hidden := len(shown) - MAX_FINDINGS) > 0:
        console.print(f"{hidden:,} more findings are not shown; --format json has them all.\n")
    known = [finding for finding in result.findings if finding.is_new is False]
    for word, findings in (("still there", known), ("fixed", result.findings.fixed or ())):
        for finding in findings[:MAX_FINDINGS]:
            place = _place(finding.location, finding.span, result)
            console.print(
                Text.assemble(place, (f"{word}: ", "green"), plain(finding.message, "dim"))
            )


def _finding(finding: Finding, result: Result) -> list[Text]:
    style = _STYLES[finding.severity]
    lines = [
        Text.assemble(
            _place(finding.location, finding.span, result),
            (f"{finding.severity}: ", style),
            plain(finding.message, "bold"),
            plain(f" [{finding.kind}]", "dim"),
        ),
        *(_excerpt(finding.location, finding.span, result, style) or _stack(finding.stack, result)),
    ]
    for related in finding.related:
        place = _place(related.location, related.span, result)
        lines.append(Text.assemble(place, ("note: ", _NOTE), plain(related.message)))
        if related.stack:
            excerpt = _excerpt(related.location, related.span, result, _NOTE)
            lines += excerpt or _stack(related.stack, result)
    if finding.cases and finding.kind != "NonZeroExit":  # That one's message names it.
        lines.append(Text.assemble(("note: ", _NOTE), plain(f"in {listed(finding.cases)}")))
    if finding.advice:
        lines.append(Text.assemble(("help: ", _NOTE), plain(finding.advice)))
    return lines


def _place(location: Location | None, span: Span | None, result: Result) -> Text:
    if location is None:
        command = result.run.command
        return plain(f"{Path(command[0]).name if command else result.tool}: ", "bold")
    column = span.start + 1 if span else 1
    return plain(f"{label(location.path, Path.cwd())}:{location.line}:{column}: ", "bold")


def _excerpt(
    location: Location | None, span: Span | None, result: Result, style: str
) -> list[Text]:
    if location is None or span is None or location.path not in result.texts:
        return []
    source = line_at(result.texts[location.path], location.line).replace("\f", " ")
    skipped = max(span.start - MAX_EXCERPT // 2, 0)
    shown = plain(source[skipped : skipped + MAX_EXCERPT].rstrip()).plain
    start, end = (cell_len(shown[: at - skipped].expandtabs(4)) for at in (span.start, span.end))
    return [
        Text.assemble((f"{location.line:>5} | ", "dim"), shown.expandtabs(4)),
        Text.assemble(("      | ", "dim"), " " * start, ("^" + "~" * (end - start - 1), style)),
    ]


def _stack(stack: Stack, result: Result) -> list[Text]:
    return [
        plain(f"    {'by' if index else 'at'} {function_of(frame)}  {place_of(frame, result.root)}")
        for index, frame in enumerate(without_start_up(stack)[:MAX_FRAMES])
    ]
