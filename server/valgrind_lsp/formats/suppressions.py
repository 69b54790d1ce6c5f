"""Valgrind's suppression files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.encodings import encoding_complaint
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Suppression
from valgrind_lsp.model.stack import Location

MAX_BYTES = 16 * 1024**2

_KIND = re.compile(r"([\w,-]+):\w[\w-]*")
_TOOLS = re.compile(
    r"Memcheck|Helgrind|drd|core|CoreError|Cachegrind|Callgrind|Massif|DHAT|Addrcheck|exp-\w+"
    r"|Asan|Tsan"  # These two are ours, and Valgrind passes over them.
)
_ANCHOR = re.compile(
    r"# Follows match (\d{1,9}) of (\d{1,9}) in (.+?)(?:, within (.+?))?, for: (.+)"
)
_FRAME = re.compile(r"(fun|obj|src):.*|\.\.\.")


@dataclass(frozen=True, slots=True)
class Anchor:
    """A comment after an entry's last frame, by which we find its line again once that moves."""

    file: str  # From the workspace's root.
    code: str
    match: int  # From 1, among the function's lines with this code.
    matches: int
    function: str | None  # With None, all the file's lines count.


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    location: Location
    suppression: Suppression
    last_frame: int  # Its line in the suppression file.
    anchor: Anchor | None


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Problem(f"Larger than the limit of {MAX_BYTES >> 20} MB.", Location(path, 1))
        with path.open("rb") as stream:
            if complaint := encoding_complaint(stream.peek()):
                raise Problem(f"This file is {complaint}.", Location(path, 1))
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise Problem(f"Cannot read the suppression file {path}: {error.strerror}.") from None


def read_entries(path: Path) -> Iterator[Entry]:
    """Valgrind itself passes over an entry whose tool is misspelled, and stops at other faults."""
    body: list[tuple[int, str]] | None = None
    start, anchor = 0, None
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), start=1):
        if found := _ANCHOR.fullmatch(line):
            anchor = Anchor(found[3], found[5], int(found[1]), int(found[2]), found[4])
        if not line or line[0] == "#":
            continue
        if body is None:
            if line != "{":
                raise _malformed("an entry starts with `{` on a line of its own", path, number)
            body, start, anchor = [], number, None
        elif line == "{":
            raise _malformed("the entry before this one lacks its `}`", path, number)
        elif line == "}":
            yield _entry(body, path, start, number, anchor)
            body = None
        else:
            body.append((number, line))
    if body is not None:
        raise _malformed("this entry lacks its `}`", path, start)


def parse_suppression(lines: Sequence[str]) -> Suppression:
    """From the lines between an entry's name and its `}`."""
    kind, *rest = lines
    first_frame = next((i for i, line in enumerate(rest) if _FRAME.fullmatch(line)), len(rest))
    return Suppression(kind, tuple(rest[:first_frame]), tuple(rest[first_frame:]))


def write_entry(name: str, suppression: Suppression, anchor: Anchor | None = None) -> str:
    lines = [name, suppression.kind, *suppression.extras, *suppression.frames]
    if anchor:
        which = f"match {anchor.match} of {anchor.matches}"
        within = f", within {anchor.function}" if anchor.function else ""
        lines.append(f"# Follows {which} in {anchor.file}{within}, for: {anchor.code}")
    return "{\n" + "".join(f"   {' '.join(line.split())}\n" for line in lines) + "}\n"


def _entry(
    body: list[tuple[int, str]], path: Path, start: int, end: int, anchor: Anchor | None
) -> Entry:
    if len(body) < 2 or not _is_kind(body[1][1]):
        where = body[1][0] if len(body) > 1 else end
        raise _malformed("a tool and a kind, such as `Memcheck:Leak`, follow the name", path, where)
    suppression = parse_suppression([line for _, line in body[1:]])
    may_have_extra = suppression.kind.endswith((":Leak", ":Param", ":FishyValue"))
    first_frame = 3 if may_have_extra and suppression.extras else 2
    for number, line in body[first_frame:]:
        if not _FRAME.fullmatch(line):
            raise _malformed("a frame starts with `fun:`, `obj:` or `src:`", path, number)
    if not suppression.frames:
        raise _malformed("an entry needs a frame, such as `fun:malloc`", path, end)
    return Entry(body[0][1], Location(path, start), suppression, body[-1][0], anchor)


def _is_kind(line: str) -> bool:
    """One known tool is enough, as Valgrind passes over the other names in a list."""
    kind = _KIND.fullmatch(line)
    return kind is not None and any(map(_TOOLS.fullmatch, kind[1].split(",")))


def _malformed(rule: str, path: Path, line: int) -> Problem:
    return Problem(f"This suppression is malformed: {rule}.", Location(path, line))
