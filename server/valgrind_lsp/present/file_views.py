"""Which view shows a result's costs on the lines of a file."""

from pathlib import Path

from valgrind_lsp.model.result import Result
from valgrind_lsp.present.file_costs import FileCosts
from valgrind_lsp.present.file_heap import FileHeap
from valgrind_lsp.present.file_regions import FileRegions
from valgrind_lsp.present.file_view import FileView


def file_view_for(result: Result, path: Path) -> type[FileView] | None:
    if result.parallelism and path in result.texts:
        return FileRegions
    if result.heap and path in result.texts:
        return FileHeap
    return FileCosts if result.profile and path in result.profile.own_files else None
