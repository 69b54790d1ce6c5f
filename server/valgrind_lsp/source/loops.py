"""Find the loops in a source file."""

import re
from dataclasses import dataclass

from tree_sitter import Node

from valgrind_lsp.source.syntax import Syntax, lines_of, text_of

_LOOPS = (
    *("for_statement", "for_range_loop", "while_statement", "do_statement", "do_loop"),
    *("for_expression", "while_expression", "loop_expression"),
)
_IRREGULAR = re.compile(
    r"\b(catch|setjmp|co_await|co_yield|(?i:concurrent))\s*\(|^\s*(?!default)\w+:\s*$", re.M
)
_LEAVES_EARLY = re.compile(r"\b(break|return|goto)\b")


@dataclass(frozen=True, slots=True)
class SourceLoop:
    line: int
    last_line: int
    heading: range  # The lines of a test that comes before the body. Empty if there is none.
    outer: "SourceLoop | None"
    lasting_counter: str | None  # Its counter, if that is declared outside it.
    is_divisible: bool  # It counts through a range, and its body uses the counter.
    exits_are_mixed: bool  # The body can leave from a line of the heading, as the test does.
    has_empty_body: bool
    has_lines_to_itself: bool  # Its heading starts a line, and its body the next.
    is_irregular: bool  # Control can come back into it in ways that jump counts do not show.
    ends_in_brace: bool

    @property
    def depth(self) -> int:
        return self.outer.depth + 1 if self.outer else 0

    def has_in_body(self, line: int) -> bool:
        is_closing = line == self.last_line and self.ends_in_brace
        return self.holds(line) and line not in self.heading and not is_closing

    def holds(self, line: int) -> bool:
        return self.line <= line <= self.last_line


def loops_in(syntax: Syntax) -> list[SourceLoop]:
    """The file's loops, each outer loop before those inside it."""
    found = []
    pending: list[tuple[Node, SourceLoop | None]] = [(syntax.root, None)]
    while pending:
        node, outer = pending.pop()
        # In Fortran, `do_statement` and `while_statement` are only parts of a heading.
        if node.type == "do_loop" or (node.type in _LOOPS and node.child_by_field_name("body")):
            found.append(outer := _loop(node, outer))
        elif node.type in ("lambda_expression", "closure_expression"):
            outer = None
        pending += [(child, outer) for child in reversed(node.named_children)]
    return found


def _loop(node: Node, outer: SourceLoop | None) -> SourceLoop:
    first = node.start_point[0] + 1
    body = node.child_by_field_name("body")
    split = body.start_byte if body else node.named_children[0].end_byte
    source, length = node.text or b"", split - node.start_byte
    heading, rest = source[:length].decode(), source[length:].decode()
    heading_lines = range(first, first + heading.rstrip().count("\n") + 1)
    is_endless = re.fullmatch(
        r"(?i)\s*(\w+:)?\s*(do|loop|while\s*\(\s*(1|true)\s*\)|for\s*\([^;]*;\s*;.*\))\s*", heading
    )
    before = node.prev_sibling
    starts_its_line = before is None or before.end_point[0] < node.start_point[0]
    counter = _counter(node, heading)
    shares_a_line = "\n" not in heading[len(heading.rstrip()) :]
    return SourceLoop(
        line=first,
        last_line=lines_of(node).stop - 1,
        heading=range(0) if is_endless else heading_lines,
        outer=outer,
        lasting_counter=counter
        if re.search(rf"(?i)(\(|\bdo[\s\d,]+)\s*{counter}\s*=", heading)
        else None,
        is_divisible=bool(counter and re.search(rf"(?i)\b{counter}\b", rest)),
        has_empty_body=not re.sub(r"(?s)//[^\n]*|/\*.*?\*/|continue|[{};\s]", "", rest),
        has_lines_to_itself=starts_its_line
        and bool(re.match(r"[ \t{]*(//.*)?\n", heading[len(heading.rstrip()) :] + rest)),
        is_irregular=bool(_IRREGULAR.search(heading + rest)),
        ends_in_brace=rest.rstrip().endswith("}") or node.type == "do_loop",
        exits_are_mixed=shares_a_line and bool(_LEAVES_EARLY.search(rest.partition("\n")[0])),
    )


def _counter(node: Node, heading: str) -> str | None:
    if named := node.child_by_field_name("declarator") or node.child_by_field_name("pattern"):
        names = re.findall(r"\w+", text_of(named))
        return str(names[-1]) if names else None
    if update := node.child_by_field_name("update"):
        step = re.match(r"(?:\+\+|--)\s*(\w+)|(\w+)\s*(?:\+\+|--|[-+]=)", text_of(update))
        return (step[1] or step[2]) if step else None
    counted = re.search(r"(?i)\bdo\s+(?:\d+\s*,?\s*)?(\w+)\s*=", heading)
    return counted[1] if counted and node.type == "do_loop" else None
