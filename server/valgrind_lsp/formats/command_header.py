"""Cachegrind and massif copy the program's arguments into `cmd:`, with any newlines in them."""

import re
from collections.abc import Iterator

# A real header never comes between `cmd:` and the one that those tools write next.
_COMMAND = (
    rb"(?:desc:.*\n)*cmd:"
    rb"(?P<words>.*\n(?!(?:positions|pid|part|thread|creator|version|desc|event):)(?s:.*?))"
    rb"(?<=\n)(?=%b)"
)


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
