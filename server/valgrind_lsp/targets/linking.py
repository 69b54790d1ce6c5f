"""Choose the siblings that a `main` needs, as a linker chooses members of a library."""

from collections.abc import Collection, Sequence
from pathlib import Path

from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.words import listed
from valgrind_lsp.targets.objects import Object


def needed_objects(main: Object, siblings: Sequence[Object], saved: Path | None) -> list[Object]:
    chosen = [main]
    available = [sibling for sibling in siblings if "main" not in sibling.strong]
    while True:
        defined = frozenset[str]().union(*(each.strong | each.weak for each in chosen))
        missing = frozenset[str]().union(*(each.undefined for each in chosen)) - defined
        # Resolve symbols with one definition first; their objects may define the rest.
        choices = [
            (symbol, definers)
            for symbol in sorted(missing)
            if (definers := _definers(symbol, available, chosen, saved))
        ]
        if not choices:
            return chosen
        symbol, definers = min(choices, key=lambda choice: len(choice[1]))
        if len(definers) > 1:
            raise BuildFailed(
                f"{main.source.name} needs `{symbol}`, which is defined in "
                f"{listed(each.source.name for each in definers)}. Move all but one of them to "
                "another folder, or describe the program as a target in valgrind-lsp.toml."
            )
        chosen.append(definers[0])
        available.remove(definers[0])


def _definers(
    symbol: str, available: Sequence[Object], chosen: Collection[Object], saved: Path | None
) -> list[Object]:
    usable = [each for each in available if not any(each.strong & c.strong for c in chosen)]
    definers = [each for each in usable if symbol in each.strong]
    if not definers:
        return [each for each in usable if symbol in each.weak][:1]
    # Between `list.c` and `list_old.c`, the program means the one whose header it includes.
    included = {path.stem for each in chosen for path in each.inputs}
    named = [each for each in definers if each.source.stem in included]
    return named or [each for each in definers if each.source == saved] or definers
