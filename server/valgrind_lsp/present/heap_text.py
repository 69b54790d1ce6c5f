"""The heap over time, drawn with characters, and the lines that hold its peak."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from rich.text import Text

from valgrind_lsp.model.heap import Heap
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import capitalised
from valgrind_lsp.present.heap_nodes import moment_of, peak_in_words, site_nodes, time_in_words
from valgrind_lsp.present.terminal_text import plain
from valgrind_lsp.source.text import line_at

WIDTH, HEIGHT = 64, 10

_EIGHTHS = " ▁▂▃▄▅▆▇█"


def heap_lines(result: Result, heap: Heap, top: int) -> Iterator[Text]:
    if heap.is_sampled:
        yield from _chart(heap)
    yield (plain(f"{capitalised(peak_in_words(heap))}. Held {moment_of(heap)}:", "bold"))
    for node in site_nodes(heap, result.root)[:top]:
        yield (Text.assemble("  ", plain(node.label, "bold"), "  ", plain(node.description)))
        if node.location and node.location.path in result.texts:
            source = line_at(result.texts[node.location.path], node.location.line)
            yield (plain(f"      {' '.join(source.split())[:100]}", "cyan"))
    yield Text()


def _chart(heap: Heap) -> Iterator[Text]:
    times = [each.time for each in heap.snapshots]
    sizes = [each.heap + each.stack for each in heap.snapshots]
    edges = [bisect_left(times, (heap.duration + 1) * n / WIDTH) for n in range(WIDTH + 1)]
    # A column shows the most in its stretch of time, so that no peak falls between two.
    columns = [max(sizes[max(a - 1, 0) : max(b, 1)], default=0) for a, b in pairwise(edges)]
    top = max(columns) or 1
    labels = {HEIGHT - 1: f"{max(columns):,} B", 0: "0"}
    margin = len(labels[HEIGHT - 1])
    for row in reversed(range(HEIGHT)):
        eighths = (-(-size * HEIGHT * 8 // top) - 8 * row for size in columns)
        cells = "".join(_EIGHTHS[min(max(level, 0), 8)] for level in eighths)
        yield (Text.assemble((f"{labels.get(row, ''):>{margin}} │", "dim"), (cells, "green")))
    yield (Text(f"{'':>{margin}} └{'─' * WIDTH}", "dim"))
    what = "heap and stack" if any(each.stack for each in heap.snapshots) else "heap"
    end = time_in_words(heap, heap.duration)
    yield (plain(f"{'':>{margin}}  {what}{end:>{WIDTH - len(what)}}", "dim"))
    yield Text()
