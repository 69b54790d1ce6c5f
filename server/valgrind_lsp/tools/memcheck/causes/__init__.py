"""Name the cause of a memory fault from the user's C or C++, one module a family of causes.

Invariant: a cause is named only if this run shows it. In doubt, a fault keeps the tool's words.
A repair is only a proposal, which `engine/proving.py` tries. What is checked here is what no run
can show: that it is what the code means, and that it does no harm with other input.

The manual lists the causes from the docstrings of the functions that find them.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.finding import Cause, Fault
from valgrind_lsp.model.report import Error
from valgrind_lsp.tools.memcheck.addresses import Address, Region, address_of, closer_for
from valgrind_lsp.tools.memcheck.causes import (
    dangling,
    destructors,
    holders,
    linked,
    losses,
    overruns,
    padding,
    releases,
)
from valgrind_lsp.tools.memcheck.causes.evidence import Evidence

MAX_EXPLAINED = 200  # Of a run's errors, and of its leaks. A flood has few causes.

Finder = Callable[[Evidence], Cause | None]

_PAST_THE_END: tuple[Finder, ...] = (
    overruns.missing_terminator,
    overruns.size_of_pointer,
    overruns.wrong_unit,
    overruns.one_past_the_end,
)
_WRONG_RELEASE: tuple[Finder, ...] = (destructors.deleted_as_base, releases.wrong_family)
_LEAK: tuple[Finder, ...] = (
    destructors.left_by_destructor,
    linked.counted_cycle,
    losses.lost_pointer,
    linked.first_node_only,
)


def with_causes(
    faults: Sequence[tuple[Fault, Error]],
    scope: Scope,
    locate: Callable[[Error], Address] = address_of,
) -> Iterator[Fault]:
    """`locate` reads an error's address, for a tool other than memcheck."""
    found: list[Evidence] = []
    found += (
        Evidence(f, error, locate(error), scope, found) for f, error in faults[:MAX_EXPLAINED]
    )
    yield from map(_with_cause, found)
    for fault, error in faults[MAX_EXPLAINED:]:
        # This cause moves the mark, and a mark's place must not depend on the other findings.
        if fault.kind == "SyscallParam":
            fault = _with_cause(Evidence(fault, error, locate(error), scope))
        yield fault


def frames_above_holder(fault: Fault, error: Error, scope: Scope) -> int:
    """How many of a leak's frames only made the block for their caller."""
    try:
        return holders.frames_above_holder(Evidence(fault, error, Address(Region.UNKNOWN), scope))
    except RecursionError:
        return 0


def _with_cause(evidence: Evidence) -> Fault:
    for finder in _finders(evidence) if evidence.fault.stack else ():
        try:
            cause = finder(evidence)
        except RecursionError:  # Generated code can be nested very deeply.
            break
        if cause:
            related = evidence.fault.related
            if cause.mark:  # Where the stream got its buffer is no part of the story.
                related = tuple(each for each in related if each.stack != evidence.address.stack)
            return replace(evidence.fault, cause=cause, related=related)
    return evidence.fault


def _finders(evidence: Evidence) -> tuple[Finder, ...]:
    region = evidence.address.region
    match evidence.fault.kind:
        case "InvalidRead" | "InvalidWrite" | "InvalidFree" if region is Region.FREED_BLOCK:
            return (dangling.released_block,)
        case "InvalidRead" | "InvalidWrite" if region is Region.BLOCK and evidence.overrun > 0:
            return _PAST_THE_END
        case "InvalidRead" | "InvalidWrite" if (
            region is Region.DEAD_STACK and evidence.address.name
        ):
            return (dangling.ended_variable,)
        case "InvalidFree" if region is Region.BLOCK:
            return _WRONG_RELEASE
        case "MismatchedFree" | "MismatchedAllocateDeallocateSize":
            return _WRONG_RELEASE
        case "SyscallParam" if "points to uninitialised" in evidence.error.text:
            return (padding.unset_output,)
        case "Leak_DefinitelyLost":
            return _LEAK
        case "Leak_IndirectlyLost":  # With no other loss. So LeakSanitizer reports a cycle.
            return (linked.counted_cycle,)
        case "Leak_StillReachable" if closer_for(evidence.fault.stack):
            return (losses.lost_pointer,)
    return ()
