"""The reports of the compilers' sanitizers.

No pattern is tied to the start of a line, since CI puts times, names and colours there.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from valgrind_lsp.formats.text_parts import COLOUR
from valgrind_lsp.model.report import Detail, Error, FatalSignal, Leak, Report
from valgrind_lsp.model.stack import Frame, Stack

MAX_LINE_CHARACTERS = 8000
MAX_REPORT_LINES = 2000

_OPENING = re.compile(
    r"(?:ERROR|WARNING): (?P<tool>(?!Leak)[A-Z]\w+)Sanitizer: (?P<fault>.*)"
    r"|(?P<leak>Direct|Indirect) leak of (?P<bytes>\d{1,20}) byte\(s\) in (?P<blocks>\d{1,20}) obj"
    r"|:(?P<line>\d{1,9})(?::\d+)?: runtime error: (?P<behaviour>.*)"
)
_SUMMARY = re.compile(r"SUMMARY: \w+Sanitizer: ")
_BEHAVIOUR_SUMMARY = re.compile(
    r"UndefinedBehaviorSanitizer: ([\w-]+) (.*?):(\d{1,9})(?::\d+)?(?: in\b.*)?\s*$"
)
_FRAME = re.compile(
    r"(?:^|\s)#(\d{1,9}) +(?:0x[0-9a-f]+ +)?(?:in )?(.*?)(?: \(BuildId: \w+\))?\s*$"
)
_GAVE_UP = re.compile(
    r"FATAL: \w+Sanitizer.*|\w+Sanitizer(:| has) (CHECK failed|encountered a fatal).*"
    r"|\w+Sanitizer:? (failed to (read|parse)|hard rss limit|starting new threads).*"
)
_TOOLS = {"Thread": "tsan", "Memory": "msan"}  # What any other finds is of the kinds of asan's.
_OBJECT = re.compile(r" ?\(([^()]*)\+0x[0-9a-f]+\)$")
_SOURCE = re.compile(r"(.*?) (\.{0,2}/.*?|\S+?):(\d{1,9})(?::\d+)?$")
_RUNTIME = re.compile(
    r"/libsanitizer/|/compiler-rt/|lib[at]san\.so|libclang_rt\.|__interceptor_|^__[at]san"
)
_SIGNALS = {"SEGV", "FPE", "ABRT", "ILL", "BUS", "TRAP"}
# By words in a report's first line. Any other of AddressSanitizer's is an access.
_KINDS = {
    "attempting": "InvalidFree",
    "alloc-dealloc-mismatch": "MismatchedFree",
    "new-delete-type-mismatch": "MismatchedFree",
    "-param-overlap": "Overlap",
    "negative-size-param": "FishyValue",
    "requested allocation size": "FishyValue",
    "use-of-uninitialized-value": "UninitCondition",
    "data race": "Race",
    "lock-order-inversion": "LockOrder",
    "unlock of an unlocked mutex": "UnlockUnlocked",
}


@dataclass(slots=True)
class _Text:
    """One report: each of its sentences, with the frames that follow it."""

    opening: re.Match[str]
    parts: list[tuple[str, list[Frame]]] = field(default_factory=lambda: [("", [])])
    is_whole: bool = False

    def add_frame(self, number: int, frame: Frame) -> None:
        """Lines of another process may have come between it and the frame before."""
        with_frames = [index for index, (_, frames) in enumerate(self.parts) if frames]
        if with_frames and number == len(self.parts[with_frames[-1]][1]):
            del self.parts[with_frames[-1] + 1 :]
        self.parts[-1][1].append(frame)

    @property
    def stack(self) -> Stack:
        return next((tuple(frames) for _, frames in self.parts if frames), ())

    @property
    def details(self) -> tuple[Detail, ...]:
        return tuple(Detail(text, tuple(frames)) for text, frames in self.parts if text)


def read_sanitizer_log(lines: Iterable[str]) -> list[Report]:
    """One for each sanitizer that spoke."""
    by_tool: dict[str, list[_Text]] = {}
    texts, last_words = _texts(lines)
    for text in texts:
        by_tool.setdefault(_TOOLS.get(text.opening["tool"], "asan"), []).append(text)
    failed = [Report("tsan" if "Thread" in w else "asan", last_words=w) for w in last_words[:1]]
    return failed + [
        Report(
            tool,
            errors=tuple(filter(None, map(_error, texts))),
            signal=next(filter(None, map(_signal, texts)), None),
            complete=texts[-1].is_whole or bool(texts[-1].opening["behaviour"]),
        )
        for tool, texts in by_tool.items()
    ]


def summarised_behaviour(lines: Iterable[str]) -> Iterator[Error]:
    """From the one-line summaries, which GCC's runtime writes to the log without their reports."""
    for found in filter(None, map(_BEHAVIOUR_SUMMARY.search, lines)):
        frame = Frame(None, None, Path(found[2]), int(found[3]))
        yield Error("UndefinedBehavior", found[1].replace("-", " "), (frame,))


