"""Ask `make` what it would do, in a mirror in which nothing is built."""

import asyncio
import fnmatch
import glob
import marshal
import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, groupby
from pathlib import Path

from valgrind_lsp.build.make.plan import Action, Goal, Invocation, Kind, Plan, Purpose, Step
from valgrind_lsp.build.mirror.wrappers import COMPILER, Wrappers
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.source.languages import is_code, source_language
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.installation import require

_SUBSTITUTION = re.compile(r"`[^`]*`|\$\([^()]*\)")
_SHELL_WORD = re.compile(r"\w+=.*|if|then|else|do|exec|env|time|[{}!]", re.DOTALL)
_ARCHIVER = re.compile(r"([\w.]+-)*ar(-\d+)?")
_MAKES_NO_CODE = {"-E", "-M", "-MM", "-S", "-fsyntax-only"}
_TAKES_A_VALUE = {
    *("-o", "-L", "-l", "-I", "-D", "-U", "-J", "-x", "-MF", "-MT", "-MQ", "-include"),
    *("-isystem", "-iquote", "-Xlinker", "-rpath", "-version-info", "-release"),
}

MAX_DEPTH = 8  # How deep to follow recipes that run `make` literally, not as `$(MAKE)`.

_TEST_GOALS = ("check", "test", "tests")
# One folder's library is another's prerequisite, though a dry run never makes it.
_ANY_FILE_CAN_BE_MADE = ".DEFAULT: ;\n"
_TRACE = re.compile(r"^\S[^\n]*?: (?:update )?target '(.*?)' (?:due to|does not exist).*\n", re.M)
_RULE = re.compile(
    r"^(?<!# Not a target:\n)([^#\s.%][^\s:=%]*)::? ?([^=\n]*)\n((?:[#\t].*\n)*)", re.M
)
_NOT_PASSED_ON = re.compile(
    r"VALGRIND_LSP_.*|MAKEFILES|MFLAGS|LANGUAGE|LC_.*|TMPDIR|_|(OLD)?PWD|SHLVL|SCCACHE_.*"
)


@dataclass(frozen=True, slots=True)
class ShellCommand:
    words: tuple[str, ...]
    cwd: Path

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]


