"""Short names for a set of functions, of which no two look the same."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from valgrind_lsp.model.names import OPERATOR_SIGN, base_name, outlined_from, short_name

MAX_WHOLE = 40  # Characters. Template arguments up to this length are not shortened.

_WORDS = re.compile(r"unknown function.*|start-up .*|\(below main\)")  # These are no symbols.
_TOKEN = re.compile(rf"(?:operator\s*(?:{OPERATOR_SIGN})|->|[^<>(),])+|.")
_NOISE = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]")
_AFTER_RETURN_TYPE = re.compile(r"(?<!operator) (?!const\b|[&\[(]|$)")

Tokens = tuple[str, ...]


class Labels:
    """`places` gives a function's file, line and so on, for those whose very names are equal."""

    def __init__(
        self, names: Sequence[str], places: Callable[[int], Sequence[str]] = lambda _: ()
    ) -> None:
        self._names, self._places = names, places
        self._labels: dict[int, str] = {}

    def __getitem__(self, index: int) -> str:
        if index not in self._labels:
            # Shortening every name is slow, and most cannot be alike.
            name = self._names[index]
            short, word = _short(name), base_name(outlined_from(name) or name)
            word = word if word in name else ""
            self._add([i for i, n in enumerate(self._names) if word in n and _short(n) == short])
        return self._labels[index]

    def all(self) -> list[str]:
        alike = defaultdict(list)
        for index, name in enumerate(self._names):
            alike[_short(name)].append(index)
        for indexes in alike.values():
            self._add(indexes)
        return [self._labels[index] for index in range(len(self._names))]

    def _add(self, alike: list[int]) -> None:
        if len(alike) == 1:
            self._labels[alike[0]] = _short(self._names[alike[0]])
            return
        labels = _told_apart({self._names[index] for index in alike})
        same = defaultdict(list)
        for index in alike:
            same[labels[self._names[index]]].append(index)
        for label, indexes in same.items():
            self._labels.update(zip(indexes, self._placed(label, indexes), strict=True))

    def _placed(self, label: str, indexes: list[int]) -> list[str]:
        if len(indexes) == 1:
            return [label]
        for places in zip(*map(self._places, indexes), strict=True):
            if len(set(places)) == len(indexes):
                return [f"{label} ({place})" if place else label for place in places]
        return [f"{label} (#{number})" for number in range(1, len(indexes) + 1)]


def _short(name: str) -> str:
    return name if _WORDS.fullmatch(name) else short_name(name)


def _told_apart(names: set[str]) -> dict[str, str]:
    """Each keeps the tokens at which it parts from the others."""
    if len(names) == 1 or any(map(outlined_from, names)):
        return {name: _short(name) for name in names}
    tokens = {name: _tokens(name) for name in names}
    telling: dict[Tokens, set[int]] = defaultdict(set)
    waiting = [(list(set(tokens.values())), 0)]
    while waiting:
        alike, at = waiting.pop()
        ways = defaultdict(list)
        for each in alike:
            ways[each[at : at + 1]].append(each)
        for each in alike if len(ways) > 1 else ():
            telling[each].add(at)
        waiting += ((way, at + 1) for way in ways.values() if len(way) > 1)
    return {name: "".join(_kept(each, telling[each])).strip() for name, each in tokens.items()}


def _tokens(name: str) -> Tokens:
    """Without the return type, which C++ gives only for a template."""
    tokens: list[str] = _TOKEN.findall(_NOISE.sub("", name))
    start = 0
    for index, depth in enumerate(_depths(tokens)):
        if tokens[index] == "(" and depth == 1:
            break
        if not depth and len(words := _AFTER_RETURN_TYPE.split(tokens[index])) > 1:
            start, tokens[index] = index, words[-1]
    return tuple(tokens[start:])


def _depths(tokens: Sequence[str]) -> list[int]:
    """How many brackets each is in. A bracket is in itself."""
    after = accumulate((each in "<(") - (each in ">)") for each in tokens)
    return [depth + (each in ">)") for each, depth in zip(tokens, after, strict=True)]


def _kept(tokens: Tokens, telling: set[int]) -> Iterator[str]:
    """Outermost brackets go unless they tell. Then a short one stays whole."""
    depths, start = _depths(tokens), 0
    for index, token in enumerate(tokens):
        if depths[index] < 1:
            yield token
        elif depths[index] == 1 and token in "<(":
            start = index
        elif depths[index] == 1 and token in ">)":
            inside = range(start, index + 1)
            whole = "".join(tokens[start : index + 1])
            if not telling.isdisjoint(inside) or (not start and token == ">"):  # Rust's `<T as U>`.
                yield whole if len(whole) <= MAX_WHOLE else _elided(tokens, inside, telling)


def _elided(tokens: Tokens, inside: range, telling: set[int]) -> str:
    # A comma or a bracket says little without the word beside it.
    words = {at + 1 for at in telling if at in inside and tokens[at] in ",<("}
    shown = {inside[0], inside[-1], *telling, *words}
    text = "".join(tokens[at].strip() if at in shown else "…" for at in inside)
    return re.sub("…+", "…", text)
