"""Printing in which text from a program, a path or a report stays text."""

import re
import sys
from typing import IO

import msgspec
from rich.console import Console
from rich.text import Text

from valgrind_lsp.model.words import encodable

_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def console(file: IO[str]) -> Console:
    return Console(file=file, highlight=False, markup=False, emoji=False, soft_wrap=True)


def plain(text: str, style: str = "") -> Text:
    """Each control character becomes one visible one, so that columns keep their places."""
    return Text(_CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text), style)


def complain(message: str) -> None:
    console(sys.stderr).print(Text.assemble(("valgrind-lsp: ", "bold red"), plain(message)))


def print_json(value: object) -> None:
    data = msgspec.json.encode(value, enc_hook=encodable)
    sys.stdout.buffer.write(msgspec.json.format(data, indent=2) + b"\n")
