"""The XML that memcheck, helgrind and DRD write.

Nine tenths of a large report is stacks, made of the same few frames. They are taken out before the
parser sees them, and each distinct frame is parsed once.

Invariant: no entity is expanded, and nothing is fetched.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from sys import intern
from typing import BinaryIO

from lxml import etree
from msgspec import structs

from valgrind_lsp.formats.limits import BLOCK_BYTES, HEAD_BYTES, count_in, line_in, within
from valgrind_lsp.formats.suppressions import parse_suppression
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Detail, Error, FatalSignal, Leak, Report, Summary, Suppression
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

_SECTIONS = (
    *("protocoltool", "tool", "preamble", "pid", "ppid", "args", "logfilequalifier"),
    *("error", "fatal_signal", "clientmsg", "pair", "valgrindoutput"),
    *("status", "leak_summary", "error_summary"),
)
_NEW_FAILED = "new/new[] failed and should throw an exception"
_LOST = {"Leak_DefinitelyLost": "definitely_lost", "Leak_PossiblyLost": "possibly_lost"}
_DRD_SEGMENTS = {
    "other_segment_start": "Other segment start",
    "other_segment_end": "Other segment end",
    "allocation_context": "Allocation context:",
    "first_observed_at": "It was first observed at:",
}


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


def read_xml(stream: BinaryIO) -> Report:
    reader = _Reader(stacks := Stacks())
    try:
        for section in sections(stream, _SECTIONS, stacks):
            reader.take(section)
    except etree.XMLSyntaxError as error:
        if reader.report.tool is None:
            raise Problem(f"its XML is malformed: {error.msg}") from None
    except ValueError as error:
        raise Problem(f"it holds a bad number: {error}") from None
    return reader.finish()


class _Reader:
    def __init__(self, stacks: Stacks) -> None:
        self._stack = stacks.of
        self.report = Report()
        self._errors: list[tuple[str, Error]] = []
        self._counts: dict[str, int] = {}
        self._summary = Summary()
        self._tracks_descriptors = self._descriptors_are_next = False

    def take(self, section: Element) -> None:
        report = self.report
        if self._descriptors_are_next:
            self._take_descriptors(section.getroottree().getroot())
        match section.tag:
            case "error":
                self._errors.append(self._error(section))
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
                self.report = replace(report, rank=count_in(rank) if rank.isdecimal() else None)
            case "args":
                command = tuple(word.text or "" for word in section.iterfind("argv/*"))
                flags = [word.text or "" for word in section.iterfind("vargv/arg")]
                self.report = replace(report, command=command, leaks_left_out_by=_hiding(flags))
                self._tracks_descriptors = any("track-fds=" in flag for flag in flags)
            case "status" if section.findtext("state") == "FINISHED":
                self._descriptors_are_next = self._tracks_descriptors
                self.report = replace(report, errors_before_exit=len(self._errors))
            case "leak_summary":
                for kind, tag in _LOST.items():
                    size, blocks = (_total(section, f"{tag}/{n}") for n in ("bytes", "blocks"))
                    self._summary.lost[kind] = Leak(size, blocks)
            case "error_summary":
                errors, contexts = _total(section, "errors"), _total(section, "error_contexts")
                self._summary = replace(self._summary, errors=errors, contexts=contexts)
            case "fatal_signal":
                address = section.findtext("siaddr")
                signal = FatalSignal(
                    section.findtext("signame", "a signal"),
                    self._stack(section.find("stack")),
                    int(address, 16) if address else None,
                    section.findtext("event", "").startswith("Bad permissions"),
                )
                self.report = replace(report, signal=signal)
            case "clientmsg" if _NEW_FAILED in section.findtext("text", ""):
                self.report = replace(report, new_failed=True)
            case "pair":
                fields = _fields(section)
                counts = self._counts if "unique" in fields else report.suppressed
                counts[fields.get("unique") or fields.get("name", "")] = count_in(
                    fields.get("count", "1")
                )
            case "valgrindoutput":
                self.report = replace(report, complete=True)

    def finish(self) -> Report:
        counts = self._counts
        errors = (
            structs.replace(e, count=counts[u]) if u in counts else e for u, e in self._errors
        )
        summary = self._summary
        read = {unique for unique, error in self._errors if not error.leak}
        if counts.keys() - read:
            # Every version lists its errors by number, though not its leaks.
            contexts = len(read | counts.keys())
            total = sum(counts.values()) + len(read - counts.keys())
            summary = replace(summary, errors=total, contexts=contexts, counts_leaks=False)
        totals = summary.unlisted_leaks(error for _, error in self._errors)
        return replace(self.report, errors=(*errors, *totals), summary=summary)

    def _take_descriptors(self, root: Element) -> None:
        """An older Valgrind gives only a bare stack for each descriptor that was left open."""
        self._descriptors_are_next = False
        for index, stack in enumerate(takewhile(lambda child: child.tag == "stack", root)):
            error = Error("FdNotClosed", "Open file descriptor", self._stack(stack))
            self._errors.append((f"descriptor {index}", error))

    def _error(self, element: Element) -> tuple[str, Error]:
        """With the number by which its count comes later."""
        unique, kind, leak, suppression = "", "", None, None
        # A stack belongs to the sentence before it, and a sentence may have none.
        parts = [Detail("")]
        for child in element:
            match child.tag:
                case "unique":
                    unique = child.text or ""
                case "kind":
                    kind = intern((child.text or "").strip())
                case "what" | "xwhat" | "auxwhat" | "xauxwhat" as tag:
                    fields = _fields(child)
                    text = " ".join((fields.get("text") or child.text or "").split())
                    if "aux" in tag or parts[0].text:
                        parts.append(Detail(text))
                    else:
                        parts[0] = Detail(text, parts[0].stack)
                    if leaked := fields.get("leakedbytes"):
                        leak = Leak(count_in(leaked), count_in(fields.get("leakedblocks", "1")))
                case "stack" if parts[-1].stack:
                    parts.append(Detail("", self._stack(child)))
                case "stack":
                    parts[-1] = Detail(parts[-1].text, self._stack(child))
                case "suppression":
                    suppression = _suppression(child.findtext("rawtext", ""))
                case str(tag) if tag in _DRD_SEGMENTS:
                    parts.append(Detail(_DRD_SEGMENTS[tag], self._stack(child.find("stack"))))
        first, *details = parts
        return unique, Error(
            kind or "Unknown",
            first.text,
            first.stack,
            tuple(details),
            1,
            leak,
            suppression,
            self.report.signal is not None,
        )


def _hiding(flags: Sequence[str]) -> str | None:
    """The flag that keeps lost blocks out of the report. The last one wins."""
    kinds = [flag for flag in flags if flag.startswith("--show-leak-kinds=")]
    return kinds[-1] if kinds and not re.search("definite|all", kinds[-1]) else None


def _suppression(raw: str) -> Suppression | None:
    lines = [line.strip() for line in raw.strip().split("\n")][2:-1]  # Less its braces and name.
    return parse_suppression(lines) if lines else None


def _total(summary: Element, path: str) -> int:
    """A search that the program asks for may add the change, as in `5 (+5)`."""
    return count_in(summary.findtext(path, "0").partition("(")[0])


def _fields(element: Element) -> dict[object, str]:
    return {child.tag: child.text or "" for child in element}
