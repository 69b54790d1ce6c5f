"""The environment in which a program runs, from all who have a say in it."""

import os

from valgrind_lsp.run import valgrind
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.tools.tool import Preparation, Tool


def environment_for(
    target: Target, built: Built, tool: Tool, extras: Preparation
) -> dict[str, str | None]:
    ours = {**valgrind.DEFAULT_ENVIRONMENT, **tool.environment, **extras.defaults}
    defaults = {name: value for name, value in ours.items() if name not in os.environ}
    needed, chosen = built.env, target.settings.env
    env = {**defaults, **valgrind.ENVIRONMENT, **needed, **chosen}
    for name in needed.keys() & chosen.keys():
        if name.endswith("PATH"):
            env[name] = needed[name] + os.pathsep + chosen[name]
    for name, first in extras.searches.items():
        env[name] = os.pathsep.join(filter(None, [first, env.get(name) or os.environ.get(name)]))
    return env
