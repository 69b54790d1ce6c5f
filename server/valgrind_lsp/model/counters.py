"""What a profile's counters mean."""

from collections.abc import Mapping
from dataclasses import dataclass

from valgrind_lsp.model.words import percent

LAST_LEVEL, LAST_LEVEL_PARTS = "LLm", ("ILmr", "DLmr", "DLmw")  # Our own sum.

NAMES = {
    "Ir": "instructions",
    "I1mr": "L1 instruction misses",
    "ILmr": "last-level instruction misses",
    "Dr": "reads",
    "D1mr": "L1 read misses",
    "DLmr": "last-level read misses",
    "Dw": "writes",
    "D1mw": "L1 write misses",
    "DLmw": "last-level write misses",
    "Bc": "conditional branches",
    "Bcm": "mispredicted branches",
    "Bi": "indirect branches",
    "Bim": "mispredicted indirect branches",
    LAST_LEVEL: "last-level misses",
    "Allocs": "allocations",
}
MEANINGS = {
    "Ir": "instructions executed",
    "I1mr": "instruction fetches that missed the first-level cache",
    "ILmr": "instruction fetches that missed the last-level cache",
    "Dr": "data reads",
    "D1mr": "data reads that missed the first-level cache",
    "DLmr": "data reads that missed the last-level cache",
    "Dw": "data writes",
    "D1mw": "data writes that missed the first-level cache",
    "DLmw": "data writes that missed the last-level cache",
    "Bc": "conditional branches",
    "Bcm": "conditional branches that were mispredicted",
    "Bi": "indirect branches",
    "Bim": "indirect branches that were mispredicted",
    LAST_LEVEL: "reads, writes and instruction fetches that missed the last-level cache",
    "Allocs": "calls of malloc, new and their kin",
}
_CACHE_NAMES = {"I1": "instruction", "D1": "data", "LL": "last level"}


@dataclass(frozen=True, slots=True)
class Measure:
    """A sum of counters that is worth a column."""

    name: str
    events: tuple[str, ...]
    meaning: str

    def of(self, cost: Mapping[str, int]) -> int:
        return sum(cost.get(event, 0) for event in self.events)


MISSES = (
    Measure("D1 misses", ("D1mr", "D1mw"), "data accesses that missed the first-level cache"),
    Measure("LL misses", LAST_LEVEL_PARTS, MEANINGS[LAST_LEVEL]),
)


def name_of(event: str) -> str:
    """Another profiler's event keeps its own name."""
    return NAMES.get(event, event)


def amount(count: int, event: str, *, is_signed: bool = False) -> str:
    """Such as `1,200 reads` or `1 read`."""
    name = name_of(event)
    if count == 1 and event in NAMES:
        name = name.removesuffix("es" if name.endswith(("misses", "branches")) else "s")
    return f"{figure(count, is_signed=is_signed)} {name}"


def figure(count: int, *, is_signed: bool) -> str:
    return f"{count:+,}" if is_signed and count else f"{count:,}"


def rough_amount(count: int, event: str) -> str:
    """Such as `4.2M reads`. It is exact below a million."""
    for letter, size in (("T", 10**12), ("G", 10**9), ("M", 10**6)):
        if count >= size:
            return f"{count / size:,.1f}{letter} {name_of(event)}"
    return amount(count, event)


def chosen_event(wanted: str, events: tuple[str, ...]) -> str:
    return wanted if wanted in events else events[0]


def measures(event: str, events: tuple[str, ...]) -> list[Measure]:
    """The chosen event, then the misses if the profile counts them."""
    misses = [each for each in MISSES if set(each.events) <= set(events)]
    misses = [each for each in misses if each.meaning != MEANINGS.get(event)]
    return [Measure(name_of(event), (event,), MEANINGS.get(event, event)), *misses]


def caches_in_words(caches: Mapping[str, str]) -> str:
    return "; ".join(_cache(name, shape) for name, shape in caches.items())


def _cache(name: str, shape: str) -> str:
    try:
        size, ways, line = map(int, shape.split(","))
    except ValueError:
        return f"{name} {shape}"
    room = f"{size / 2**20:g} MB" if size >= 2**20 else f"{size / 2**10:g} KB"
    return f"{name} ({_CACHE_NAMES.get(name, 'cache')}) {room}, {ways}-way, {line}-byte lines"


def change(now: int, before: int | None) -> str:
    """Empty if there is nothing to compare with, or no change."""
    if before is None or now == before:
        return ""
    if not before:
        return "new"
    if 0 < 2000 * now < before:  # Only what is gone has lost all.
        return "▼99.9%"
    arrow = "▲" if now > before else "▼"
    return (
        f"▲×{now / before:,.0f}"
        if now > 10 * before
        else arrow + percent(abs(now - before), before)
    )
