"""Know a report by its content, and read it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING

from valgrind_lsp.formats.heap_files import HeapFile, read_dhat, read_massif
from valgrind_lsp.formats.limits import HEAD_BYTES, open_report
from valgrind_lsp.formats.result_json import read_result
from valgrind_lsp.formats.text_log import PREFIX, read_text_log
from valgrind_lsp.formats.valgrind_xml import read_xml
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result

if TYPE_CHECKING:
    from valgrind_lsp.formats.cost_file import CostFile


@dataclass(slots=True)
class Evidence:
    """What some files hold."""

    reports: list[Report] = field(default_factory=list)
    cost_files: list["CostFile"] = field(default_factory=list)
    heap_files: list[HeapFile] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "Evidence":
        evidence = cls()
        for path in paths:
            evidence.read(path)
        return evidence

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
            with open_report(path) as stream:
                self._read(stream, path.name)
        except OSError as error:
            raise Problem(f"Cannot read {path}: {error.strerror}.") from None
        except Problem as problem:
            raise Problem(f"Cannot read {path}: {problem.message}.") from None

    def _read(self, stream: BufferedReader, name: str) -> None:
        head = stream.peek(HEAD_BYTES).decode("utf-8-sig", "replace").lstrip()
        named = re.search(r"rank[-_.]?(\d{1,9})", name)
        rank = int(named[1]) if named else None
        if not head:
            raise Problem("it is empty, so Valgrind was probably stopped before it wrote anything")
        if head.startswith("<") and "<valgrindoutput" in head:
            report = read_xml(stream)
            self.reports.append(report if rank is None else replace(report, rank=rank))
        elif re.match(r'\{\s*"', head):
            if b'"dhatFileVersion"' in (data := stream.read()):
                self.heap_files.append(read_dhat(data))
            else:
                self.results.append(read_result(data))
        elif re.search(r"^time_unit: ", head, re.MULTILINE):
            self.heap_files.append(read_massif(stream))
        elif re.search(r"^events:", head, re.MULTILINE) and not PREFIX.match(head):
            from valgrind_lsp.formats.cost_file import read_cost_file  # Imports NumPy.

            self.cost_files.append(replace(read_cost_file(stream, name), rank=rank))
        elif reports := read_text_log(stream):
            self.reports += (replace(report, rank=rank) for report in reports)
        else:
            raise Problem(
                "it is not Valgrind's XML, its text log, a profile of one of its tools, "
                "or a JSON result of valgrind-lsp"
            )
