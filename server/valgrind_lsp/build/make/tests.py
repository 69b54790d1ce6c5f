"""The tests of a Make project, from what a rehearsal of `make check` noted.

A recipe that only starts programs gives a test for each. Any other is one test, run by its shell.
"""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, takewhile
from pathlib import Path

from valgrind_lsp.build.make.commands import (
    ONLY_TALKS,
    ShellCommand,
    actions_of,
    commands_in,
    is_script,
    with_outputs_apart,
)
from valgrind_lsp.build.make.plan import Goal, Kind, Plan, Purpose
from valgrind_lsp.build.make.printout import Printout
from valgrind_lsp.build.make.rehearsal import (
    ASSIGNMENT,
    Noted,
    only_starts_programs,
    without_assignments,
)
from valgrind_lsp.build.mirror.built_binaries import is_named_like_a_test
from valgrind_lsp.build.mirror.wrappers import Wrappers
from valgrind_lsp.build.planning import without_valgrind
from valgrind_lsp.model.case import HARD_ERROR, SKIPPED, Expectation, Test
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.workspace.files import path_in

TEST_GOALS = ("check", "test", "tests")

_TEST_RUNNERS = ("prove", "pytest", "bats", "runtest", "cram")
_NO_TEST = re.compile(r"clean|lint|format|style|tidy|cppcheck|doc|install|cov")
_PREPARES = ("mkdir", "cp", "ln", "touch", "chmod", "install")
_LOOP = re.compile(r"\b(for|while)\b")
_VALGRIND = re.compile(r"(?<![\w/.-])(/\S*/)?valgrind(?: +-\S+)* +(?![>|&;])")
_AUTOMAKES_OWN = re.compile(r".*\.(log|trs)|check-TESTS|.*-(recursive|am)|all|Makefile")


@dataclass(frozen=True, eq=False)
class _Recipe:
    make: Printout
    target: str
    lines: list[Noted]
    is_file: bool = False  # Automake's harness runs or needs the file that it writes.

    @property
    def path(self) -> Path:
        return path_in(self.make.folder, self.target)

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def is_phony(self) -> bool:
        """Many Makefiles do not declare it."""
        is_plain_name = not self.path.suffix and is_named_like_a_test(self.path.name)
        return self.make.is_phony(self.target) or (is_plain_name and not self.is_file)


@dataclass(frozen=True)
class Unrolled:
    """The recipes that build programs as they run them, by folder and target."""

    recipes: Set[tuple[Path, str]]
    wrappers: Wrappers
    env: Mapping[str, str]

    def __contains__(self, recipe: _Recipe) -> bool:
        return (recipe.make.folder, recipe.target) in self.recipes

    def environment(self, own: Mapping[str, str]) -> dict[str, str]:
        """For one that runs as a script, and so has to compile with `-g` by itself."""
        return self.wrappers.environment({**self.env, **own}) | {"VALGRIND_LSP_IN_TEST": "yes"}


