"""Lackey's totals in each front end."""

from collections.abc import Iterator

from valgrind_lsp.tools.lackey.reader import Totals

from valgrind_lsp.model.result import Result
from valgrind_lsp.views.presenter import Presenter, View
from valgrind_lsp.views.tree import Node


class TotalsPresenter(Presenter[Totals]):
    def headline(self, totals: Totals) -> str:
        return f"{totals.instructions:,} instructions"

    def views(
        self, result: Result, totals: Totals, event: str, earlier: Result | None
    ) -> Iterator[View]:
        rows = [Node("Executed", self.headline(totals))]
        yield View("totals", Node("Totals", children=lambda: rows), printed_depth=1)


PRESENTER = TotalsPresenter()
