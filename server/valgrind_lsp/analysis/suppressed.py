"""Apply suppressions to a sanitizer's errors, as Valgrind does to its own."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from msgspec import structs

from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.report import Error, Report, Suppression
from valgrind_lsp.model.stack import Frame, Location


def with_suppressions(report: Report, tool: str, entries: Mapping[Suppression, str]) -> Report:
    """`entries` has their names. Each error that is kept gets the entry that would silence it."""
    kept, used, silenced = [], Counter[str](), set()
    for error in report.errors:
        kind = f"{tool.capitalize()}:{error.kind}"
        matching = (name for e, name in entries.items() if e.kind == kind and _silences(e, error))
        if name := next(matching, None):
            used[name] += 1
            silenced.add(_place(error))
        else:
            frames = tuple(_names(frame)[0] for frame in error.stack)
            kept.append(structs.replace(error, suppression=Suppression(kind, (), frames)))
    # Undefined behaviour at a silenced access is the same fault, and would take its place.
    kept = [e for e in kept if e.kind != "UndefinedBehavior" or _place(e) not in silenced]
    return replace(report, errors=tuple(kept), suppressed=dict(used))


def _place(error: Error) -> Location | None:
    return next((frame.location for frame in error.stack if frame.location), None)


def _silences(entry: Suppression, error: Error) -> bool:
    """Either access of a race may be reported first."""
    stacks = [error.stack, *(each.stack for each in error.details if error.kind == "Race")]
    return any(_starts_with(stack, entry.frames) for stack in stacks if stack)


def _starts_with(stack: Sequence[Frame], patterns: Sequence[str]) -> bool:
    positions = {0}  # How many frames the patterns so far may have covered.
    for pattern in patterns:
        if pattern == "...":
            positions = set(range(min(positions, default=len(stack) + 1), len(stack) + 1))
        else:
            pattern = pattern.replace("[", "[[]")
            fitting = (at for at in positions if at < len(stack))
            positions = {
                at + 1 for at in fitting if any(fnmatchcase(n, pattern) for n in _names(stack[at]))
            }
    return bool(positions)


def _names(frame: Frame) -> list[str]:
    """The ways to name it, the best first."""
    names = [f"fun:{short_name(frame.function)}"] if frame.function else []
    names.append(f"obj:{frame.object or '*'}")
    if frame.path:
        names += [f"src:{frame.path.name}", f"src:{frame.path.name}:{frame.line}"]
    return names
