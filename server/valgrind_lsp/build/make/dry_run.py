"""Ask `make` what it would do, in a mirror in which nothing is built."""

import asyncio
import marshal
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from valgrind_lsp.build.make import rehearsal
from valgrind_lsp.build.make.commands import (
    ONLY_TALKS,
    ShellCommand,
    actions_of,
    commands_in,
    is_script,
    with_outputs_apart,
)
from valgrind_lsp.build.make.plan import Action, Chore, Goal, Invocation, Kind, Plan, Purpose, Step
from valgrind_lsp.build.make.printout import Printout
from valgrind_lsp.build.make.rehearsal import Noted
from valgrind_lsp.build.make.tests import TEST_GOALS, TestFinder, Unrolled
from valgrind_lsp.build.mirror.built_binaries import is_named_like_a_test
from valgrind_lsp.build.mirror.wrapper_script import WRAPPERS
from valgrind_lsp.build.mirror.wrappers import COMPILER, Wrappers
from valgrind_lsp.build.planning import without_valgrind
from valgrind_lsp.build.system import BuildContext, how_to_describe, mentions
from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.installation import require
from valgrind_lsp.system.sandbox.confinement import is_set_by_confinement
from valgrind_lsp.workspace.files import path_in

MAX_DEPTH = 8  # How deep to follow recipes that run `make` literally, not as `$(MAKE)`.

# One folder's library is another's prerequisite, though a dry run never makes it.
_ANY_FILE_CAN_BE_MADE = ".DEFAULT: ;\n"
_BSD_DIRECTIVE = r"(?m)^\.\s*(endif|endfor|include\s*[<\"])"
_NOT_PASSED_ON = re.compile(r"VALGRIND_LSP_.*|MAKEFILES|MFLAGS|LANGUAGE|LC_CTYPE|_|(OLD)?PWD|SHLVL")


async def plan_by_dry_run(folder: Path, wrappers: Wrappers, context: BuildContext) -> Plan:
    planner, top = _Planner(wrappers, context), Invocation(folder)
    await planner.follow(Goal(top), Purpose.DEFAULT)
    if not planner.makes:
        raise BuildFailed(f"Make printed nothing in {folder}. It has to be GNU Make 4.0 or later.")
    goals = [name for name in TEST_GOALS if name in planner.makes[0].rules]
    for name in goals:
        await planner.follow(Goal(top, (name,)), Purpose.TESTS)
    for make in list({make.folder: make for make in reversed(planner.makes)}.values()):
        others = [n for n in make.targets_that_link() if make.folder / n not in planner.steps]
        if others:
            await planner.follow(Goal(make.invocation, tuple(others)), Purpose.OTHER)
    plan = Plan(
        planner.steps,
        frozenset(file for make in planner.makes for file in make.makefiles),
        {make.folder: make.compiler_variables for make in planner.makes},
        planner.generated,
        tuple(planner.chores.values()),
    )
    # `make` alone may run tests too, each as soon as it is linked.
    # If it runs all that it makes, that may only be for convenience, and the names have to tell.
    usual = [step for step in plan.steps.values() if step.purpose is Purpose.DEFAULT]
    run = [s for s in usual if s.is_run_at_once and s.goal.invocation.cwd == folder]
    unrun = (s.action for s in usual if s.action.kind is Kind.PROGRAM and not s.is_run_at_once)
    theirs = {part for each in unrun for part in plan.parts_of(each.output)} if run else set()
    for step in run:
        # One that shares no code with the others may generate some for them.
        shares_code = not theirs.isdisjoint(plan.parts_of(step.action.output))
        if shares_code or is_named_like_a_test(step.action.output.name):
            goals += step.goal.names
    return await planner.with_tests(plan, Goal(top, tuple(goals))) if goals else plan


@dataclass(frozen=True)
class _Recipe:
    make: Printout
    target: str
    lines: list[str]
    commands: list[ShellCommand]

    @property
    def key(self) -> tuple[Path, str]:
        return self.make.folder, self.target

    @property
    def compiles_in_a_loop(self) -> bool:
        compilers = (c for c in self.commands if COMPILER.fullmatch(c.program))
        has_variable = any("$" in word for command in compilers for word in command.words)
        return has_variable and self._has_loop

    @property
    def makes_in_a_loop(self) -> bool:
        """A dry run follows only `$(MAKE)`, which has become a path."""
        return self._has_loop and any(command.words[0] == "make" for command in self.commands)

    @property
    def _has_loop(self) -> bool:
        return any(command.program == "for" for command in self.commands)

    @property
    def runs_what_it_links(self) -> bool:
        compilers = (
            c for c in self.commands if any(COMPILER.fullmatch(Path(w).name) for w in c.words[:2])
        )
        linked = [
            path_in(each.cwd, dict(pairwise(each.words)).get("-o", "a.out"))
            for each in compilers
            if "-c" not in each.words
        ]
        programs = (without_valgrind(command.words)[0] for command in self.commands)
        is_named_by_variable = any("$" in name for name in programs)
        return is_named_by_variable or any(
            _runs(self.make, self.target, self.commands, each) for each in linked
        )

    @property
    def runs_a_script(self) -> bool:
        return any(is_script(path) for command in self.commands for path in command.paths[:2])


