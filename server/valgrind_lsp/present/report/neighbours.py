"""The callers and callees of each function that the page can select."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TypedDict

from valgrind_lsp.model.graph import Graph
from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.table import CALLEE, FUNCTION, Table
from valgrind_lsp.present.report.cost_tables import name_of
from valgrind_lsp.present.report.parts import place_in

MAX_NEIGHBOURS = 15


class Side(TypedDict):
    rows: list[tuple[int, int, int]]  # The other function, the calls and their cost.
    more: int


class Card(TypedDict):
    name: str
    place: dict[str, object]
    own: int
    inclusive: int
    callers: Side
    callees: Side


class Neighbours(TypedDict):
    cards: dict[int, Card]
    names: dict[int, str]  # Short, and also of functions that have no card.


def neighbours(
    result: Result, profile: Profile, graph: Graph, event: str, functions: Iterable[int]
) -> Neighbours:
    column = profile.events.index(event)

    def side(calls: Table) -> Side:
        rows = [(other, int(row[0]), int(row[1 + column])) for (other,), row in calls]
        rows.sort(key=lambda row: -row[2])
        return Side(rows=rows[:MAX_NEIGHBOURS], more=len(rows[MAX_NEIGHBOURS:]))

    def card(index: int) -> Card:
        function = profile.functions[index]
        return Card(
            name=function.name,
            place=asdict(place_in(function.path, function.line, result)),
            own=int(profile.function_costs[index, column]),
            inclusive=int(graph.inclusive[index, column]),
            callers=side(graph.calls_to(index).by(FUNCTION)),
            callees=side(graph.calls_from(index).by(CALLEE)),
        )

    cards = {index: card(index) for index in functions}
    others = {row[0] for c in cards.values() for row in c["callers"]["rows"] + c["callees"]["rows"]}
    return Neighbours(cards=cards, names={i: name_of(profile, i) for i in {*cards, *others}})
