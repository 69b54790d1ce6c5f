"""The argument of each `valgrind-lsp.*` command. The manual's list of them is made from this."""

from typing import Annotated

from msgspec import Meta, Struct

from valgrind_lsp.workspace.config import Words


def _doc(text: str) -> Meta:
    return Meta(description=text)


File = Annotated[str, _doc("A source file.")]
Line = Annotated[int, _doc("Counted from 0.")]


class Command(Struct, rename="camel"):
    """A subclass's name gives the command's public name, so never rename one."""

    @classmethod
    def name(cls) -> str:
        return f"valgrind-lsp.{cls.__name__[0].lower()}{cls.__name__[1:]}"


class Run(Command):
    """Run a target, or the programs that contain a file. Sending it is consent for that run."""

    uri: Annotated[str | None, _doc("A source file.")] = None
    target: Annotated[str | None, _doc("A target's name, or a path from the workspace's root.")] = (
        None
    )
    tool: Annotated[
        str | None,
        _doc(
            "A tool, or a job: `memory` (the default) and `threads` use the tools that a save "
            "would, `profile` is callgrind, and `heap` is massif."
        ),
    ] = None
    args: Annotated[Words | None, _doc("The program's arguments.")] = None
    tests: Annotated[bool, _doc("Run the tests whose programs contain the file.")] = False
    test: Annotated[str | None, _doc("Run one test that the file defines, by its name.")] = None
    function: Annotated[str | None, _doc("Profile only this function and what it calls.")] = None
    separate_callers: Annotated[bool, _doc("Count each chain of callers apart in a profile.")] = (
        False
    )
    gdb: Annotated[bool, _doc("Stop in gdb at each error. It needs one of our plug-ins.")] = False
    terminal: Annotated[
        bool, _doc("Let the user type to the program. It needs one of our plug-ins.")
    ] = False
    keep: Annotated[
        bool, _doc("Afterwards, offer to keep the arguments and the input for saves.")
    ] = False


class Rerun(Command):
    """Repeat the last `run`, or else the last save's check."""


class Cancel(Command):
    """Stop the run, and those that wait for their turn."""


class CheckNow(Command):
    """Show the running program's leaks, races, profile or heap so far. It runs on."""


class MeasureFromNow(Command):
    """Leave what the running program has done so far out of later answers."""


class AcceptFindings(Command):
    """Write the findings on show, of every tool, to the file that `baseline` names.

    With no such key, it adds `baseline = "valgrind-baseline.json"`. The file keeps its entries for
    programs that are not on show.
    """


class Clear(Command):
    """Remove all results."""


class Open(Command):
    """Show a report that was made elsewhere, as the command `show` reads it."""

    uri: Annotated[str, _doc("The report.")]


class Suppress(Command):
    """Add a suppression for one finding. A code action sends it."""

    uri: File
    line: Line
    id: Annotated[str, _doc("The finding's `id`.")]


class ApplyFix(Command):
    """Apply a quick fix, for an editor whose code actions are bare commands."""

    uri: File
    line: Line
    title: Annotated[str, _doc("The fix's title.")]


class AllowRunOnSave(Command):
    """Let saves run the code of the file's folder, and check the file. A code action sends it."""

    uri: File


class Forget(Command):
    """Forget the remembered answers, arguments and input."""


class TryParallel(Command):
    """Race-check a copy in which the loop on that line is parallel, and offer the edit."""

    uri: File
    line: Line


class SetSnapshot(Command):
    """Move the heap's hints to one of massif's snapshots."""

    index: Annotated[
        Annotated[int, Meta(ge=0)] | None, _doc("Without it, they go back to the peak.")
    ] = None


class SetEvent(Command):
    """Choose the cost that hints, lenses and trees show."""

    event: Annotated[str | None, _doc("Its code or its name. Without it, the user is asked.")] = (
        None
    )


class Pin(Command):
    """Compare later profiles with those on show, until they are unpinned or cleared."""


class Unpin(Command):
    """Compare each profile with the last one before the latest edit, as at first."""


class ToggleHints(Command):
    """Hide or show hints and heat, until the settings change."""


class ToggleReach(Command):
    """Dim the lines that did not run, or stop dimming them."""


class NextHotLine(Command):
    """Go to the next of the costliest lines."""
