"""Keep Valgrind's own files where the user asked."""

import shutil
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.run.replacing import draft_of
from valgrind_lsp.run.valgrind import ReportFolder


def keep_reports(reports: ReportFolder, destination: Path) -> None:
    try:
        destination.mkdir(parents=True, exist_ok=True)
        for file in reports.written():
            with draft_of(destination / file.name) as draft:
                shutil.copyfile(file, draft)
    except OSError as error:
        raise Problem(f"Cannot keep the reports in {destination}: {error.strerror}.") from None
