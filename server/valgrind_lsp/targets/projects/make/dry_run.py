"""Ask `make` what it would do, in a mirror in which nothing is built."""

import asyncio
import marshal
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.installation import require
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.targets.projects.make.plan import Goal, Invocation, Plan, Purpose, Step
from valgrind_lsp.targets.projects.make.recipes import ShellCommand, actions_of, commands_in
from valgrind_lsp.targets.projects.project import Discovery
from valgrind_lsp.targets.projects.wrappers import COMPILER, Wrappers

MAX_DEPTH = 8  # How deep to follow recipes that run `make` literally, not as `$(MAKE)`.

_TEST_GOALS = ("check", "test", "tests")
# One folder's library is another's prerequisite, though a dry run never makes it.
_ANY_FILE_CAN_BE_MADE = ".DEFAULT: ;\n"
_TRACE = re.compile(r"^\S[^\n]*?: (?:update )?target '(.*?)' (?:due to|does not exist).*\n", re.M)
_RULE = re.compile(
    r"^(?<!# Not a target:\n)([^#\s.%][^\s:=%]*)::? ?([^=\n]*)\n((?:[#\t].*\n)*)", re.M
)
_NOT_PASSED_ON = re.compile(
    r"VALGRIND_LSP_.*|MAKEFILES|MFLAGS|LANGUAGE|LC_.*|TMPDIR|_|(OLD)?PWD|SHLVL"
)


async def plan_by_dry_run(folder: Path, wrappers: Wrappers, discovery: Discovery) -> Plan:
    planner, top = _Planner(wrappers, discovery), Invocation(folder)
    await planner.follow(Goal(top), Purpose.DEFAULT)
    for name in _TEST_GOALS:
        if name in planner.makes[0].rules:
            await planner.follow(Goal(top, (name,)), Purpose.TESTS)
    for make in list({make.folder: make for make in reversed(planner.makes)}.values()):
        others = [n for n in make.targets_that_link() if make.folder / n not in planner.steps]
        if others:
            await planner.follow(Goal(make.invocation, tuple(others)), Purpose.OTHER)
    return Plan(
        planner.steps,
        frozenset(file for make in planner.makes for file in make.makefiles),
        {make.folder: make.compiler_variables for make in planner.makes},
        planner.generated,
    )


@dataclass(frozen=True)
class _Make:
    """What one process of a dry run was given, and what it printed."""

    arguments: Sequence[str]
    cwd: Path
    env: dict[str, str]  # What differs from the environment of a build.
    recipes: str
    database: str

    def variable(self, name: str) -> str:
        found = re.search(rf"^{name} :?= *(.*)", self.database, re.M)
        return found[1] if found else ""

    @cached_property
    def folder(self) -> Path:
        return Path(self.variable("CURDIR") or self.cwd)

    @property
    def makefiles(self) -> list[Path]:
        return [self.folder / name for name in self.variable("MAKEFILE_LIST").split()]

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

    def targets_that_link(self) -> list[str]:
        return [
            name
            for name, (needs, recipe) in self.rules.items()
            if not re.search(r"\.(l?o|l?a|d|[chsi]|obj|mod)$", name)
            and not re.search(r"\$[({]MAKE[)}]|\t\+", recipe)  # A dry run executes such lines.
            and re.search(r"\.(l?o|c|cc|cpp|cxx|[fF]\d*)\b| -o ", f"{needs} {recipe}")
        ]

    def generated_code(self) -> list[str]:
        """The generated code that this goal needs. Other rules may need tools that are missing."""
        return [
            name
            for name, (_, recipe) in self.rules.items()
            if is_code(Path(name)) and "\n\t" in recipe and "File has been updated" in recipe
        ]

    def commands(self) -> Iterator[tuple[str, ShellCommand]]:
        """The printed commands, each with the target whose recipe contains it."""
        _, *parts = _TRACE.split(self.recipes)
        for target, recipe in zip(parts[::2], parts[1::2], strict=True):
            for line in recipe.replace("\\\n", " ").splitlines():
                yield from ((target, command) for command in commands_in(line, self.folder))


