"""OpenMP regions in words, and as rows of a tree."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from valgrind_lsp.model.parallelism import Construct, Parallelism, Region
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import counted, duration, percent, rough_percent
from valgrind_lsp.present import markdown
from valgrind_lsp.present.tree import Brief, Node
from valgrind_lsp.workspace.workspace import label

MAX_THREADS = 64


def region_in_words(region: Region, run: Parallelism) -> str:
    parts = [
        f"{counted(region.entries, 'entry', 'entries')} · {counted(region.threads, 'thread')}",
        f"{percent(region.elapsed, run.duration)} of the time ({duration(region.elapsed)})",
        f"imbalance {region.imbalance:.2f} by {region.basis}",
        f"waits {duration(sum(region.at_barriers))} at barriers",
    ]
    if any(region.at_locks):
        parts[-1] += f", {duration(sum(region.at_locks))} at locks"
    return " · ".join(parts)


def construct_in_words(construct: Construct, region: Region) -> str:
    waited = sum(construct.waited)
    return (
        f"{counted(construct.entries, 'entry', 'entries')} by "
        f"{counted(region.threads, 'thread')} · waits {duration(waited)} at the "
        f"{construct.kind}, {percent(waited, region.elapsed * region.threads)} of their time"
    )


def waiting_share(construct: Construct, region: Region) -> str:
    return rough_percent(sum(construct.waited), region.elapsed * region.threads)


def threads_table(region: Region, threads: Sequence[int]) -> str:
    columns = {
        "Thread": [str(number) for number in range(region.threads)],
        "Instructions": [f"{count:,}" for count in region.instructions],
        "Work": list(map(duration, region.work)),
        "At barriers": list(map(duration, region.at_barriers)),
        "At locks": list(map(duration, region.at_locks)),
    }
    shown = {head: [cells[n] for n in threads] for head, cells in columns.items() if cells}
    return markdown.table(list(shown), "r" * len(shown), zip(*shown.values(), strict=True))


def region_nodes(run: Parallelism, root: Path) -> list[Node]:
    def named(what: str, at: Location | None) -> str:
        return f"{what} at {label(at.path, root)}:{at.line}" if at else f"{what} in a library"

    def place(at: Location | None) -> str:
        return f"{at.path.name}:{at.line}" if at else "in a library"

    def inside(region: Region) -> list[Node]:
        return [
            Node(
                named(each.kind, each.location),
                construct_in_words(each, region),
                icon="line",
                location=each.location,
                share=waiting_share(each, region),
                brief=Brief(f"waiting at {each.kind}", place(each.location)),
            )
            for each in region.constructs
        ]

    regions = [
        Node(
            named("parallel region", region.location),
            region_in_words(region, run),
            threads_table(region, range(min(region.threads, MAX_THREADS))),
            "loop",
            region.location,
            children=partial(inside, region) if region.constructs else None,
            share=rough_percent(region.elapsed, run.duration),
            brief=Brief(place(region.location), f"imbalance {region.imbalance:.2f}"),
        )
        for region in run.regions
    ]
    return [
        *regions,
        Node(
            "serial",
            f"{percent(run.serial, run.duration)} of the time ({duration(run.serial)})",
            share=rough_percent(run.serial, run.duration),
            brief=Brief("serial", duration(run.serial)),
        ),
    ]
