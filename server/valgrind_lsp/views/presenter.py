"""How a measurement is shown. The `presenter` module of its tool has a `PRESENTER`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from valgrind_lsp import registry
from valgrind_lsp.model.measurement import M, Measurement
from valgrind_lsp.model.result import Result
from valgrind_lsp.views.tree import Node

if TYPE_CHECKING:
    from rich.text import Text

    from valgrind_lsp.views.file_view import FileView

ONE_SCREEN = 10  # The rows of each of a profile's tables, unless the user asks for more.


@dataclass(frozen=True, slots=True)
class View:
    """A tree, for the editor's side bar and for the terminal."""

    name: str  # The plug-ins ask for it by this.
    node: Node
    printed_depth: int = 0  # How many of its levels the terminal shows.
    is_detail: bool = False  # The terminal shows it only when asked for more than one screen.
    prints_libraries: bool = True  # Whether that includes what lies below a library's row.


@dataclass(frozen=True, slots=True)
class Section:
    """A part of the HTML report."""

    title: str
    # In `output/html/templates`. Its macro `body` is given `content`. The page also includes the
    # style sheet and the script of the same name in `output/html/static`, if any.
    template: str
    content: Any
    result: Result
    has_plot: bool = False
    scripts: tuple[str, ...] = ()  # Other static files, which its own script needs.


class Presenter(ABC, Generic[M]):
    """A headline and a tree are enough for every front end. The rest is optional."""

    @abstractmethod
    def headline(self, measurement: M) -> str:
        """For the result's one line, as in "peak 4,096 bytes"."""

    @abstractmethod
    def views(
        self, result: Result, measurement: M, event: str, earlier: Result | None
    ) -> Iterable[View]: ...

    def file_view(self, result: Result, measurement: M, path: Path) -> "type[FileView] | None":
        """What puts hints, lenses and hovers on this file."""
        return None

    def text(self, result: Result, measurement: M, event: str, top: int) -> "Iterable[Text]":
        """Lines for the terminal, above its trees."""
        return ()

    def section(
        self, result: Result, measurement: M, event: str, earlier: Result | None
    ) -> Section:
        nodes = [view.node for view in self.views(result, measurement, event, earlier)]
        return Section(measurement.kind.title(), "trees.html", nodes, result)


def presenter_for(measurement: Measurement) -> Presenter[Any]:
    presenter: Presenter[Any] = registry.module_for(measurement.kind, "presenter").PRESENTER
    return presenter


def views_of(result: Result, event: str, earlier: Result | None) -> Iterable[View]:
    if (measurement := result.measurement) is None:
        return ()
    return presenter_for(measurement).views(result, measurement, event, earlier)


def file_view_for(result: Result, path: Path) -> "type[FileView] | None":
    if (measurement := result.measurement) is None:
        return None
    return presenter_for(measurement).file_view(result, measurement, path)
