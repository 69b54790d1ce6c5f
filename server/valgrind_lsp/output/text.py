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
from valgrind_lsp.model.words import listed, percent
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
DETAILED = 25  # With more rows than this, smaller ones are shown too.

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
            for depth, node in _Tree(view, top).rows(root.children(), 1):
                has_estimate |= node.has_estimate
                name = plain(node.label, _ROW_STYLES.get(node.icon, ""))
                figures = plain(node.description, "cyan")
                console.print(Text.assemble("  " * depth, name, "  ", figures))
            console.print()
    if has_estimate:
        console.print(plain(ESTIMATE, "dim"))


class _Tree:
    """As many rows as there is room for. The others of each list are one row."""

    def __init__(self, view: View, top: int) -> None:
        self._view, self._top, self._room = view, top, LINES_PER_ROW * top
        self._least = min(LEAST_WEIGHT, LEAST_WEIGHT * DETAILED / top)

    def rows(self, nodes: Sequence[Node], depth: int) -> Iterator[tuple[int, Node]]:
        waiting, rest, shown = list(reversed(nodes)), [], 0
        while waiting:
            node = waiting.pop()
            is_small = node.weight is not None and abs(node.weight) < self._least
            # A list at the top keeps its rows, so that a long first branch hides no second.
            if is_small or shown >= self._top or (self._room <= 0 and depth > 1):
                rest.append(node)
            elif node.stands_for > 1 and node.children:
                waiting += reversed(node.children())
            else:
                shown, self._room = shown + 1, self._room - 1
                yield depth, node.numbered()
                yield from self._below(node, depth)
        if len(rest) == 1 and rest[0].stands_for == 1:
            yield depth, rest[0].numbered()
        elif rest:
            weights = [each.weight for each in rest if each.weight is not None]
            count = sum(each.stands_for for each in rest)
            changes = [each.change for each in rest if each.change is not None]
            figure = (
                percent(sum(weights), 1) if weights else f"{sum(changes):+,}" if changes else ""
            )
            yield depth, Node(f"{count:,} more", figure, icon="library")

    def _below(self, node: Node, depth: int) -> Iterator[tuple[int, Node]]:
        if node.children is None or depth >= self._view.printed_depth or self._room <= 0:
            return
        # A library call matters for its total, unless it calls back into the user's code.
        if node.icon != "library" or self._view.prints_libraries or self._calls_back(node):
            yield from self.rows(node.children(), depth + 1)

    def _calls_back(self, node: Node) -> bool:
        found = [node]
        for each in islice(found, MAX_LOOKAHEAD):
            below = each.children() if each.children else ()
            found += (child for child in below if (child.weight or 0) >= self._least)
            if any(child.icon != "library" for child in found):
                return True
        return False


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
