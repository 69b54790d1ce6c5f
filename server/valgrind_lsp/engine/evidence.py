"""All that is known of a finished run, for the judge. Nothing here reads or decides."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.notes import CannotJudgeRaces, Note, Obstacle
from valgrind_lsp.model.result import Result
from valgrind_lsp.system.process import Stop
from valgrind_lsp.testing.frameworks.logs import CaseReport


class Shown(Enum):
    SHOWN = auto()


SHOWN = Shown.SHOWN
Link = Shown | Obstacle  # It was shown to hold, or this is why not.


@dataclass(frozen=True, slots=True, kw_only=True)
class Proof:
    """What "no findings" rests on. No link has a default, so an executor answers for each."""

    tool_could_go_on: Link
    watched_to_the_end: Link  # By the tool's closing words, and not by its silence.
    all_was_read: Link  # Each record that the tool counted.
    children_were_checked: Link
    own_code_was_checked: Link  # It ran, with debug information or a sanitizer's checks.
    built_from_the_text: Link


@dataclass(frozen=True, slots=True)
class Denials:
    """How its sandbox kept a program from running as it would in a terminal."""

    is_overlay: bool = False
    most_bytes: int = 0  # That it may write.
    refused: tuple[str, ...] = ()  # The paths that it was not let change.
    hindered: tuple[str, ...] = ()  # Those whose change may have gone otherwise.
    may_differ_unseen: bool = False  # Its overlay may have misled it in ways that no guard saw.
    files_missed: tuple[str, ...] = ()  # It names these, and the scratch copy lacks them.
    files_left_out: tuple[str, ...] = ()  # All that the copy lacks.
    may_be_refused: bool = False  # It has code that writes files, and no guard saw whether it did.


@dataclass(frozen=True, slots=True)
class Ending:
    """How a process ended, and what it was denied."""

    exit_code: int  # Negative for a signal.
    output: str = ""
    stopped: Stop | None = None
    time_limit: float | None = None
    lacked_input: bool = False
    sandbox: Denials | None = None
    lost_privileges: bool = False  # It started a setuid program while we noted what it used.
    cases: CaseReport | None = None  # If we followed its framework.
    opened: frozenset[Path] | None = None
    ports_taken: tuple[str, ...] = ()  # It wanted these, and another program had them.
    unserved: Obstacle | None = None  # Why a program that waits for others was not put to work.
    doubts: tuple[Note, ...] = ()


@dataclass(frozen=True, slots=True)
class Evidence:
    read: Result  # What the tool's reports say, on the user's lines.
    ending: Ending
    proof: Proof
    at_end: Finding | None = None  # The mark for a bad exit status, mostly on `main`.
    failures: tuple[Finding, ...] = ()  # Better marks than that, for a test that fails.
    ran_own_code: bool = True  # A test's script may start none of the project's programs.
    cannot_judge_races: CannotJudgeRaces | None = None
    remarks: tuple[Note, ...] = ()

    @property
    def was_watched(self) -> bool:
        return self.proof.tool_could_go_on is SHOWN and self.proof.watched_to_the_end is SHOWN


@dataclass(frozen=True, slots=True)
class Refusal:
    """The tool cannot see into the program at all."""

    result: Result
