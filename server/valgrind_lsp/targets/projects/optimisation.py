"""Whether a build is optimised, from the flags that its build system gives the compiler."""

import re
from collections.abc import Iterable

_LEVEL = re.compile(r"-O(\d*|[sgz]|fast|plain)")
_FOR_DEBUGGING = ("-O0", "-Og", "-Oplain")  # The last is Meson's name for no flag at all.


def optimises(flags: Iterable[str]) -> bool:
    """The last level wins."""
    levels = [flag for flag in flags if _LEVEL.fullmatch(flag)]
    return bool(levels) and levels[-1] not in _FOR_DEBUGGING


def all_optimise(commands: Iterable[Iterable[str]]) -> bool | None:
    """Whether the commands optimise. None if only some do, or if there are no commands."""
    answers = set(map(optimises, commands))
    return answers.pop() if len(answers) == 1 else None
