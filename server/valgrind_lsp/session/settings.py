"""The editor's settings: what changes the display, and what only the user may decide."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from valgrind_lsp.system.installation import anchored


class Settings(msgspec.Struct, frozen=True, rename="camel"):
    run_on_save: Literal["ask", "always", "never"] = "ask"
    valgrind_path: str | None = None
    event: str = "Ir"
    hint_threshold: Annotated[float, Meta(ge=0, le=100)] = 1
    show_hints: bool = True
    show_lenses: bool = True


def read_settings(*layers: object) -> tuple[Settings, list[str]]:
    """Later layers win. A bad value costs only its own key, and comes back as a complaint."""
    good: dict[str, object] = {}
    complaints = []
    for layer in layers:
        for key, value in layer.items() if isinstance(layer, Mapping) else ():
            try:
                if value is not None:
                    msgspec.convert({key: value}, Settings)
                    good[key] = value
            except msgspec.ValidationError as error:
                cause = str(error).partition(" - at ")[0]
                complaints.append(f"The setting valgrind.{key} is ignored: {cause}.")
    settings = msgspec.convert(good, Settings)
    valgrind_path = anchored(settings.valgrind_path)
    return msgspec.structs.replace(settings, valgrind_path=valgrind_path), complaints
