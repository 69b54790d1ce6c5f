"""Text for a terminal, in which words from a program, a path or a report stay text."""

import re

from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    """Each control character becomes one visible one, so that columns keep their places."""
    return Text(_CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text), style)
