"""The exact counts of a line or a function, as a table of at most five rows."""

from valgrind_lsp.model.table import Cost
from valgrind_lsp.model.words import capitalised, rough_percent
from valgrind_lsp.present import counters, markdown

MAX_ROWS = 5
NOTABLE_SHARE = 0.1

# Each kind of access, with its misses at the first level and at the last.
_ACCESSES = {"Ir": ("I1mr", "ILmr"), "Dr": ("D1mr", "DLmr"), "Dw": ("D1mw", "DLmw")}
_TROUBLES = {
    "last-level cache misses": ("DLmr", "DLmw"),
    "L1 cache misses": ("D1mr", "D1mw"),
    "mispredicted branches": ("Bcm", "Bim"),
}


def counts_table(heading: str, cost: Cost) -> str:
    rows = [
        [capitalised(counters.name_of(event)), *(_count(cost, each) for each in (event, *misses))]
        for event, misses in _ACCESSES.items()
        if event in cost
    ]
    if branches := _sum(cost, ("Bc", "Bi")):
        wrong = _sum(cost, ("Bcm", "Bim"))
        name = f"Branches ({wrong:,} mispredicted)" if wrong else "Branches"
        rows.append([name, f"{branches:,}", "", ""])
    rows += [
        [markdown.escaped(event), f"{count:,}", "", ""]
        for event, count in cost.items()
        if count and event not in counters.NAMES
    ]
    heads = [heading, "Count", "L1 misses", "Last-level misses"]
    if not any(row[2] or row[3] for row in rows):
        heads = heads[:2]
    return markdown.table(
        heads, "lrrr"[: len(heads)], (row[: len(heads)] for row in rows[:MAX_ROWS])
    )


def trouble(cost: Cost, totals: Cost, event: str) -> str:
    """A sentence about misses that are well above this code's share of `event`, if it has any."""
    expected = cost.get(event, 0) / max(totals.get(event, 0), 1)
    for name, events in _TROUBLES.items():
        part, whole = _sum(cost, events), _sum(totals, events)
        if event not in events and part > max(NOTABLE_SHARE, 1.5 * expected) * whole:
            return f" It has {rough_percent(part, whole)} of all {name}."
    return ""


def _count(cost: Cost, event: str) -> str:
    return f"{cost[event]:,}" if event in cost else ""


def _sum(cost: Cost, events: tuple[str, ...]) -> int:
    return sum(cost.get(event, 0) for event in events)
