"""An OpenMP timeline for other viewers: Chrome's trace JSON for Perfetto, and OTF2 for Vampir."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import encodable
from valgrind_lsp.tools.openmp.model import Lane, Parallelism, Stretch


def chrome_trace(run: Parallelism) -> bytes:
    events: list[dict[str, object]] = []
    for lane in run.lanes:
        where = {"pid": lane.rank or 0, "tid": lane.thread}
        names = {"process_name": f"rank {lane.rank or 0}", "thread_name": f"thread {lane.thread}"}
        events += (
            {"ph": "M", "name": key, "args": {"name": name}, **where} for key, name in names.items()
        )
        events += (
            {
                "ph": "X",
                "name": _name(each),
                "cat": each.activity,
                "ts": each.start / 1000,
                "dur": (each.end - each.start) / 1000,
                **where,
            }
            for each in lane.stretches
        )
    return msgspec.json.encode({"traceEvents": events}) + b"\n"


def write_otf2(run: Parallelism, folder: Path) -> None:
    try:
        import otf2
    except ImportError:
        raise Problem(
            "OTF2 needs the package `otf2`. Install valgrind-lsp with its `otf2` extra."
        ) from None
    with otf2.writer.open(str(folder), timer_resolution=10**9) as archive:
        definitions = archive.definitions
        machine = definitions.system_tree_node("machine")
        for lane in run.lanes:
            process = definitions.location_group(
                f"rank {lane.rank or 0}", system_tree_parent=machine
            )
            writer = archive.event_writer(f"thread {lane.thread}", group=process)
            for time, enters, stretch in _in_order(lane):
                (writer.enter if enters else writer.leave)(time, definitions.region(_name(stretch)))


def _in_order(lane: Lane) -> Iterator[tuple[int, bool, Stretch]]:
    open_now: list[Stretch] = []
    for stretch in (*lane.stretches, None):
        while open_now and (stretch is None or open_now[-1].end <= stretch.start):
            yield open_now[-1].end, False, open_now.pop()
        if stretch and (not open_now or stretch.end <= open_now[-1].end):
            open_now.append(stretch)
            yield stretch.start, True, stretch


def _name(stretch: Stretch) -> str:
    at = stretch.location
    return encodable(f"{stretch.activity} at {at.path.name}:{at.line}" if at else stretch.activity)
