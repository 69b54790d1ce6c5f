"""The variables that a built program runs with, under a tool or not."""

import os
from collections.abc import Mapping
from pathlib import Path

from valgrind_lsp.model.case import Built
from valgrind_lsp.workspace.config import TargetSettings

_STAND_IN = str(Path(__file__).with_name("stand_in"))


def environment_of(
    built: Built, settings: TargetSettings, searches: Mapping[str, str] | None = None
) -> dict[str, str | None]:
    """None removes a variable. The `searches` are lists that go before the program's own."""
    needed, chosen = built.env, settings.env
    env = {**needed, **chosen}
    for name in needed.keys() & chosen.keys():
        if name.endswith("PATH") and (folders := needed[name]):
            env[name] = folders + os.pathsep + chosen[name]
    stand_ins = [("PATH", _STAND_IN)] if built.is_wrapper else []
    for name, first in (*(searches or {}).items(), *stand_ins):
        theirs = env.get(name, os.environ.get(name))
        env[name] = os.pathsep.join(filter(None, [first, theirs]))
    return env
