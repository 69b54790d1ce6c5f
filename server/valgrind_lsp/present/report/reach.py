"""Each file's source, with the lines that ran and those that did not."""

from dataclasses import dataclass

from valgrind_lsp.analysis.unreached import lines_not_run
from valgrind_lsp.model.reach import Reach
from valgrind_lsp.model.result import Result
from valgrind_lsp.present.reach import share_in_words
from valgrind_lsp.present.report.listings import Listing, annotated
from valgrind_lsp.workspace.workspace import label

MAX_LINES = 20_000  # Of source, in all. Later files show only their share.


@dataclass(frozen=True, slots=True)
class FileReach:
    name: str
    share: str
    listing: Listing | None
    reached: frozenset[int]
    not_run: frozenset[int]


def reach_section(result: Result, reach: Reach) -> list[FileReach]:
    """Files with changes that did not run come first, then those with the most unreached lines."""
    missed = {stretch.path for stretch in result.run.missed}
    paths = sorted(reach.paths(), key=lambda p: (p not in missed, -len(reach.unreached.get(p, ()))))
    files, room = [], MAX_LINES
    for path in paths:
        reached = reach.reached.get(path, frozenset())
        if not (total := len(reached) + len(reach.unreached.get(path, ()))):
            continue
        listing, not_run = None, frozenset[int]()
        if room > 0:
            not_run = lines_not_run(reach, path, result.texts.get(path, ""))
            listing = annotated(result, path, {}, not_run)
            room -= len(listing.lines) if listing else 0
        share = f"{share_in_words(len(reached), total)}, {len(reached):,} of {total:,}"
        files.append(FileReach(label(path, result.root), share, listing, reached, not_run))
    return files
