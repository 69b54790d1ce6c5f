"""Printing in which text from a program, a path or a report stays text."""

import sys
from typing import IO

import msgspec
from rich.console import Console
from rich.text import Text

from valgrind_lsp.model.words import encodable
from valgrind_lsp.views.terminal import plain


def console(file: IO[str]) -> Console:
    return Console(file=file, highlight=False, markup=False, emoji=False, soft_wrap=True)


def complain(message: str) -> None:
    console(sys.stderr).print(Text.assemble(("valgrind-lsp: ", "bold red"), plain(message)))


def print_json(value: object) -> None:
    data = msgspec.json.encode(value, enc_hook=encodable)
    sys.stdout.buffer.write(msgspec.json.format(data, indent=2) + b"\n")
