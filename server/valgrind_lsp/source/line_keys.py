"""Know a line again by its text, when the source that a result was made from is not kept."""

from collections import defaultdict
from collections.abc import Mapping

from valgrind_lsp.source.text import line_at, split_lines
from valgrind_lsp.workspace.folders import digest

_LENGTH = 8


def line_key(line: str) -> str:
    return digest(*line.split())[:_LENGTH]


def is_edited(text: str, keys: Mapping[int, str]) -> bool:
    return any(line_key(line_at(text, line)) != key[:_LENGTH] for line, key in keys.items())


def as_it_was(text: str, keys: Mapping[int, str]) -> str:
    """The text with the lines that have keys back at their numbers. What is unknown is empty."""
    lines, by_key = split_lines(text), defaultdict(list)
    for number, line in enumerate(lines, 1):
        by_key[line_key(line)].append(number)
    was: dict[int, str] = {}
    last = shift = 0
    for then, key in sorted(keys.items()):
        if found := by_key.get(key[:_LENGTH]):
            now = min(found, key=lambda number: abs(number - then - shift))
            # What lies between two lines that moved together has moved with them.
            start = last + 1 if now - then == shift else then
            last, shift = then, now - then
            was |= {
                n: lines[n + shift - 1]
                for n in range(start, then + 1)
                if n == then or n not in keys
            }
    was |= {
        n: lines[n + shift - 1] for n in range(last + 1, len(lines) - shift + 1) if n not in keys
    }
    return "\n".join(was.get(number, "") for number in range(1, max(was, default=0) + 1))