def commands_in(line: str, cwd: Path) -> Iterator[ShellCommand]:
    """The simple commands of one line. Nothing is executed, so substitutions come out empty."""
    lexer = shlex.shlex(_SUBSTITUTION.sub("", line), posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:
        return
    for is_separator, group in groupby(tokens, lambda token: bool(re.fullmatch("[;&|()]+", token))):
        words = () if is_separator else tuple(dropwhile(_SHELL_WORD.fullmatch, group))
        if words[:1] == ("cd",):
            cwd = _path(cwd, words[-1])
        elif words:
            yield ShellCommand(words, cwd)


def actions_of(command: ShellCommand, outputs: Collection[Path]) -> list[Action]:
    """`outputs` are the files that earlier commands would have made."""
    words, cwd = command.words, command.cwd
    if command.program in ("echo", "printf", ":", "make", "command", "which"):
        return []
    if command.program in ("cp", "mv", "ln"):
        return _copy(command, outputs)
    if _ARCHIVER.fullmatch(command.program):
        names = [name for name in words[1:] if re.search(r"\.(a|o)$", name)]
        if not names or not names[0].endswith(".a"):
            return []
        members = _expanded(names[1:], cwd, outputs)
        return [Action(Kind.ARCHIVE, _path(cwd, names[0]), members, words)]
    # Before the compiler there may be `ccache`, or libtool and its options.
    for index, word in enumerate(words[:8]):
        if COMPILER.fullmatch(word.rpartition("/")[2]):
            actions = _compile_or_link(words[index + 1 :], cwd, outputs)
            return [replace(each, words=words, compiler=word) for each in actions]
    return []


def _compile_or_link(words: Sequence[str], cwd: Path, outputs: Collection[Path]) -> list[Action]:
    if not _MAKES_NO_CODE.isdisjoint(words):
        return []
    values: dict[str, list[str]] = {"-o": [], "-L": [], "-l": []}
    names, remaining = [], iter(words)
    for word in remaining:
        if word in _TAKES_A_VALUE:
            values.setdefault(word, []).append(next(remaining, ""))
        elif word[:2] in ("-o", "-L", "-l"):
            values[word[:2]].append(word[2:])
        elif not word.startswith("-"):
            names.append(word)
    inputs = _expanded(names, cwd, outputs)
    output = _path(cwd, values["-o"][-1]) if values["-o"] else None
    if "-c" in words or "-r" in words:
        if output:
            return [Action(Kind.OBJECT, output, inputs)]
        sources = filter(source_language, inputs)
        return [Action(Kind.OBJECT, cwd / f"{each.stem}.o", (each,)) for each in sources]
    if not inputs or (output and output.suffix == ".gch"):
        return []
    for name in values["-l"]:
        files = [name[1:]] if name[:1] == ":" else [f"lib{name}.{s}" for s in ("la", "so", "a")]
        places = [_path(cwd, f"{folder}/{file}") for folder in values["-L"] for file in files]
        # A library that no rule makes can change too, wherever it turns out to be.
        inputs += tuple([place for place in places if place in outputs] or places)
    output = output or cwd / "a.out"
    if output.suffix == ".la":  # Without `-rpath`, libtool makes an archive.
        return [Action(Kind.SHARED_LIBRARY if "-rpath" in words else Kind.ARCHIVE, output, inputs)]
    return [Action(Kind.SHARED_LIBRARY if "-shared" in words else Kind.PROGRAM, output, inputs)]


def _copy(command: ShellCommand, outputs: Collection[Path]) -> list[Action]:
    names = [word for word in command.words[1:] if not word.startswith("-")]
    if len(names) != 2:
        return []
    original, copy = (_path(command.cwd, name) for name in names)
    if copy.is_dir():
        copy /= original.name
    if original not in outputs:  # A symbolic link's text starts from the link's own folder.
        original = _path(copy.parent, names[0])
    is_of_a_product = original in outputs and copy != original
    return [Action(Kind.COPY, copy, (original,), command.words)] if is_of_a_product else []


def _expanded(names: Sequence[str], cwd: Path, outputs: Collection[Path]) -> tuple[Path, ...]:
    paths = []
    for name in names:
        if "*" in name:
            found = (_path(cwd, each) for each in glob.glob(name, root_dir=cwd))  # noqa: PTH207
            pattern = str(_path(Path(glob.escape(str(cwd))), name))
            paths += sorted({*found, *(p for p in outputs if fnmatch.fnmatch(str(p), pattern))})
        elif re.search(r"\.\w+$", name) and not re.search(r"[$<>]", name):
            paths.append(_path(cwd, name))
    return tuple(paths)


def _path(cwd: Path, name: str) -> Path:
    return Path(os.path.normpath(cwd / name))


async def plan_by_dry_run(folder: Path, wrappers: Wrappers, context: BuildContext) -> Plan:
    planner, top = _Planner(wrappers, context), Invocation(folder)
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
    def __init__(self, wrappers: Wrappers, context: BuildContext) -> None:
        self._wrappers, self._context = wrappers, context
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
        invocation, settings = goal.invocation, self._context.settings
        with run_folder() as records:
            (records / "rules.mk").write_text(_ANY_FILE_CAN_BE_MADE)
            base = {**settings.env, **dict(invocation.env)}
            env = self._wrappers.dry_run_environment(base, records)
            # Make splits MAKEFILES at spaces, and the cache folder may hold one.
            env |= {"MAKEFILES": str(records / "rules.mk").replace(" ", r"\ "), "LANGUAGE": "C"}
            make = shutil.which("make", path=env["PATH"]) or "make"
            words = [make, *invocation.arguments, *goal.names]
            try:
                await self._wrappers.run(self._context, words, invocation.cwd, env)
            except BuildFailed as failure:
                # Much can fail in a dry run, but only an unreadable Makefile is an error.
                if not self.makes and re.search(r":\d+: \*\*\* .*Stop", failure.first_error):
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