class _Planner:
    def __init__(self, wrappers: Wrappers, discovery: Discovery) -> None:
        self._wrappers, self._discovery = wrappers, discovery
        self.steps: dict[Path, Step] = {}
        self.makes: list[_Make] = []
        self.generated: dict[Path, Goal] = {}

    async def follow(
        self, goal: Goal, purpose: Purpose, through: Sequence[tuple[Goal, Goal]] = ()
    ) -> None:
        """`through` has the goal and wider goal of each bare `make` that leads here."""
        makes = await self._dry_run(goal)
        self.makes += makes
        for make in makes:
            for name in make.generated_code():
                path = Path(os.path.normpath(make.folder / name))
                self.generated.setdefault(path, Goal(make.invocation, (name,)))
        started = {(make.cwd, *make.arguments) for make in makes}
        found: list[tuple[_Make, str, ShellCommand]] = await asyncio.to_thread(
            lambda: [(make, *each) for make in makes for each in make.commands()]
        )
        outputs = dict.fromkeys(self.steps)
        for _, _, command in found:  # A program may be listed before the library that it links.
            outputs |= dict.fromkeys(each.output for each in actions_of(command, outputs))
        for make, target, command in found:
            # Only the parent knows what it exports, so a bare `make` is always reached through it.
            goals = through[0] if through else (Goal(make.invocation, (target,)), goal)
            is_bare = command.program == "make" and (command.cwd, *command.words[1:]) not in started
            if is_bare and len(through) < MAX_DEPTH and self._is_in_mirror(command):
                inner = Goal(Invocation(command.cwd, command.words[1:]))
                await self.follow(inner, purpose, [*through, goals])
                outputs |= dict.fromkeys(self.steps)
            for action in actions_of(command, outputs):
                if action.output.is_relative_to(self._wrappers.mirror.top):
                    self.steps.setdefault(action.output, Step(action, make.folder, *goals, purpose))

    def _is_in_mirror(self, command: ShellCommand) -> bool:
        is_expanded = not any("$" in word for word in command.words)
        top = self._wrappers.mirror.top
        return is_expanded and command.cwd.is_relative_to(top) and command.cwd.is_dir()

    async def _dry_run(self, goal: Goal) -> list[_Make]:
        require("make", "make")
        invocation, settings = goal.invocation, self._discovery.settings
        with run_folder() as records:
            (records / "rules.mk").write_text(_ANY_FILE_CAN_BE_MADE)
            base = {**settings.env, **dict(invocation.env)}
            env = self._wrappers.dry_run_environment(base, records)
            # Make splits MAKEFILES at spaces, and the cache folder may hold one.
            env |= {"MAKEFILES": str(records / "rules.mk").replace(" ", r"\ "), "LANGUAGE": "C"}
            make = shutil.which("make", path=env["PATH"]) or "make"
            words = [make, *invocation.arguments, *goal.names]
            try:
                await self._wrappers.run(self._discovery, words, invocation.cwd, env)
            except BuildFailed as failure:
                # Much can fail in a dry run, but only an unreadable Makefile is an error.
                if not self.makes and re.search(r":\d+: \*\*\* .*Stop", failure.message):
                    raise
            usual = {**os.environ, **self._wrappers.environment(settings.env)}
            return await asyncio.to_thread(self._read, records, usual)

    def _read(self, records: Path, usual: dict[str, str]) -> list[_Make]:
        makes = []
        for start in sorted(records.glob("*.start")):
            with suppress(FileNotFoundError, EOFError):
                arguments, cwd, env = marshal.loads(start.read_bytes())
                printed = os.fsdecode(start.with_suffix(".out").read_bytes())
                recipes, _, database = printed.rpartition("# Make data base, printed on")
                make = _Make(arguments, Path(cwd), env, recipes, database)
                makes.append(replace(make, env=self._passed_down(env, usual)))
        return makes

    def _passed_down(self, env: dict[str, str], usual: dict[str, str]) -> dict[str, str]:
        """What a parent `make` exported, without the marks of the dry run."""
        env = env | {
            "PATH": env["PATH"].replace(f"{self._wrappers.mirror.home}/dry-run{os.pathsep}", "")
        }
        if "MAKEFLAGS" in env:
            options, separator, variables = env["MAKEFLAGS"].partition(" -- ")
            letters, *others = options.split(" ")
            others = [each for each in others if each not in ("--trace", "-j1")]
            env["MAKEFLAGS"] = " ".join([re.sub("[nkp]", "", letters), *others])
            env["MAKEFLAGS"] += separator + variables
        return {
            n: v for n, v in env.items() if usual.get(n) != v and not _NOT_PASSED_ON.fullmatch(n)
        }
