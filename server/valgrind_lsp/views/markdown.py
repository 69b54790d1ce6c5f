"""Markdown in which text from a program, a path or a report stays text, and its plain form."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from valgrind_lsp.model.stack import Location

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_PUNCTUATION = re.compile(r"([\\`*_\[\]<>|~&#!$]|:(?=//)|(?<=www)\.|@)")
_ROW = re.compile(r"^\| (?![-:]+ \|).*", re.MULTILINE)  # Of a table, but not its rule.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def escaped(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\1", _CONTROLS.sub(" ", text))


def code(text: str) -> str:
    text = _CONTROLS.sub(" ", text)
    fence = "`" * (1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence}{text}{fence}" if len(fence) == 1 else f"{fence} {text} {fence}"


def block(line: str, language: str) -> str:
    line = _CONTROLS.sub(" ", line)
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", line)), default=0))
    return f"{fence}{language}\n{line}\n{fence}"


def prose(sentence: str) -> str:
    """One of our sentences, in which backticks surround code."""
    parts = re.split(r"`([^`]+)`", sentence)
    return "".join(code(part) if index % 2 else escaped(part) for index, part in enumerate(parts))


def link(label: str, location: Location) -> str:
    """`label` is Markdown already."""
    return f"[{label}]({location.path.as_uri()}#L{location.line})"


def with_column_gaps(text: str) -> str:
    """For an editor that draws tables as HTML, with no space between their columns."""
    return _ROW.sub(lambda row: row[0].replace(" | ", " | &emsp;"), text)


def table(heads: Sequence[str], alignments: str, rows: Iterable[Sequence[str]]) -> str:
    """`alignments` has an `l` or an `r` for each column. The cells are Markdown already.

    They are padded, because Neovim and Helix show a table's source.
    """
    columns = []
    for side, *cells in zip(alignments, heads, *rows, strict=True):
        texts = [re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in cells]
        width = max(3, *map(len, texts))
        pad, dashes = str.ljust if side == "l" else str.rjust, "-" * (width - 1)
        head, *body = (pad(text, width) for text in texts)
        columns.append([head, f":{dashes}" if side == "l" else f"{dashes}:", *body])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def with_quotes(sentence: str) -> str:
    """One of our sentences, with quotes instead of the backticks that surround its code."""
    return re.sub(r"`([^`\n]+)`", r"'\1'", sentence)


def as_plain_text(markdown: str) -> str:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # It refuses `file:`.
    return _text(SyntaxTreeNode(parser.parse(markdown)))


def _text(node: "SyntaxTreeNode") -> str:
    match node.type:
        case "root":
            return "\n\n".join(map(_text, node.children))
        case "bullet_list":
            return "\n".join(f"  {_text(item)}" for item in node.children)
        case "table":
            return _table([row for part in node.children for row in part.children])
        case "fence":
            return f"    {node.content.rstrip()}"
        case "hr":
            return "─" * 20
        case "softbreak" | "hardbreak":
            return "\n"
    return "".join(map(_text, node.children)) if node.children else node.content


def _table(rows: list["SyntaxTreeNode"]) -> str:
    columns = []
    for cells in zip(*(row.children for row in rows), strict=True):
        texts = [_text(cell) for cell in cells]
        pad = str.rjust if "right" in str(cells[0].attrs.get("style")) else str.ljust
        columns.append([pad(text, max(map(len, texts))) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
