"""How one run should differ from its target's settings."""

from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.run.stdin import InputSource


@dataclass(frozen=True, slots=True)
class RunOptions:
    args: tuple[str, ...] | None = None
    stdin: InputSource = None  # A file wins over the target's `stdin`; a descriptor does not,
    typed: bool = False  # unless the user asked to type.
    timeout: float | None = None
    opt_level: str | None = None
    may_optimise: bool = True  # False if a profile has to measure the build that checks use.
    keep_reports: Path | None = None
    valgrind_path: str | None = None
    tool_flags: tuple[str, ...] = ()
    debugger_flags: tuple[str, ...] = ()
    on_save: bool = False
    terminal: bool = False  # The program's output is shown on a terminal.
    streams: bool = False  # For an editor: findings while it runs, and the means to suppress them.
    is_second_opinion: bool = False  # Memcheck has just run, so only what it cannot see is wanted.
    quiet: bool = False  # The program's output is kept, but not shown as it comes.
    is_background: bool = False  # It runs at low priority.
    # For a project's tests:
    jobs: int | None = None
    shard: tuple[int, int] | None = None  # The Kth of N parts, from 1.
    since: str | None = None  # A commit. Only the tests that the changes since then affect run.
