"""What is known about the reports that a tool judges."""

from dataclasses import dataclass

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.model.reach import Reach


@dataclass(frozen=True, slots=True)
class Scope:
    ownership: Ownership
    texts: Texts
    foreign: bool  # The report has no frame in the workspace, so no finding is hidden as noise.
    interrupted: bool  # The program did not get to its end.
    is_own_run: bool = False  # We started it, so its programs are at hand and may be read.
    switches_stacks: bool = False  # So Valgrind took any large frame for another stack.
    reach: Reach | None = None
