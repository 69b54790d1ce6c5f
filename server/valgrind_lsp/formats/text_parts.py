"""What several of Valgrind's text formats share: frames, and the program's command."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from valgrind_lsp.model.stack import Frame

COLOUR = re.compile(r"\x1b\[[\d;]*m")
# A real header never comes between `cmd:` and the one that those tools write next.
_COMMAND = (
    rb"(?:desc:.*\n)*cmd:"
    rb"(?P<words>.*\n(?!(?:positions|pid|part|thread|creator|version|desc|event):)(?s:.*?))"
    rb"(?<=\n)(?=%b)"
)


@lru_cache(maxsize=16_384)
def parse_frame(text: str) -> Frame:
    """Split `NAME (FILE:LINE)` or `NAME (in OBJECT)`. Either half may hold brackets."""
    start = _place_start(text)
    name, place = (text[:start], text[start + 2 : -1]) if start >= 0 else (text, "")
    function = None if name == "???" else name
    if place.startswith("in "):
        return Frame(function, object=place.removeprefix("in "))
    if source := re.fullmatch(r"([^\0]+):(\d{1,9})", place):
        return Frame(function, path=Path(source[1]), line=int(source[2]))
    return Frame(None if text == "???" else text)


def _place_start(text: str) -> int:
    if not text.endswith(")"):
        return -1
    if absolute := re.search(r" \((in )?/", text):
        return absolute.start()
    depth = 0
    for index in range(len(text) - 1, 0, -1):
        depth += {")": 1, "(": -1}.get(text[index], 0)
        if depth == 0:
            return index - 1 if text[index - 1] == " " else -1
    return -1


def with_command_on_one_line(blocks: Iterator[bytes], next_header: bytes) -> Iterator[bytes]:
    """`next_header` is a pattern. Blank lines keep the numbers of later lines as they were."""
    first = next(blocks, b"")
    if found := re.match(_COMMAND % next_header, first):
        words = found["words"]
        line = words[:-1].replace(b"\n", b" ") + b"\n" * words.count(b"\n")
        first = first[: found.start("words")] + line + first[found.end() :]
    if first:
        yield first
    yield from blocks