def _texts(lines: Iterable[str]) -> tuple[list[_Text], list[str]]:
    """Also gives the last words of the runtimes that gave up."""
    texts: list[_Text] = []
    last_words = []
    current: _Text | None = None
    for raw in lines:
        line = COLOUR.sub("", raw[:MAX_LINE_CHARACTERS]).strip()
        if opening := _OPENING.search(line):
            texts.append(current := _Text(opening))
        elif "Sanitizer" in line and (gave_up := _GAVE_UP.search(line)):
            last_words.append(gave_up[0][:300].rstrip("."))
        elif current is None:
            continue
        elif frame := _FRAME.search(line):
            current.add_frame(int(frame[1]), _frame(frame[2]))
        elif _SUMMARY.search(line):
            current.is_whole, current = True, None
        elif len(current.parts) > (5 if current.opening["behaviour"] else MAX_REPORT_LINES):
            current = None  # What follows is the program's own output.
        elif line:
            current.parts.append((line, []))
    return texts, last_words


def _frame(text: str) -> Frame:
    is_runtime = _RUNTIME.search(text)
    module = _OBJECT.search(text)
    text = text[: module.start()] if module else text
    source = _SOURCE.match(text)
    function = (source[1] if source else text).replace("<null>", "").strip() or None
    if is_runtime:
        return Frame(re.sub(r"^_+interceptor_", "", function) if function else None)
    # ThreadSanitizer gives only an object's base name, which tells nothing of whose it is.
    binary = module[1] if module and "/" in module[1] else None
    if source:
        return Frame(function, binary, Path(source[2]), int(source[3]))
    return Frame(function, binary or (module[1] if module and not function else None))


def _error(text: _Text) -> Error | None:
    opening, stack = text.opening, text.stack
    if opening["leak"]:
        kind = "Leak_DefinitelyLost" if opening["leak"] == "Direct" else "Leak_IndirectlyLost"
        return Error(kind, "", stack, leak=Leak(int(opening["bytes"]), int(opening["blocks"])))
    if behaviour := opening["behaviour"]:
        file = Path(opening.string[: opening.start()].rpartition(" ")[2])
        place = Frame(None, None, file, int(opening["line"]))
        return Error("UndefinedBehavior", behaviour, stack or (place,))
    fault = opening["fault"]
    named = (kind for words, kind in _KINDS.items() if words in fault)
    known = next(named, None) or _access_in(text.details)
    if _signal(text) and not (known and fault.startswith("SEGV")):
        return None
    return Error(known or "Misc", fault, stack, text.details)


def _access_in(details: Iterable[Detail]) -> str | None:
    for detail in details:
        if access := re.search(r"(?i)\b(read|write) (of size|memory access)", detail.text):
            return f"Invalid{access[1].capitalize()}"
    return None


def _signal(text: _Text) -> FatalSignal | None:
    fault = text.opening["fault"] or ""
    name, address = fault.partition(" ")[0], re.search(r"address (0x[0-9a-f]+)", fault)
    is_overflow = name == "stack-overflow"
    if name not in _SIGNALS and not is_overflow:
        return None
    value = int(address[1], 16) if address else None
    return FatalSignal("SIGSEGV" if is_overflow else f"SIG{name}", text.stack, value, is_overflow)
