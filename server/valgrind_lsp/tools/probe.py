"""How a tool is asked about a program that runs on."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.model.finding import Fault

if TYPE_CHECKING:
    from valgrind_lsp.system.valgrind import ReportFolder
    from valgrind_lsp.system.vgdb import Channel


class Probe:
    """One for each run. This one is for a tool that writes all that it knows as it goes.

    Invariant: it can be pickled, as large reports are read in another process.
    """

    async def ask(self, channel: "Channel", *, is_last: bool = False) -> set[int]:
        """Gives the processes of which we now know all that they have done."""
        return set(channel.processes())

    async def start_again(self, channel: "Channel", reports: "ReportFolder") -> None:
        """From now on, leave out what has happened so far."""

    def amend(self, parsed: Parsed) -> None:
        """Add its answers to what the tool's files hold, and take out what is to be left out."""

    def faults(self, scope: Scope) -> Iterable[Fault]:
        """Those that only several answers together show."""
        return ()
