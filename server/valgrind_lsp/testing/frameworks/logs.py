"""What a framework says while its cases run, taken in as it comes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from lxml import etree

from valgrind_lsp.formats.text_parts import COLOUR
from valgrind_lsp.model.status import CaseStatus

Element = etree._Element

MAX_FAILURES = 1000
MAX_LINE_BYTES = 64 * 1024
MAX_PRINTED = 64 * 1024
MAX_WORDS = 400  # Characters, of one failure.


@dataclass(slots=True)
class Failure:
    """An assertion that failed, or an exception that left a case."""

    case: str  # Empty outside any case, as in a suite's set-up.
    file: str = ""
    line: int = 0
    words: str = ""

    def add(self, more: str) -> None:
        self.words = " ".join([self.words, *more.split()]).strip()[:MAX_WORDS]


@dataclass(frozen=True, slots=True)
class CaseReport:
    statuses: Mapping[str, CaseStatus] = field(default_factory=dict)  # In the order of their ends.
    running: str | None = None  # It started, and did not end.
    failures: tuple[Failure, ...] = ()  # Only of the cases that did not pass.
    has_crashed: bool = False  # The framework caught the signal that ended the running case.

    @property
    def failed(self) -> list[str]:
        ended = (name for name, status in self.statuses.items() if status.is_failure)
        return [*ended, *filter(None, [self.running])]


class CaseLog(ABC):
    def __init__(self) -> None:
        self.statuses: dict[str, CaseStatus] = {}
        self.running: str | None = None
        self.events = 0  # It grows whenever a case starts or ends.
        self.printed = ""  # What the cases printed, if the framework kept it from the output.
        self._failures: list[Failure] = []
        self._has_crashed = False

    @abstractmethod
    def feed(self, data: bytes) -> None: ...

    def excuses(self, exit_code: int) -> bool:
        """Whether the status is only our doing, and would be 0 in the project's own run."""
        return False

    def report(self) -> CaseReport:
        failed = {name for name, status in self.statuses.items() if status.is_failure}
        failures = (f for f in self._failures if f.case in failed or f.case in (self.running, ""))
        return CaseReport(dict(self.statuses), self.running, tuple(failures), self._has_crashed)

    def _start(self, name: str) -> None:
        self.running, self.events = name, self.events + 1

    def _end(self, status: CaseStatus) -> None:
        if (name := self.running) is not None:
            # Some frameworks let two cases have one name.
            if name not in self.statuses or status.is_failure:
                self.statuses[name] = status
            self.running, self.events = None, self.events + 1

    def _fail(self, file: str, line: str | None, case: str | None = None) -> Failure:
        failure = Failure(case or self.running or "", file, int(line or 0))
        if len(self._failures) < MAX_FAILURES:
            self._failures.append(failure)
        return failure


class LineLog(CaseLog):
    def __init__(self) -> None:
        super().__init__()
        self._unfinished = b""

    def feed(self, data: bytes) -> None:
        *lines, rest = (self._unfinished + data).split(b"\n")
        self._unfinished = rest[-MAX_LINE_BYTES:]
        for line in lines:
            self._take(_plain(line))
        self._take_unfinished(_plain(self._unfinished))

    @abstractmethod
    def _take(self, line: str) -> None: ...

    def _take_unfinished(self, line: str) -> None:
        """It comes again when it has its end."""


class XmlLog(CaseLog):
    def __init__(self) -> None:
        super().__init__()
        self._parser = etree.XMLPullParser(
            ("start", "end"), resolve_entities=False, no_network=True, recover=True, huge_tree=True
        )

    def feed(self, data: bytes) -> None:
        self._parser.feed(data)
        for event, element in self._parser.read_events():
            assert isinstance(element, Element)
            if event == "end":
                self._take(element)
            if element.tag == "TestCase" and event == "start":
                self._start(element.get("name", "").strip())
            elif element.tag == "TestCase":
                element.clear()

    @abstractmethod
    def _take(self, element: Element) -> None:
        """Each comes as it ends."""

    def _fail_at(self, element: Element, *words: str) -> None:
        place = next(each for each in (element, *element.iterancestors()) if _has_place(each))
        self._fail(place.get("filename", ""), place.get("line")).add(" ".join(words))

    def _fail_expression(self, element: Element, remarks: list[str]) -> None:
        written, values = (text_of(element.find(tag)) for tag in ("Original", "Expanded"))
        seen = f", with {values}" if values not in ("", written) else ""
        said = "".join(f". {each}" for each in remarks if each)
        self._fail_at(element, f"{element.get('type', '')}({written}) is false{seen}{said}")


def text_of(element: Element | None) -> str:
    return "" if element is None else "".join(map(str, element.itertext())).strip()


def elements_of(text: str, tag: str) -> list[Element]:
    """Of a listing, before which the program may have printed anything."""
    start = text.find("<?xml")
    if start < 0:
        return []
    parser = etree.XMLParser(resolve_entities=False, no_network=True, recover=True)
    root = etree.fromstring(text[start:].encode(errors="replace"), parser)
    return [] if root is None else list(root.iter(tag))


def _has_place(element: Element) -> bool:
    return element.get("line", "").isdecimal() or element.getparent() is None


def _plain(line: bytes) -> str:
    return COLOUR.sub("", line.decode(errors="replace")).rstrip("\r")
