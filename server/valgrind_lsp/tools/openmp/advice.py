"""Turn measurements into hints, each with its evidence and a remedy."""

import os
from collections.abc import Iterator

from valgrind_lsp.model.finding import Fault, Focus, Severity, Shape
from valgrind_lsp.model.stack import Frame, Location
from valgrind_lsp.model.words import counted, duration, percent
from valgrind_lsp.tools.openmp.model import Parallelism, Region, Solo

UNBALANCED = {"instructions": 1.2, "time": 1.5}  # Times are the noisier.
NOTABLE_SHARE = 0.05  # Of the run.
CONTENDED_SHARE = 0.25  # Of the time that a region's threads work or wait for locks.
SERIAL_SHARE = 0.3
SOLO_SHARE = 0.1  # Of the run, in a block that one thread runs.
# Below these, what was measured is mostly the scheduler and the program's start.
LEAST_NANOSECONDS, LEAST_SERIAL_NANOSECONDS = 10**7, 10**8
MANY_ENTRIES, LITTLE_WORK_NANOSECONDS = 1000, 5000


def advice(run: Parallelism, entry: Location | None) -> Iterator[Fault]:
    for region in run.regions:
        if region.threads > 1 and region.elapsed >= NOTABLE_SHARE * run.duration:
            yield from _about(region, run)
    share = run.serial / max(run.duration, 1)
    is_one_process = all(lane.rank is None for lane in run.lanes)  # MPI's own start is serial too.
    if share >= SERIAL_SHARE and run.serial >= LEAST_SERIAL_NANOSECONDS and is_one_process:
        message = (
            f"{percent(run.serial, run.duration)} of the run ({duration(run.serial)}) is serial, "
            f"so more threads can make it at most {1 / share:.1f} times as fast as now (Amdahl's "
            "bound). Profile it to find the next loop to make parallel"
        )
        yield _hint("LargeSerialPart", message, entry, Shape.DEFINITION)


def _about(region: Region, run: Parallelism) -> Iterator[Fault]:
    idling = [each for each in region.solos if _keeps_others_idle(each, region, run)]
    for solo in idling:
        message = (
            f"One thread runs this `{solo.kind}` for {duration(solo.elapsed)}, "
            f"{percent(solo.elapsed, run.duration)} of the run, and keeps "
            f"{counted(region.threads - 1, 'other')} idle. Share its work among the threads, or "
            "let them go on with work that does not need its result"
        )
        yield _hint("IdleInSingle", message, solo.location)
    each_time = max(region.work) // region.entries
    if (
        region.entries >= MANY_ENTRIES
        and each_time < LITTLE_WORK_NANOSECONDS
        and region.elapsed > 2 * max(region.work)
    ):
        message = (
            f"This region starts {region.entries:,} times for {duration(each_time)} of work a "
            f"thread, and takes {duration(region.elapsed // region.entries)} each time. Make an "
            "outer loop parallel instead, or add an `if` clause"
        )
        yield _hint("RegionTooSmall", message, region.location)
    elif _is_unbalanced(region):
        what = "instructions" if region.instructions else "working time"
        message = (
            f"The busiest of {region.threads} threads has {region.imbalance:.2f}× the mean of "
            f"{what}, and the others wait for it. Deal out iterations in smaller pieces, as with "
            "`schedule(static, 1)` or `schedule(dynamic)`"
        )
        yield _hint("UnbalancedLoop", message, region.location)
    # Ignore the idle time of a thread that finished early.
    whole = sum(region.work) + sum(region.at_locks)
    for construct in region.constructs:
        waited = sum(construct.waited)
        if construct.kind in ("critical", "lock") and waited >= max(
            CONTENDED_SHARE * whole, LEAST_NANOSECONDS
        ):
            message = (
                f"Threads wait {duration(waited)} to enter this, {percent(waited, whole)} of their "
                f"working time, over {construct.entries:,} entries. Use a `reduction` or "
                "`atomic`, or do less inside it"
            )
            yield _hint("ContendedCritical", message, construct.location)


def _keeps_others_idle(solo: Solo, region: Region, run: Parallelism) -> bool:
    """One that makes tasks keeps them busy."""
    is_long = solo.elapsed >= max(SOLO_SHARE * run.duration, LEAST_NANOSECONDS)
    have_waited = sum(region.at_barriers) >= solo.elapsed * (region.threads - 1) / 2
    return is_long and have_waited and not region.has_tasks


def _is_unbalanced(region: Region) -> bool:
    # With more threads than cores, time tells who was descheduled and not who had more to do.
    is_timed_well = (
        region.threads <= len(os.sched_getaffinity(0)) and region.elapsed >= LEAST_NANOSECONDS
    )
    is_measured = bool(region.instructions) or (is_timed_well and not region.has_tasks)
    # What one thread does by itself is not the fault of a loop's schedule.
    excess = max(region.work) - sum(region.work) / region.threads
    if sum(each.elapsed for each in region.solos) >= excess / 2 > 0:
        return False
    return is_measured and region.imbalance >= UNBALANCED[region.basis]


def _hint(kind: str, message: str, at: Location | None, shape: Shape = Shape.STATEMENT) -> Fault:
    name = "main" if shape is Shape.DEFINITION else "directive"
    stack = (Frame(name, None, at.path, at.line),) if at else ()
    return Fault(kind, Severity.HINT, message, stack, focus=Focus(shape))
