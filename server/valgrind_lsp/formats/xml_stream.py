"""Valgrind's XML as a stream of small elements.

Nine tenths of a large report is stacks, made of the same few frames. They are taken out before the
parser sees them, and each distinct frame is parsed once.

Invariant: no entity is expanded, and nothing is fetched.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import BinaryIO

from lxml import etree

from valgrind_lsp.formats.limits import BLOCK_BYTES, HEAD_BYTES, line_in, within
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Frame, Stack

Element = etree._Element

MAX_ELEMENT_BYTES = 8 * 1024**2
MAX_DEPTH = 256  # libxml2 enforces it.

# Valgrind copies control bytes from arguments and paths, which XML forbids.
_CONTROLS = bytes(byte for byte in range(32) if byte not in b"\t\n\r")
# It also copies the names of threads, open files and sockets without escaping them.
_UNESCAPED = re.compile(
    rb"<(threadname|path|what(?=>Open |>File descriptor ))>((?:(?!<\1>).){0,5000}?)</\1>", re.DOTALL
)


class Stacks:
    def __init__(self) -> None:
        self._taken: dict[str, Stack] = {}
        self._count = 0
        self._frame_in = cache(_frame_in)

    def taken_from(self, xml: bytes) -> bytes:
        """Replace each complete stack in the XML with a number, which `of` turns back into it."""
        first, *others = xml.split(b"<stack>")
        return b"<stack>".join([first, *map(self._taken_from_start, others)])

    def of(self, element: Element | None) -> Stack:
        if element is None:
            return ()
        return self._taken.pop(element.text or "", None) or tuple(
            map(_frame, element.iterchildren("frame"))
        )

    def _taken_from_start(self, xml: bytes) -> bytes:
        *frames, rest = xml.split(b"</frame>")
        if not frames or not rest.lstrip().startswith(b"</stack>"):
            return xml
        try:
            stack = tuple(map(self._frame_in, frames))
        except (etree.XMLSyntaxError, ValueError):
            return xml  # The parser will meet the fault in its turn, after the errors before it.
        self._count += 1
        self._taken[str(self._count)] = stack
        return b"%d%b" % (self._count, rest.lstrip())


def sections(stream: BinaryIO, tags: Sequence[str], stacks: Stacks) -> Iterator[Element]:
    """Each finished element with one of these tags, except those that are a part of another."""
    parser = etree.XMLPullParser(
        events=("end",), tag=tags, resolve_entities=False, no_network=True, remove_blank_text=True
    )
    decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
    is_first, is_checked, unfinished_bytes = True, False, 0
    # A chunk ends with its line, so that no name is split.
    while chunk := stream.read(BLOCK_BYTES) + stream.readline(HEAD_BYTES):
        unfinished_bytes = within(
            unfinished_bytes + len(chunk), MAX_ELEMENT_BYTES, "an XML element"
        )
        xml = _UNESCAPED.sub(_escaped, stacks.taken_from(chunk))
        text = decoder.decode(xml.translate(None, _CONTROLS))
        try:
            parser.feed((text.lstrip() if is_first else text).encode())
        except etree.XMLSyntaxError as error:
            if "Excessive depth" in error.msg:
                raise Problem(f"its XML is nested deeper than the limit of {MAX_DEPTH}") from None
            raise
        finally:  # What came before a syntax error is good.
            for _, element in parser.read_events():
                assert isinstance(element, Element)
                # Even unresolved, an entity's elements would come as events.
                if not is_checked and element.getroottree().docinfo.doctype:
                    raise Problem("its XML has a DOCTYPE, which Valgrind never writes")
                is_checked, parent = True, element.getparent()
                if parent is None or parent.tag in ("valgrindoutput", "errorcounts", "suppcounts"):
                    yield element
                    unfinished_bytes = 0
                    if parent is not None:
                        del parent[: parent.index(element) + 1]
        is_first = False


def _escaped(element: re.Match[bytes]) -> bytes:
    text = re.sub(rb"&(?!amp;|lt;|gt;)", b"&amp;", element[2])
    text = text.replace(b"<", b"&lt;").replace(b">", b"&gt;")
    return b"<%b>%b</%b>" % (element[1], text, element[1])


def _frame_in(unclosed: bytes) -> Frame:
    text = unclosed.translate(None, _CONTROLS).decode(errors="replace").strip()
    if not text.startswith("<frame>"):
        raise ValueError(text)
    return _frame(etree.fromstring(f"{text}</frame>"))


def _frame(element: Element) -> Frame:
    file, line = element.findtext("file"), element.findtext("line")
    return Frame(
        function=element.findtext("fn"),
        object=element.findtext("obj"),
        path=Path(element.findtext("dir", ""), file) if file else None,
        line=line_in(line) if file and line else None,
    )