class TestFinder:
    def __init__(
        self,
        plan: Plan,
        makes: Sequence[Printout],
        by_default: Set[tuple[Path, str]],
        unrolled: Unrolled,
        notes: Sequence[Noted],
        added_to: Callable[[Mapping[str, str]], dict[str, str]],
    ) -> None:
        """`by_default` has the targets of the default goal; `added_to` gives a test's variables."""
        self._plan, self._notes, self._added_to = plan, notes, added_to
        self._top, self._unrolled = makes[0].folder, unrolled
        self._programs = plan.programs()
        # A sub-make may make the same target again, with other variables.
        lines: dict[tuple[Path, str, str], list[Noted]] = defaultdict(list)
        for note in notes:
            if note.is_line:
                variables = note.env.get("MAKEFLAGS", "").partition("-- ")[2]
                lines[note.cwd, note.target, variables].append(note)
        self._tests: list[_Recipe] = []
        self._unknown: list[_Recipe] = []  # Those among them that may only set up or compare.
        self._others: list[_Recipe] = []
        self._fixtures: dict[_Recipe, list[_Recipe]] = {}
        started = {self._top / self._of_automake(note).name for note in notes if not note.is_line}
        for (folder, target, _), recipe_lines in lines.items():
            here = [make for make in makes if make.folder == folder]
            make = next((each for each in here if target in each.rules), here[0] if here else None)
            if make and not (make.is_automake and _AUTOMAKES_OWN.fullmatch(target)):
                is_file = path_in(folder, target) in started
                is_file |= target in make.variable("check_SCRIPTS").split()
                recipe = _Recipe(make, target, self._once(recipe_lines, make, target), is_file)
                self._sort(recipe, is_of_build=make.is_automake or (folder, target) in by_default)

    def lines_to_expand(self) -> list[Noted]:
        lines = (line for recipe in self._tests for line in self._lines_of(recipe))
        return [line for line in lines if only_starts_programs(line.words[0])]

    def with_tests(self, expanded: Mapping[Noted, list[Noted]]) -> Plan:
        # The harness asks for each test again, as the first try left no log.
        started = (self._of_automake(note) for note in reversed(self._notes) if not note.is_line)
        tests = list({test.name: test for test in started}.values())[::-1]
        names: dict[_Recipe, set[str]] = defaultdict(set)
        for recipe in self._tests:
            # Make ends a recipe's prerequisites first, and they may use the same files.
            earlier = {name for each in self._earlier(recipe) for name in names[each]}
            for test in self._of_recipe(recipe, expanded):
                names[recipe].add(test.name)
                tests.append(
                    test if self._is_bare(test) else replace(test, after=test.after | earlier)
                )
        unique = {(t.command, t.cwd, t.stdin, *sorted(t.env.items())): t for t in reversed(tests)}
        tests = list(unique.values())[::-1]
        folders = {folder for test in tests for folder in (test.cwd, *test.cwd.parents)}
        needed = (r for r in self._others if r.make.folder in folders and self._prepares(r))
        goals = tuple(Goal(each.make.invocation, (each.target,)) for each in needed)
        return replace(self._plan, tests=tuple(tests), preparations=goals)

    def _once(self, lines: list[Noted], make: Printout, target: str) -> list[Noted]:
        """A rehearsal makes no file, so each `make` that wants the target notes its recipe."""
        count = len(make.lines_that_may_fail(target)) or 1
        said = [(line.words, self._added_to(line.env)) for line in lines]
        return lines[:count] if said == said[:count] * (len(said) // count) else lines

    def _sort(self, recipe: _Recipe, *, is_of_build: bool) -> None:
        work = [command for line in recipe.lines for command in self._work_of(line)]
        if (step := self._plan.steps.get(recipe.path)) and not recipe.is_phony:
            is_test = step.is_run_at_once  # Or it may strip what it links.
        elif not work or is_code(recipe.path) or (is_of_build and not recipe.is_phony):
            is_test = False
        elif not (is_test := any(map(self._is_of_ours, work))):
            # It may start the programs in a way that we cannot see, or set up or compare for them.
            is_step = recipe.is_phony and not is_of_build and not self._prepares(recipe)
            is_test = (is_step or bool(self._earlier(recipe))) and not self._links(recipe)
            is_test &= not _NO_TEST.search(recipe.target) and not all(map(_only_removes, work))
            self._unknown += [recipe] if is_test else []
        (self._tests if is_test else self._others).append(recipe)

    def _links(self, recipe: _Recipe) -> bool:
        return any(self._builds(c) for n in recipe.lines for c in commands_in(n.words[0], n.cwd))

    def _prepares(self, recipe: _Recipe) -> bool:
        work = [command for line in recipe.lines for command in self._work_of(line)]
        if not work or recipe.path in self._plan.steps or recipe.path in self._plan.generated:
            return False
        if all(map(_only_removes, work)):  # A `clean` that is not declared phony.
            return False
        only_prepares = all(command.program in _PREPARES for command in work)
        return not self._links(recipe) and (only_prepares or not recipe.is_phony)

    def _work_of(self, line: Noted) -> list[ShellCommand]:
        """Its commands, less those that build, and those that only talk or steer."""
        return [c for c in commands_in(line.words[0], line.cwd) if not self._is_no_work(c)]

    def _is_no_work(self, command: ShellCommand) -> bool:
        is_shells_own = command.program in (*ONLY_TALKS, "exit", "set", "export", "fi", "done")
        return self._builds(command) or (is_shells_own and ">" not in "".join(command.words))

    def _builds(self, command: ShellCommand) -> bool:
        return any(
            each.output in self._plan.steps for each in actions_of(command, self._plan.steps)
        )

    def _is_of_ours(self, command: ShellCommand) -> bool:
        if command.words[0] in ("rm", "strip", "test", "[", *_PREPARES):
            return False
        inner = ShellCommand(tuple(" ".join(command.words).split()), command.cwd)  # For `sh -c`.
        paths = {*command.paths, *inner.paths}
        is_named = any(path in self._programs or is_script(path) for path in paths)
        is_looped_over = command.program == "for" or "$" in command.words[0]
        return is_named or is_looped_over or _starts_a_runner(command)

    def _earlier(self, recipe: _Recipe) -> list[_Recipe]:
        needs = {path_in(recipe.make.folder, n) for n in recipe.make.prerequisites(recipe.target)}
        return [each for each in self._tests if each.path in needs]

    def _of_recipe(self, recipe: _Recipe, expanded: Mapping[Noted, list[Noted]]) -> list[Test]:
        make, target = recipe.make, recipe.target
        marks = make.lines_that_may_fail(target)
        may_fail = marks if len(marks) == len(recipe.lines) else [False] * len(recipe.lines)
        working = self._lines_of(recipe)
        lines = {n: may for n, may in zip(recipe.lines, may_fail, strict=True) if n in working}
        if recipe in self._unrolled:
            expanded = self._with_outputs_apart({n: expanded[n] for n in lines if n in expanded})
        tests = self._as_separate_tests(lines, expanded)
        if recipe in self._unrolled and any(
            Path(t.command[0]) not in self._programs for t in tests or ()
        ):
            tests = None  # A script would look for a program under the name that the recipe gives.
        if tests is None:
            tests = self._as_programs_and_a_script(recipe, lines, expanded)
        # What `make` builds first, the tests may start or load.
        needs = [path_in(make.folder, name) for name in make.prerequisites(target)]
        inputs = tuple(path for path in needs if path in self._plan.steps)
        fixtures = frozenset(each.name for each in self._fixtures_of(recipe))
        is_needed = any(recipe in self._fixtures_of(each) for each in self._tests)
        sets_up = frozenset([recipe.name] if is_needed else ())
        return [
            replace(t, inputs=inputs, fixtures=fixtures | t.fixtures, sets_up=sets_up | t.sets_up)
            for t in tests
        ]

    def _lines_of(self, recipe: _Recipe) -> list[Noted]:
        """In one that is unrolled, a line that only builds tells which program the next runs."""
        return [line for line in recipe.lines if recipe in self._unrolled or self._work_of(line)]

    def _with_outputs_apart(
        self, expanded: Mapping[Noted, list[Noted]]
    ) -> dict[Noted, list[Noted]]:
        """Its programs under the names that the plan gave them."""
        commands = (without_assignments(each) for noted in expanded.values() for each in noted)
        apart = with_outputs_apart(commands, self._plan.steps, self._unrolled.wrappers.mirror.top)

        def renamed(noted: Noted) -> Noted:
            settings = takewhile(ASSIGNMENT.fullmatch, noted.words)
            return replace(noted, words=(*settings, *next(apart).words))

        return {line: list(map(renamed, noted)) for line, noted in expanded.items()}

    def _fixtures_of(self, recipe: _Recipe) -> list[_Recipe]:
        """Those whose files it may read."""
        if recipe not in self._fixtures:
            is_unknown, before = recipe in self._unknown, self._tests[: self._tests.index(recipe)]
            needs = (each for each in self._earlier(recipe) if is_unknown or not each.is_phony)
            set_ups = (each for each in self._unknown if each in before and not self._earlier(each))
            self._fixtures[recipe] = [*needs, *set_ups]
        return self._fixtures[recipe]

    def _as_separate_tests(
        self, lines: Mapping[Noted, bool], expanded: Mapping[Noted, list[Noted]]
    ) -> list[Test] | None:
        if not all(line in expanded for line in lines):
            return None
        work = [
            (line, replace(test, expectation=Expectation(may_fail=may_fail)))
            for line, may_fail in lines.items()
            for test in map(self._started, expanded[line])
            if not self._is_no_work(_command_of(test))
        ]
        while work and _only_removes(_command_of(work[-1][1])):
            work.pop()
        if not all(self._is_of_ours(_command_of(test)) for _, test in work):
            return None
        return self._in_turn(work)

    def _as_programs_and_a_script(
        self, recipe: _Recipe, lines: Mapping[Noted, bool], expanded: Mapping[Noted, list[Noted]]
    ) -> list[Test]:
        """Test programs before a test runner's suite get verdicts of their own, and far sooner."""
        first: list[Test] = []
        rest = dict(lines)
        for line in () if recipe in self._unrolled else lines:
            if any(map(_starts_a_runner, self._work_of(line))):
                return [*first, self._as_one_test(recipe, rest)]
            tests = self._as_separate_tests({line: rest.pop(line)}, expanded)
            if not (tests and all(map(self._is_bare, tests))):
                break
            first += tests
        return [self._as_one_test(recipe, lines)]

    def _in_turn(self, work: Sequence[tuple[Noted, Test]]) -> list[Test]:
        """A command may read what the one before wrote. The passes of a loop are taken not to."""
        tests: list[Test] = []
        earlier: list[int] = []
        for _, group in groupby(work, _turn):
            own = []
            for _, test in group:
                if self._is_bare(test):
                    tests.append(test)
                    continue
                after = frozenset(tests[at].name for at in earlier)
                # A file that is not there yet needs its writer, even if only this test is chosen.
                needs = after if _names_a_missing_file(test) else frozenset()
                for at in earlier if needs else ():
                    tests[at] = replace(tests[at], sets_up=frozenset([tests[at].name]))
                own.append(len(tests))
                tests.append(replace(test, after=after, fixtures=needs))
            earlier = own or earlier
        return tests

    def _is_bare(self, test: Test) -> bool:
        """A test program with no arguments stands by itself."""
        return len(test.command) == 1 and Path(test.command[0]) in self._programs

    def _as_one_test(self, recipe: _Recipe, lines: Mapping[Noted, bool]) -> Test:
        """Each line has a shell of its own under Make too."""
        script = " && ".join(
            f"{{ ({line.words[0]}\n) || :; }}" if may_fail else f"({line.words[0]}\n)"
            for line, may_fail in lines.items()
        )
        script = _VALGRIND.sub("", script)  # We bring our own.
        # All is built by then.
        commands = [each for line in lines for each in commands_in(line.words[0], line.cwd)]
        building = {c.words[0] for c in commands if c.program == "make" or self._builds(c)}
        env = self._added_to(recipe.lines[0].env)
        if recipe in self._unrolled:  # Our programs may have other names than those that it runs.
            building, env = building & {"make"}, self._unrolled.environment(env)
        idle = "".join(f"{name}() {{ :; }}; " for name in sorted(building) if name.isidentifier())
        first = recipe.lines[0]
        flags = recipe.make.variable(".SHELLFLAGS").split() or ["-c"]
        words = (command.paths for line in lines for command in self._work_of(line))
        return Test(
            os.path.relpath(recipe.path, self._top),
            (*first.shell, *flags, idle + script),
            recipe.make.folder,
            env,
            originals=tuple(path for paths in words for path in paths),
        )

    def _started(self, note: Noted, words: Sequence[str] = ()) -> Test:
        words = tuple(words or note.words)
        words = words[1:] if words[0] == "env" and words[1:] and words[1][:1] != "-" else words
        settings = list(takewhile(ASSIGNMENT.fullmatch, words))
        env = self._added_to(note.env | dict(each.partition("=")[::2] for each in settings))
        program, *args = without_valgrind(words[len(settings) :]) or (":",)
        path = path_in(note.cwd, program)
        name = os.path.relpath(path, self._top) if "/" in program else program
        name = shlex.join([name, *args]) + (f" < {note.stdin.name}" if note.stdin else "")
        command = (str(self._programs.get(path, program)) if "/" in program else program, *args)
        named = (*ShellCommand(command, note.cwd).paths, *filter(None, [note.stdin]))
        return Test(name, command, note.cwd, env, stdin=note.stdin, originals=named)

    def _of_automake(self, note: Noted) -> Test:
        """Its parallel harness starts a driver, whose options come before `--`."""
        words = list(note.words)
        driver = words[: words.index("--")] if "--test-name" in words and "--" in words else []
        options = dict(pairwise(driver))
        words = words[len(driver) + 1 :] if driver else words
        name = options.get("--test-name", words[-1].removeprefix("./"))
        # The harness looks among the sources for a program that is not built yet.
        for candidate in (name, Path(name).name):
            if (path := path_in(note.cwd, candidate)) in self._programs:
                words = [str(path) if Path(w).name == path.name else w for w in words]
                name = candidate
                break
        is_path = "/" in words[0] and not ASSIGNMENT.fullmatch(words[0])
        if is_path and not _can_be_executed(path_in(note.cwd, words[0]), self._programs):
            words = ["/bin/sh", "-c", '"$0" "$@"', *words]  # A shell reads a script with no `#!`.
        is_xfail = options.get("--expect-failure") == "yes" or name in note.expected_failures
        is_hard = options.get("--enable-hard-errors", "yes") == "yes"
        expectation = Expectation(
            should_fail=is_xfail,
            may_crash=True,
            skip_status=SKIPPED,
            error_status=HARD_ERROR if is_hard else None,
        )
        if any("tap-driver" in word for word in driver):
            expectation = Expectation.of_tap(should_fail=is_xfail)
        helpers = (
            output
            for output, step in self._plan.steps.items()
            if step.purpose is Purpose.TESTS and step.action.kind is not Kind.OBJECT
        )
        return replace(
            self._started(note, words),
            name=os.path.relpath(path_in(note.cwd, name), self._top),
            expectation=expectation,
            inputs=tuple(each for each in helpers if note.cwd in each.parents),
        )


def _turn(step: tuple[Noted, Test]) -> object:
    line, test = step
    return line if _LOOP.search(line.words[0]) else (line, test.name)


def _names_a_missing_file(test: Test) -> bool:
    files = (
        word for word in test.command[1:] if re.fullmatch(r"[\w./][\w./+-]*\.[A-Za-z]\w*", word)
    )
    return not all((test.cwd / each).exists() for each in files)


def _can_be_executed(path: Path, programs: Mapping[Path, Path]) -> bool:
    if path in programs or not path.is_file():
        return path in programs
    with path.open("rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF"))


def _command_of(test: Test) -> ShellCommand:
    return ShellCommand(test.command, test.cwd)


def _starts_a_runner(command: ShellCommand) -> bool:
    return not set(_TEST_RUNNERS).isdisjoint(command.words)


def _only_removes(command: ShellCommand) -> bool:
    return command.words[0] == "rm"
