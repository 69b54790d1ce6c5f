"""One file's costs, as hints, lenses and hovers on the text as it is now."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from valgrind_lsp.analysis.costs import definition_cost
from valgrind_lsp.model.profile import Cost, Profile
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import percent
from valgrind_lsp.present import counters, markdown
from valgrind_lsp.source.line_map import line_map
from valgrind_lsp.source.syntax import syntax_of


@dataclass(frozen=True, slots=True)
class Label:
    line: int
    text: str
    share: float = 0


@dataclass(frozen=True, eq=False)
class FileCosts:
    path: Path
    text: str
    result: Result
    profile: Profile
    previous: Result | None
    stale: bool

    def hints(self, wanted_event: str, threshold_percent: float) -> Iterator[Label]:
        event = counters.chosen_event(wanted_event, self.profile.events)
        total = self.profile.totals[event]
        for line, built_line in self._built_lines.items():
            count = self._costs[built_line][event]
            if count > 0 and 100 * count >= threshold_percent * total:
                before = self._cost_before(built_line) or {}
                parts = [
                    f"{count:,} {event}",
                    percent(count, total),
                    "stale" if self.stale else counters.change(count, before.get(event)),
                ]
                yield Label(line, " · ".join(filter(None, parts)), count / max(total, 1))

    def lenses(self) -> Iterator[Label]:
        syntax = syntax_of(self.path, self._built_text)
        moves = line_map(self._built_text, self.text)
        totals, events = self.profile.totals, self.profile.events
        first, *misses = counters.measures(counters.chosen_event("Ir", events), events)
        for definition in syntax.definitions if syntax else ():
            cost = definition_cost(self.profile, self.path, definition)
            place = moves[definition.first_line]
            if place.changed or not any(cost.values()):
                continue
            name = "instructions" if first.name == "Ir" else first.name
            parts = [
                f"{percent(first.of(cost), first.of(totals))} of {name} ({first.of(cost):,})",
                *(f"{percent(m.of(cost), m.of(totals))} of {m.name}" for m in misses),
            ]
            yield Label(place.line, "Stale: " * self.stale + " · ".join(parts))

    def hover(self, line: int) -> str | None:
        if (built_line := self._built_lines.get(line)) is None:
            return None
        cost, before = self._costs[built_line], self._cost_before(built_line)
        compares = before is not None
        rows = [
            [
                markdown.escaped(event),
                f"{count:,}",
                *([_difference(count, before.get(event, 0))] if before is not None else []),
                percent(count, self.profile.totals[event]),
                counters.miss_rate(event, cost),
                counters.MEANINGS.get(event, ""),
            ]
            for event, count in cost.items()
        ]
        heads = ["Counter", "Count", *["Change"] * compares, "Of total", "Miss rate", "Meaning"]
        parts = [
            f"**Cost of this line** ({markdown.escaped(self.result.tool)})",
            "*Stale: the source has changed since this run.*" * self.stale,
            markdown.table(heads, f"l{'r' * (len(heads) - 2)}l", rows),
        ]
        if self.profile.by_rank:
            event = self.profile.events[0]
            costs = {
                r: p.line_costs(self.path).get(built_line) for r, p in self.profile.by_rank.items()
            }
            shares = (
                f"{r}: {percent(c[event] if c else 0, cost[event])}" for r, c in costs.items()
            )
            parts.append(markdown.escaped(f"{event} by rank: {', '.join(shares)}."))
        if caches := counters.caches_in_words(self.profile.caches):
            parts.append(markdown.escaped(f"Simulated caches: {caches}."))
        return "\n\n".join(filter(None, parts))

    @cached_property
    def _built_text(self) -> str:
        return self.result.texts.get(self.path, self.text)

    @cached_property
    def _costs(self) -> dict[int, Cost]:
        return self.profile.line_costs(self.path)

    @cached_property
    def _built_lines(self) -> dict[int, int]:
        """For each line that has a cost and is not edited since, its number when it was built."""
        moves = line_map(self._built_text, self.text)
        return {moves[line].line: line for line in self._costs if not moves[line].changed}

    @cached_property
    def _costs_before(self) -> dict[int, Cost] | None:
        """The previous run's costs, by this run's lines. An edited line keeps its history."""
        previous = self.previous
        if previous is None or previous.profile is None or self.path not in previous.texts:
            return None
        forward = line_map(previous.texts[self.path], self._built_text)
        backward = line_map(self._built_text, previous.texts[self.path])
        return {
            forward[line].line: cost
            for line, cost in previous.profile.line_costs(self.path).items()
            if backward[forward[line].line].line == line
        }

    def _cost_before(self, built_line: int) -> Cost | None:
        if self._costs_before is None:
            return None
        return self._costs_before.get(built_line, dict.fromkeys(self.profile.events, 0))


def _difference(now: int, before: int) -> str:
    return f"{now - before:+,}" if now != before else "none"