def _recipes(make: Printout) -> Iterator[_Recipe]:
    for target, lines in make.lines():
        commands = [each for line in lines for each in commands_in(line, make.folder)]
        yield _Recipe(make, target, lines, commands)


class _Planner:
    def __init__(self, wrappers: Wrappers, context: BuildContext) -> None:
        self._wrappers, self._context = wrappers, context
        self.steps: dict[Path, Step] = {}
        self.makes: list[Printout] = []
        self.generated: dict[Path, Goal] = {}
        self.chores: dict[tuple[Path, str], Chore] = {}
        self._by_default: set[tuple[Path, str]] = set()  # Each target with its Makefile's folder.
        self._unrolled: set[tuple[Path, str]] = set()

    async def follow(
        self, goal: Goal, purpose: Purpose, through: Sequence[tuple[Goal, Goal]] = ()
    ) -> None:
        """`through` has the goal and wider goal of each bare `make` that leads here."""
        makes = await self._dry_run(goal)
        self.makes += makes
        for make in makes:
            for name in make.generated_code():
                path = path_in(make.folder, name)
                self.generated.setdefault(path, Goal(make.invocation, (name,)))
        started = {(make.cwd, *make.arguments) for make in makes}
        printed = await asyncio.to_thread(lambda: [r for make in makes for r in _recipes(make)])
        for index, each in enumerate(printed):
            only_compiles = each.compiles_in_a_loop and not each.runs_what_it_links
            if only_compiles or (each.makes_in_a_loop and purpose is Purpose.DEFAULT):
                printed[index] = replace(
                    each, commands=await self._commands_of(each) or each.commands
                )
        found = [(each.make, each.target, c) for each in printed for c in each.commands]
        outputs = dict.fromkeys(self.steps)
        for _, _, command in found:  # A program may be listed before the library that it links.
            outputs |= dict.fromkeys(each.output for each in actions_of(command, outputs))
        recipes: dict[tuple[Path, str], list[ShellCommand]] = defaultdict(list)
        for make, target, command in found:
            recipes[make.folder, target].append(command)
        if purpose is Purpose.DEFAULT:
            self._by_default |= recipes.keys()
        looping = {
            each.key for each in printed if each.compiles_in_a_loop and each.runs_what_it_links
        }
        for make, target, command in found:
            # Only the parent knows what it exports, so a bare `make` is always reached through it.
            goals = through[0] if through else (Goal(make.invocation, (target,)), goal)
            is_bare = command.program == "make" and (command.cwd, *command.words[1:]) not in started
            if is_bare and len(through) < MAX_DEPTH and self._is_in_mirror(command):
                inner = Goal(Invocation(command.cwd, command.words[1:]))
                await self.follow(inner, purpose, [*through, goals])
                outputs |= dict.fromkeys(self.steps)
            recipe = recipes[make.folder, target]
            for action in () if (make.folder, target) in looping else actions_of(command, outputs):
                if action.output.is_relative_to(self._wrappers.mirror.top):
                    runs = action.kind is Kind.PROGRAM and _runs(
                        make, target, recipe, action.output
                    )
                    step = Step(action, make.folder, *goals, purpose, is_run_at_once=runs)
                    step = replace(
                        step,
                        may_disturb=_may_disturb(recipe, command, action),
                        own_goal=Goal(make.invocation, (target,)) if through else None,
                    )
                    self.steps.setdefault(action.output, step)
            is_chore = purpose is Purpose.DEFAULT and command is recipe[0] and not through
            if is_chore and not any(actions_of(each, outputs) for each in recipe):
                self._note_chore(make, target, recipe)
        for each in printed if purpose is not Purpose.OTHER else ():
            if each.key in looping or self._reuses_a_name(each, purpose):
                await self._unroll(each, purpose)
            elif purpose is Purpose.TESTS:
                self._take_flags_of_tests(each)

    def _differing(self, recipe: _Recipe) -> Iterator[tuple[ShellCommand, Action]]:
        """What it compiles or links, and the plan has another command for."""
        for command in () if recipe.make.is_automake else recipe.commands:
            for action in actions_of(command, self.steps):
                step = self.steps.get(action.output)
                if action.compiler and step and step.action.words != action.words:
                    yield command, action

    def _reuses_a_name(self, recipe: _Recipe, purpose: Purpose) -> bool:
        """Whether it runs or moves a program that it builds, where another command builds one."""
        may_be_run_by_script = purpose is Purpose.TESTS and recipe.runs_a_script
        differing = [action for _, action in self._differing(recipe)]
        if differing and (recipe.runs_what_it_links or may_be_run_by_script):
            return True
        linked = {each.output for each in differing if each.kind is Kind.PROGRAM}
        return any(c.program in ("mv", "cp") and linked & {*c.paths[:-1]} for c in recipe.commands)

    def _take_flags_of_tests(self, recipe: _Recipe) -> None:
        """As with `test: CFLAGS += -DTEST`. Only that goal gives them, and it runs the tests."""
        if not re.search(r"[`$*]", "".join(recipe.lines)):
            for command, action in self._differing(recipe):
                if (step := self.steps[action.output]).purpose is Purpose.DEFAULT:
                    self.steps[action.output] = replace(step, action=action, by_hand_in=command.cwd)

    async def _unroll(self, recipe: _Recipe, purpose: Purpose) -> None:
        """`make` cannot be asked for just one of its programs, so we build them by hand."""
        make, commands = recipe.make, await self._commands_of(recipe)
        needs = Goal(make.invocation, tuple(make.rules.get(recipe.target, ("", ""))[0].split()))
        for output, step in list(self.steps.items()):
            if (step.folder, *step.goal.names) == recipe.key and not step.by_hand_in:
                del self.steps[output]
        self._unrolled.add(recipe.key)
        top = self._wrappers.mirror.top
        for command in with_outputs_apart(commands, self.steps, top):
            for action in actions_of(command, self.steps):
                if action.output.is_relative_to(top):
                    step = Step(action, make.folder, needs, needs, purpose, by_hand_in=command.cwd)
                    self.steps.setdefault(action.output, step)

    async def _commands_of(self, recipe: _Recipe) -> list[ShellCommand]:
        """Only the shell knows what a loop comes to."""
        make, env = recipe.make, {**self._usual, **recipe.make.env}
        lines = [Noted((line,), make.folder, env, None, True) for line in recipe.lines]
        with run_folder() as records:
            expanded = await self._expanded(list(filter(rehearsal.is_sure_to_end, lines)), records)
        return [rehearsal.without_assignments(n) for noted in expanded.values() for n in noted]

    async def _expanded(self, lines: Sequence[Noted], records: Path) -> dict[Noted, list[Noted]]:
        if lines and (words := rehearsal.expanding(lines, records)):
            env = rehearsal.environment(records)
            await self._wrappers.run(self._context, words, lines[0].cwd, env)
        return await asyncio.to_thread(rehearsal.expansions, lines, records)

    async def with_tests(self, plan: Plan, goal: Goal) -> Plan:
        with run_folder() as records:
            env = rehearsal.environment(records)
            await self._make(goal, records, rehearsal.RULES, env)
            notes = await asyncio.to_thread(rehearsal.notes_in, records)
            top, default = self.makes[0], self.makes[0].variable(".DEFAULT_GOAL")
            is_apart = set(TEST_GOALS).isdisjoint([default, *top.prerequisites(default)])
            by_default = self._by_default if is_apart else set()
            unrolled = Unrolled(self._unrolled, self._wrappers, self._context.settings.env)
            finder = TestFinder(plan, self.makes, by_default, unrolled, notes, self._for_a_test)
            expanded = await self._expanded(finder.lines_to_expand(), records)
        return await asyncio.to_thread(finder.with_tests, expanded)

    def _note_chore(self, make: Printout, target: str, recipe: Sequence[ShellCommand]) -> None:
        """A rule that is named after the code that it writes is in `generated` instead."""
        names = {
            name
            for command in recipe
            if command.program != "rm" and (command.program not in ONLY_TALKS or _writes(command))
            for name in _names_in(command)
        }
        is_other = is_named_like_a_test(target) or (make.is_automake and "-" in target)
        if names and not is_code(Path(target)) and not is_other:
            chore = Chore(Goal(make.invocation, (target,)), frozenset(names))
            self.chores.setdefault((make.folder, target), chore)

    def _is_in_mirror(self, command: ShellCommand) -> bool:
        is_expanded = not any("$" in word for word in command.words)
        top = self._wrappers.mirror.top
        return is_expanded and command.cwd.is_relative_to(top) and command.cwd.is_dir()

    async def _dry_run(self, goal: Goal) -> list[Printout]:
        with run_folder() as records:
            await self._make(goal, records)
            return await asyncio.to_thread(self._read, records)

    async def _make(
        self, goal: Goal, records: Path, rules: str = "", more: Mapping[str, str] | None = None
    ) -> None:
        require("make", "make")
        invocation = goal.invocation
        (records / "rules.mk").write_text(_ANY_FILE_CAN_BE_MADE + rules)
        base = {**self._context.settings.env, **dict(invocation.env), **(more or {})}
        env = self._wrappers.dry_run_environment(base, records)
        env["LANGUAGE"] = "C"
        make = shutil.which("make", path=env["PATH"]) or "make"
        words = [make, *invocation.arguments, *goal.names]
        try:
            await self._wrappers.run(self._context, words, invocation.cwd, env)
        except BuildFailed as failure:
            # Much can fail in a dry run, but only an unreadable Makefile is an error.
            if not self.makes and re.search(r":\d+: \*\*\* .*Stop", failure.first_error):
                if mentions([invocation.cwd / "Makefile"], _BSD_DIRECTIVE):
                    fact = "This Makefile is for BSD make, which we do not drive."
                    raise Problem(f"{fact} {how_to_describe('bmake app', 'app')}") from None
                raise

    def _read(self, records: Path) -> list[Printout]:
        makes = []
        for start in sorted(records.glob("*.start")):
            with suppress(FileNotFoundError, EOFError):
                arguments, cwd, env = marshal.loads(start.read_bytes())
                printed = os.fsdecode(start.with_suffix(".out").read_bytes())
                recipes, _, database = printed.rpartition("# Make data base, printed on")
                make = Printout(arguments, Path(cwd), env, recipes, database)
                makes.append(replace(make, env=self._passed_down(env)))
        return makes

    def _for_a_test(self, env: Mapping[str, str]) -> dict[str, str]:
        own = {n: v for n, v in self._passed_down(dict(env)).items() if not n.startswith("MAKE")}
        if path := own.get("PATH"):
            own["PATH"] = path.replace(f"{self._wrappers.mirror.home}/{WRAPPERS}{os.pathsep}", "")
        return own

    @cached_property
    def _usual(self) -> dict[str, str]:
        return {**os.environ, **self._wrappers.environment(self._context.variables)}

    def _passed_down(self, env: dict[str, str]) -> dict[str, str]:
        """What a parent `make` exported, without the marks of the dry run."""
        usual, ours = self._usual, f"{self._wrappers.mirror.home}/dry-run{os.pathsep}"
        env = env | {"PATH": env.get("PATH", "").replace(ours, "")}
        if "MAKEFLAGS" in env:
            options, separator, variables = env["MAKEFLAGS"].partition(" -- ")
            letters, *others = options.split(" ")
            others = [each for each in others if each not in ("--trace", "-j1")]
            env["MAKEFLAGS"] = " ".join([re.sub("[nkp]", "", letters), *others])
            env["MAKEFLAGS"] += separator + variables
        return {
            n: v
            for n, v in env.items()
            if usual.get(n) != v and not (_NOT_PASSED_ON.fullmatch(n) or is_set_by_confinement(n))
        }


