"""What one process of a dry run was given, and what it printed: its recipes and its database."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from valgrind_lsp.build.make.plan import Invocation
from valgrind_lsp.build.mirror.wrappers import COMPILER
from valgrind_lsp.build.system import reachable
from valgrind_lsp.source.languages import is_code

_TRACE = re.compile(r"^\S[^\n]*?: (?:update )?target '(.*?)' (?:due to|does not exist).*\n", re.M)
_RULE = re.compile(
    r"^(?<!# Not a target:\n)([^#\s.%][^\s:=%]*)::? ?([^=\n]*)\n((?:[#\t].*\n)*)", re.M
)


@dataclass(frozen=True)
class Printout:
    arguments: Sequence[str]
    cwd: Path
    env: dict[str, str]  # What differs from the environment of a build.
    recipes: str
    database: str

    def variable(self, name: str) -> str:
        found = re.search(rf"^{re.escape(name)} :?= *(.*)", self.database, re.M)
        return found[1] if found else ""

    @cached_property
    def folder(self) -> Path:
        return Path(self.variable("CURDIR") or self.cwd)

    @property
    def makefiles(self) -> list[Path]:
        names = self.variable("MAKEFILE_LIST").split()
        return [self.folder / name for name in names if not name.startswith("/dev/fd/")]

    @property
    def compiler_variables(self) -> dict[str, str]:
        assigned = re.findall(r"^(\w+) :?= *(/(?:\S*/)?([^/\s]+)(?: .*)?)$", self.database, re.M)
        return {name: value for name, value, program in assigned if COMPILER.fullmatch(program)}

    @cached_property
    def invocation(self) -> Invocation:
        goals, before = self.variable("MAKECMDGOALS").split(), ["", *self.arguments]
        options = (
            word
            for word, previous in zip(self.arguments, before, strict=False)
            if word not in goals or previous in ("-C", "-f", "-I")
        )
        return Invocation(self.cwd, tuple(options), tuple(sorted(self.env.items())))

    @cached_property
    def rules(self) -> dict[str, tuple[str, str]]:
        """The prerequisites and the recipe of each target that the Makefile names."""
        files = self.database.partition("\n# Files\n")[2]
        return {name: (needs, recipe) for name, needs, recipe in _RULE.findall(files)}

    @cached_property
    def is_automake(self) -> bool:
        return bool(self.variable("am__tar"))

    def is_phony(self, target: str) -> bool:
        return "Phony target" in self.rules.get(target, ("", ""))[1]

    def prerequisites(self, target: str) -> list[str]:
        """Also those of its prerequisites."""
        return reachable(target, lambda name: self.rules.get(name, ("", ""))[0].split())[1:]

    def lines_that_may_fail(self, target: str) -> list[bool]:
        """For each line of the recipe, whether it starts with `-`."""
        canned = dict(re.findall(r"(?ms)^define (\S+)\n(.*?)\nendef$", self.database))

        def lines_of(use: re.Match[str]) -> str:
            return re.sub(r"(?m)^\s*", "\t", canned[use[1]]) if use[1] in canned else use[0]

        recipe = self.rules.get(target, ("", ""))[1]
        recipe = re.sub(r"(?m)^\t@?\$[({](?:call )?([\w-]+).*", lines_of, recipe).replace(
            "\\\n", ""
        )
        return ["-" in marks for marks in re.findall(r"(?m)^\t([-@+ ]*)\S", recipe)]

    def targets_that_link(self) -> list[str]:
        return [
            name
            for name, (needs, recipe) in self.rules.items()
            if not re.search(r"\.(l?o|l?a|d|[chsi]|obj|mod)$", name)
            and not re.search(r"\$[({]MAKE[)}]|\t\+", recipe)  # A dry run executes such lines.
            and re.search(r"\.(l?o|c|cc|cpp|cxx|[fF]\d*)\b| -o ", f"{needs} {recipe}")
            and not self._is_switched_off(name)
        ]

    def _is_switched_off(self, program: str) -> bool:
        """Automake writes a rule for each. `all` or `check` has led to those that are wanted."""
        objects = f"{re.sub(r'[^A-Za-z0-9@]', '_', program)}_OBJECTS"
        extra = self.variable("EXTRA_PROGRAMS").replace("$(EXEEXT)", "").split()
        return self.is_automake and bool(self.variable(objects)) and program not in extra

    def generated_code(self) -> list[str]:
        """The generated code that this goal needs. Other rules may need tools that are missing."""
        return [
            name
            for name, (_, recipe) in self.rules.items()
            if is_code(Path(name)) and "\n\t" in recipe and "File has been updated" in recipe
        ]

    def lines(self) -> Iterator[tuple[str, list[str]]]:
        """Each target whose recipe was printed, with its lines."""
        _, *parts = _TRACE.split(self.recipes)
        for target, recipe in zip(parts[::2], parts[1::2], strict=True):
            yield target, recipe.replace("\\\n", " ").splitlines()
