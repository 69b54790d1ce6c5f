"""Our Markdown as text to be read as it is, for an editor that cannot render it."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode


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
