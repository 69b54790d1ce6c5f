"""Recognise a report by its content, and read it. A reader is imported only when it is needed."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import BufferedReader
from itertools import dropwhile
from pathlib import Path
from typing import Any

from valgrind_lsp.formats.limits import (
    HEAD_BYTES,
    MAX_JSON_BYTES,
    blocks_of,
    open_report,
    within,
)
from valgrind_lsp.formats.measurements import OpenFile, reader_for
from valgrind_lsp.model.encodings import encoding_complaint
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result
from valgrind_lsp.registry import MEASUREMENT_KINDS

_UNKNOWN = (
    "it is not Valgrind's XML, its text log, a profile of one of its tools, a sanitizer's "
    "report, or a JSON result of valgrind-lsp"
)
_SANITIZER_WORDS = re.compile(rb"Sanitizer|runtime error| leak of ")


@dataclass(slots=True)
class Parsed:
    """What some files hold."""

    reports: list[Report] = field(default_factory=list)
    profiles: list[MeasuredFile[Any]] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    is_own: Callable[[Path | None], bool] = lambda _: True  # Of a source, as a profile names it.
    in_full: bool = True  # False if a summary is all that will be shown.

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "Parsed":
        return cls().with_files(paths)

    def with_files(self, paths: Iterable[Path]) -> "Parsed":
        for path in paths:
            self.read(path)
        return self

    @property
    def tools(self) -> set[str]:
        return {r.tool for r in self.reports if r.tool} | {file.tool for file in self.profiles}

    @property
    def is_whole(self) -> bool:
        files = [file.complete for file in self.profiles]
        return any(report.complete for report in self.reports) or (bool(files) and all(files))

    def read(self, path: Path) -> None:
        try:
            if path.exists() and not path.is_file():
                raise Problem("it is not a regular file")
            try:
                with open_report(path) as (stream, size):
                    self._read(stream, path, size)
            except Problem:
                if not (reports := _log_after_output(path) or _sanitizer_reports(path)):
                    raise
                self.reports += reports
        except OSError as error:
            raise Problem(f"Cannot read {path}: {error.strerror}.") from None
        except Problem as problem:
            raise Problem(f"Cannot read {path}: {problem.message}.") from None

    def _read(self, stream: BufferedReader, path: Path, size: int) -> None:
        if complaint := encoding_complaint(stream.peek()):
            raise Problem(f"it is {complaint}")
        head = stream.peek(HEAD_BYTES).decode("utf-8-sig", "replace").lstrip()
        rank = _rank_in(path.name)
        if not head:
            raise Problem("it is empty, so Valgrind was probably stopped before it wrote anything")
        if head.startswith("<") and "<valgrindoutput" in head:
            from valgrind_lsp.formats.valgrind_xml import read_xml

            report = read_xml(stream)
            self.reports.append(report if rank is None else replace(report, rank=rank))
        elif profile := _profile_in(
            OpenFile(stream, path.name, size, head, self.is_own, self.in_full)
        ):
            self.profiles.append(replace(profile, rank=rank))
        elif re.match(r'\{\s*"', head):
            from valgrind_lsp.formats.result_json import read_result

            within(size, MAX_JSON_BYTES, "for JSON, it")
            self.results.append(read_result(stream.read()))
        else:
            from valgrind_lsp.formats.text_log import read_text_log

            reports = read_text_log(stream)
            # A sanitizer's lines start with `==PID==` too.
            if sanitizers := _sanitizer_reports(path):
                reports = [r for r in reports if r.tool or r.errors or r.complete] + sanitizers
            if not reports:
                raise Problem(_UNKNOWN)
            self.reports += (replace(report, rank=rank) for report in reports)


def _log_after_output(path: Path) -> list[Report]:
    """What the program printed first may have made a log look like another format."""
    from valgrind_lsp.formats.text_log import read_text_log

    with suppress(Problem), open_report(path) as (stream, _):
        reports = read_text_log(stream)
        if any(report.tool or report.complete for report in reports):
            return [replace(report, rank=_rank_in(path.name)) for report in reports]
    return []


def _sanitizer_reports(path: Path) -> list[Report]:
    from valgrind_lsp.formats.sanitizer_log import read_sanitizer_log

    with suppress(Problem), open_report(path) as (stream, _):
        # Matching each line of a huge file that is no such log would take minutes.
        blocks = dropwhile(lambda block: not _SANITIZER_WORDS.search(block), blocks_of(stream))
        lines = (line for block in blocks for line in block.splitlines())
        return read_sanitizer_log(line.decode(errors="replace") for line in lines)
    return []


def _rank_in(name: str) -> int | None:
    named = re.search(r"(?<![a-zA-Z])rank[-_.]?(\d{1,9})", name)
    return int(named[1]) if named else None


def _profile_in(file: OpenFile) -> MeasuredFile[Any] | None:
    return next(filter(None, (reader_for(kind).read(file) for kind in MEASUREMENT_KINDS)), None)
