"""Know a report by its content, and read it. A reader is imported only when it is needed."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING

from valgrind_lsp.formats.limits import HEAD_BYTES, MAX_JSON_BYTES, open_report, within
from valgrind_lsp.model.heap import HeapFile
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result

if TYPE_CHECKING:
    from valgrind_lsp.formats.cost_file import CostFile

_UNKNOWN = (
    "it is not Valgrind's XML, its text log, a profile of one of its tools, or a JSON result of "
    "valgrind-lsp"
)


@dataclass(slots=True)
class Evidence:
    """What some files hold."""

    reports: list[Report] = field(default_factory=list)
    cost_files: list["CostFile"] = field(default_factory=list)
    heap_files: list[HeapFile] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    is_own: Callable[[Path | None], bool] = lambda _: True  # Of a source, as a profile names it.
    every_tree: bool = True  # Or only those of a heap profile that a summary needs.

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "Evidence":
        return cls().with_files(paths)

    def with_files(self, paths: Iterable[Path]) -> "Evidence":
        for path in paths:
            self.read(path)
        return self

    @property
    def profiles(self) -> "list[CostFile | HeapFile]":
        return [*self.cost_files, *self.heap_files]

    @property
    def tools(self) -> set[str]:
        return {r.tool for r in self.reports if r.tool} | {file.tool for file in self.profiles}

    @property
    def is_whole(self) -> bool:
        files = [file.complete for file in self.profiles]
        return any(report.complete for report in self.reports) or (bool(files) and all(files))

    def add(self, other: "Evidence") -> None:
        self.reports += other.reports
        self.cost_files += other.cost_files
        self.heap_files += other.heap_files

    def read(self, path: Path) -> None:
        try:
            if path.exists() and not path.is_file():
                raise Problem("it is not a regular file")
            with open_report(path) as (stream, size):
                self._read(stream, path.name, size)
        except OSError as error:
            raise Problem(f"Cannot read {path}: {error.strerror}.") from None
        except Problem as problem:
            raise Problem(f"Cannot read {path}: {problem.message}.") from None

    def _read(self, stream: BufferedReader, name: str, size: int) -> None:
        head = stream.peek(HEAD_BYTES).decode("utf-8-sig", "replace").lstrip()
        named = re.search(r"rank[-_.]?(\d{1,9})", name)
        rank = int(named[1]) if named else None
        if not head:
            raise Problem("it is empty, so Valgrind was probably stopped before it wrote anything")
        if head.startswith("<") and "<valgrindoutput" in head:
            from valgrind_lsp.formats.valgrind_xml import read_xml

            report = read_xml(stream)
            self.reports.append(report if rank is None else replace(report, rank=rank))
        elif re.match(r'\{\s*"', head):
            from valgrind_lsp.formats.dhat import read_dhat
            from valgrind_lsp.formats.result_json import read_result

            within(size, MAX_JSON_BYTES, "for JSON, it")
            if b'"dhatFileVersion"' in (data := stream.read()):
                self.heap_files.append(read_dhat(data))
            else:
                self.results.append(read_result(data))
        elif re.search(r"^time_unit: ", head, re.MULTILINE):
            from valgrind_lsp.formats.massif import read_massif

            self.heap_files.append(read_massif(stream, every_tree=self.every_tree))
        elif re.search(r"^events:", head, re.MULTILINE) and not head.startswith("=="):
            from valgrind_lsp.formats.cost_file import read_cost_file

            self.cost_files.append(replace(read_cost_file(stream, name, self.is_own), rank=rank))
        else:
            from valgrind_lsp.formats.text_log import read_text_log

            if not (reports := read_text_log(stream)):
                raise Problem(_UNKNOWN)
            self.reports += (replace(report, rank=rank) for report in reports)
