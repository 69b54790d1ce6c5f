"""Expected values, read from Valgrind's own files in the plainest way."""

from collections import Counter, defaultdict


def cachegrind_costs(path):
    """Counters by (file, line), and the `summary:` line."""
    costs = defaultdict(Counter)
    for line in path.read_text().splitlines():
        if line.startswith("events:"):
            events = line.split()[1:]
        elif line.startswith("summary:"):
            summary = dict(zip(events, map(int, line.split()[1:]), strict=True))
        elif line.startswith("fl="):
            file = line[3:]
        elif line[:1].isdigit():
            number, *counts = map(int, line.split())
            costs[file, number].update(dict(zip(events, counts, strict=True)))
    return costs, summary