def _runs(make: Printout, target: str, recipe: Sequence[ShellCommand], program: Path) -> bool:
    """Whether the recipe goes on to run what it has linked, and not so as to generate a file."""
    is_for_a_file = not make.is_phony(target) and Path(target).suffix and target != program.name
    for command in () if is_for_a_file else recipe:
        words = ShellCommand(without_valgrind(command.words), command.cwd)
        if words.paths[:1] == [program]:
            return not any(map(is_code, words.paths))
    return False


def _may_disturb(recipe: Sequence[ShellCommand], own: ShellCommand, action: Action) -> bool:
    """Most recipes of objects also see to their lists of headers, which is harmless."""
    rest = (each for each in recipe if each is not own)
    work = [c for c in rest if _writes(c) or c.program not in ("echo", "printf", "mkdir")]
    if action.kind is not Kind.OBJECT:
        return bool(work) or "-o" not in own.words
    return any(
        is_code(Path(c.words[-1].lstrip(">"))) and not COMPILER.fullmatch(c.program) for c in work
    )


def _writes(command: ShellCommand) -> bool:
    return any(">" in word for word in command.words)


def _names_in(command: ShellCommand) -> Iterator[str]:
    """The files of code that it names, or that a script of its own does."""
    scripts = (path for path in command.paths if is_script(path))
    for text in (*command.words, *(path.read_text(errors="replace") for path in scripts)):
        yield from (name for name in re.findall(r"[\w.+-]+", text) if is_code(Path(name)))
