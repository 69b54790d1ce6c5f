"""The XML that memcheck, helgrind and DRD write."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from lxml import etree

from valgrind_lsp.formats.suppressions import parse_suppression
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Detail, Error, FatalSignal, Leak, Report, Suppression
from valgrind_lsp.model.stack import Frame, Stack
from valgrind_lsp.model.words import number

Element = etree._Element

_CHUNK_BYTES = 256 * 1024
_ROOT = "valgrindoutput"
_SECTIONS = (
    *("protocoltool", "tool", "preamble", "pid", "ppid", "args", "logfilequalifier"),
    *("error", "fatal_signal", "errorcounts", "suppcounts"),
)
# Valgrind copies control bytes from arguments and paths, which XML forbids.
_CONTROLS = bytes(byte for byte in range(32) if byte not in b"\t\n\r")
_DRD_SEGMENTS = {
    "other_segment_start": "Other segment start",
    "other_segment_end": "Other segment end",
    "allocation_context": "Allocation context:",
    "first_observed_at": "It was first observed at:",
}


def read_xml(stream: BinaryIO) -> Report:
    reader = _Reader()
    try:
        for section in _sections(stream):
            reader.take(section)
    except etree.XMLSyntaxError as error:
        if reader.report.tool is None:
            raise Problem(f"its XML is malformed: {error.msg}") from None
    except ValueError as error:
        raise Problem(f"it holds a bad number: {error}") from None
    return reader.finish()


def _sections(stream: BinaryIO) -> Iterator[Element]:
    """Each finished child of the root, and then the root if it is closed."""
    parser = etree.XMLPullParser(
        events=("end",), tag=(_ROOT, *_SECTIONS), resolve_entities=False, no_network=True
    )
    decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
    first = True
    while chunk := stream.read(_CHUNK_BYTES):
        text = decoder.decode(chunk.translate(None, _CONTROLS))
        try:
            parser.feed((text.lstrip() if first else text).encode())
        finally:  # What came before a syntax error is good.
            for _, element in parser.read_events():
                assert isinstance(element, Element)
                parent = element.getparent()
                if parent is None:
                    yield element
                elif parent.tag == _ROOT:
                    yield element
                    parent.remove(element)
        first = False


class _Reader:
    def __init__(self) -> None:
        self.report = Report()
        self._errors: list[tuple[str, Error]] = []
        self._counts: dict[str, int] = {}
        self._frames: dict[tuple[str | None, ...], Frame] = {}

    def take(self, section: Element) -> None:
        report = self.report
        match section.tag:
            case "error":
                self._errors.append((section.findtext("unique", ""), self._error(section)))
            case "protocoltool" | "tool":
                self.report = replace(report, tool=(section.text or "").strip())
            case "preamble":
                version = re.search(r"Valgrind-(\S+)", " ".join(section.itertext()))
                self.report = replace(report, valgrind_version=version[1] if version else None)
            case "pid":
                self.report = replace(report, pid=int(section.text or ""))
            case "ppid":
                self.report = replace(report, parent_pid=int(section.text or ""))
            case "logfilequalifier" if re.search("RANK|PROCID", section.findtext("var", "")):
                rank = section.findtext("value", "").strip()
                self.report = replace(report, rank=int(rank) if rank.isdecimal() else None)
            case "args":
                command = tuple(word.text or "" for word in section.iterfind("argv/*"))
                self.report = replace(report, command=command)
            case "fatal_signal":
                address = section.findtext("siaddr")
                signal = FatalSignal(
                    section.findtext("signame", "a signal"),
                    self._stack(section.find("stack")),
                    int(address, 16) if address else None,
                    section.findtext("event", "").startswith("Bad permissions"),
                )
                self.report = replace(report, signal=signal)
            case "errorcounts":
                self._counts |= _counts(section, "unique")
            case "suppcounts":
                self.report = replace(report, suppressed=_counts(section, "name"))
            case "valgrindoutput":
                self.report = replace(report, complete=True)

    def finish(self) -> Report:
        errors = (replace(e, count=self._counts.get(unique, 1)) for unique, e in self._errors)
        return replace(self.report, errors=tuple(errors))

    def _error(self, element: Element) -> Error:
        # A stack belongs to the sentence before it, and a sentence may have none.
        parts = [Detail("")]
        for child in element:
            match child.tag:
                case "what" | "xwhat" if not parts[0].text:
                    parts[0] = replace(parts[0], text=_sentence(child))
                case "auxwhat" | "xauxwhat" | "what":
                    parts.append(Detail(_sentence(child)))
                case "stack" if parts[-1].stack:
                    parts.append(Detail("", self._stack(child)))
                case "stack":
                    parts[-1] = replace(parts[-1], stack=self._stack(child))
                case str(tag) if tag in _DRD_SEGMENTS:
                    parts.append(Detail(_DRD_SEGMENTS[tag], self._stack(child.find("stack"))))
        leaked = element.findtext("xwhat/leakedbytes")
        blocks = element.findtext("xwhat/leakedblocks", "1")
        return Error(
            kind=element.findtext("kind", "").strip() or "Unknown",
            text=parts[0].text,
            stack=parts[0].stack,
            details=tuple(parts[1:]),
            leak=Leak(number(leaked), number(blocks)) if leaked else None,
            suppression=_suppression(element.findtext("suppression/rawtext", "")),
        )

    def _stack(self, element: Element | None) -> Stack:
        return () if element is None else tuple(map(self._frame, element.iterchildren("frame")))

    def _frame(self, element: Element) -> Frame:
        """A large report repeats a few frames endlessly, so each is made once."""
        key = tuple([child.text for child in element])
        if key not in self._frames:
            file, line = element.findtext("file"), element.findtext("line")
            self._frames[key] = Frame(
                function=element.findtext("fn"),
                object=element.findtext("obj"),
                path=Path(element.findtext("dir", ""), file) if file else None,
                line=int(line) if file and line else None,
            )
        return self._frames[key]


def _suppression(raw: str) -> Suppression | None:
    lines = [line.strip() for line in raw.strip().split("\n")][2:-1]  # Less its braces and name.
    return parse_suppression(lines) if lines else None


def _sentence(element: Element) -> str:
    return " ".join((element.findtext("text") or element.text or "").split())


def _counts(section: Element, key: str) -> dict[str, int]:
    return {
        pair.findtext(key, ""): number(pair.findtext("count", "1"))
        for pair in section.iterchildren("pair")
    }
