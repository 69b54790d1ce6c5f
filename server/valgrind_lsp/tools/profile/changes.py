"""What got cheaper and what got dearer between two profiles, perhaps of two checkouts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.stack import Location
from valgrind_lsp.tools.profile.costs import counts_by_line
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.workspace.workspace import label

MAX_CHANGES = 15

_Costs = dict[object, tuple[str, Location | None, int]]


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    location: Location | None  # None if it is gone.
    before: int
    after: int


@dataclass(frozen=True, slots=True)
class Changes:
    event: str
    total: Change
    functions: list[Change]  # By self cost; the largest changes first.
    lines: list[Change]


def cost_changes(
    now: Profile, root: Path, earlier: Profile, earlier_root: Path, event: str
) -> Changes | None:
    if event not in now.events or event not in earlier.events:
        return None
    functions, lines = (
        _changes(costs(earlier, earlier_root, event), costs(now, root, event))
        for costs in (_by_function, _by_line)
    )
    total = Change("whole program", None, earlier.totals[event], now.totals[event])
    return Changes(event, total, functions, lines)


def _changes(before: _Costs, after: _Costs) -> list[Change]:
    def each() -> Iterator[Change]:
        for key, (name, location, cost) in after.items():
            yield Change(name, location, before[key][2] if key in before else 0, cost)
        for key in before.keys() - after.keys():
            yield Change(f"{before[key][0]} (gone)", None, before[key][2], 0)

    moved = [change for change in each() if change.before != change.after]
    return sorted(moved, key=lambda c: (-abs(c.after - c.before), c.name))[:MAX_CHANGES]


def _by_function(profile: Profile, root: Path, event: str) -> _Costs:
    costs: _Costs = {}
    column = profile.function_costs[:, profile.events.index(event)].tolist()
    for function, cost in zip(profile.functions, column, strict=True):
        key = function.name, label(function.path, root) if function.path else None
        location = (
            Location(function.path, function.line) if function.path and function.line else None
        )
        costs[key] = (
            short_name(function.name),
            location,
            cost + (costs[key][2] if key in costs else 0),
        )
    return costs


def _by_line(profile: Profile, root: Path, event: str) -> _Costs:
    """A line is known by its text, since its number changes with every edit above it."""
    costs: _Costs = {}
    seen: Counter[object] = Counter()
    for path in sorted({at.path for at in profile.line_keys}):
        for line, cost in counts_by_line(profile, path, event).items():
            text = label(path, root), profile.line_keys.get(Location(path, line), line)
            seen[text] += 1
            costs[text, seen[text]] = f"{label(path, root)}:{line}", Location(path, line), cost
    return costs
