"""The tests of a Make project, from what a rehearsal of `make check` noted.

A recipe that only starts programs gives a test for each. Any other is one test, run by its shell.
"""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from pathlib import Path

from valgrind_lsp.build.make.commands import (
    ONLY_TALKS,
    ShellCommand,
    actions_of,
    commands_in,
    is_script,
    path_in,
)
from valgrind_lsp.build.make.plan import Goal, Kind, Plan, Purpose
from valgrind_lsp.build.make.printout import Printout
from valgrind_lsp.build.make.rehearsal import Noted, only_starts_programs
from valgrind_lsp.build.mirror.built_binaries import is_named_like_a_test
from valgrind_lsp.build.planning import without_valgrind
from valgrind_lsp.model.case import HARD_ERROR, SKIPPED, Expectation, Test
from valgrind_lsp.source.languages import is_code

TEST_GOALS = ("check", "test", "tests")

_TEST_RUNNERS = ("prove", "pytest", "bats", "runtest", "cram")
_PREPARES = ("mkdir", "cp", "ln", "touch", "chmod", "install")
_ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)
_AUTOMAKES_OWN = re.compile(r".*\.(log|trs)|check-TESTS|.*-(recursive|am)|all|check|Makefile")


@dataclass(frozen=True, eq=False)
class _Recipe:
    make: Printout
    target: str
    lines: list[Noted]

    @property
    def path(self) -> Path:
        return path_in(self.make.folder, self.target)

    @property
    def is_phony(self) -> bool:
        """Many Makefiles do not declare it."""
        is_plain_name = not self.path.suffix and is_named_like_a_test(self.path.name)
        return self.make.is_phony(self.target) or is_plain_name


class TestFinder:
    def __init__(
        self,
        plan: Plan,
        makes: Sequence[Printout],
        by_default: Set[tuple[Path, str]],
        notes: Sequence[Noted],
        added_to: Callable[[Mapping[str, str]], dict[str, str]],
    ) -> None:
        """`by_default` has the targets of the default goal; `added_to` gives a test's variables."""
        self._plan, self._notes, self._added_to = plan, notes, added_to
        self._top = makes[0].folder
        self._programs = plan.programs()
        lines: dict[tuple[Path, str], list[Noted]] = defaultdict(list)
        for note in notes:
            if note.is_line:
                lines[note.cwd, note.target].append(note)
        self._tests: list[_Recipe] = []
        self._others: list[_Recipe] = []
        for (folder, target), recipe_lines in lines.items():
            here = [make for make in makes if make.folder == folder]
            make = next((each for each in here if target in each.rules), here[0] if here else None)
            if make is None or (make.is_automake and _AUTOMAKES_OWN.fullmatch(target)):
                continue
            recipe = _Recipe(make, target, recipe_lines)
            is_data = make.is_automake or (folder, target) in by_default or is_code(recipe.path)
            is_test = (recipe.is_phony or not is_data) and self._is_test(recipe)
            (self._tests if is_test else self._others).append(recipe)

    def lines_to_expand(self) -> list[Noted]:
        lines = (line for recipe in self._tests for line in recipe.lines if self._work_of(line))
        return [line for line in lines if only_starts_programs(line.words[0])]

    def with_tests(self, expanded: Mapping[Noted, list[Noted]]) -> Plan:
        # The harness asks for each test again, as the first try left no log.
        started = (self._of_automake(note) for note in reversed(self._notes) if not note.is_line)
        tests = list({test.name: test for test in started}.values())[::-1]
        for recipe in self._tests:
            tests += self._of_recipe(recipe, expanded)
        unique = {(t.command, t.cwd, t.stdin, *sorted(t.env.items())): t for t in reversed(tests)}
        tests = list(unique.values())[::-1]
        folders = {folder for test in tests for folder in (test.cwd, *test.cwd.parents)}
        needed = (r for r in self._others if r.make.folder in folders and self._prepares(r))
        goals = tuple(Goal(each.make.invocation, (each.target,)) for each in needed)
        return replace(self._plan, tests=tuple(tests), preparations=goals)

    def _is_test(self, recipe: _Recipe) -> bool:
        """It starts a program or a script, or compares what an earlier test wrote."""
        work = [command for line in recipe.lines for command in self._work_of(line)]
        if recipe.path in self._plan.steps and not recipe.is_phony:  # It may strip what it links.
            return self._plan.steps[recipe.path].is_run_at_once
        follows_a_test = any(not each.is_phony for each in self._earlier(recipe))
        return any(map(self._is_of_ours, work)) or (bool(work) and follows_a_test)

    def _prepares(self, recipe: _Recipe) -> bool:
        work = [command for line in recipe.lines for command in self._work_of(line)]
        if not work or recipe.path in self._plan.steps or recipe.path in self._plan.generated:
            return False
        builds = any(self._builds(c) for n in recipe.lines for c in commands_in(n.words[0], n.cwd))
        only_prepares = all(command.program in _PREPARES for command in work)
        return not builds and (only_prepares or not recipe.is_phony)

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
        is_named = any(path in self._programs or is_script(path) for path in command.paths)
        is_looped_over = command.program == "for" or "$" in command.words[0]
        return is_named or is_looped_over or not set(_TEST_RUNNERS).isdisjoint(command.words)

    def _earlier(self, recipe: _Recipe) -> list[_Recipe]:
        needs = {path_in(recipe.make.folder, n) for n in recipe.make.prerequisites(recipe.target)}
        return [each for each in self._tests if each.path in needs]

    def _of_recipe(self, recipe: _Recipe, expanded: Mapping[Noted, list[Noted]]) -> list[Test]:
        make, target = recipe.make, recipe.target
        marks = make.lines_that_may_fail(target)
        may_fail = marks if len(marks) == len(recipe.lines) else [False] * len(recipe.lines)
        lines = {n: may for n, may in zip(recipe.lines, may_fail, strict=True) if self._work_of(n)}
        tests = self._as_separate_tests(lines, expanded)
        if tests is None:
            tests = [self._as_one_test(recipe, lines)]
        # What `make` builds first, the tests may start or load.
        needs = [path_in(make.folder, name) for name in make.prerequisites(target)]
        inputs = tuple(path for path in needs if path in self._plan.steps)
        fixtures = frozenset(str(each.path) for each in self._earlier(recipe) if not each.is_phony)
        sets_up = frozenset(() if recipe.is_phony else [str(recipe.path)])
        return [
            replace(test, inputs=inputs, fixtures=fixtures, sets_up=sets_up)
            for test in _in_turn(tests)
        ]

    def _as_separate_tests(
        self, lines: Mapping[Noted, bool], expanded: Mapping[Noted, list[Noted]]
    ) -> list[Test] | None:
        if not all(line in expanded for line in lines):
            return None
        started = [(self._started(n), may) for line, may in lines.items() for n in expanded[line]]
        work = [(t, may) for t, may in started if not self._is_no_work(_command_of(t))]
        while work and work[-1][0].command[0] == "rm":  # It only cleans up.
            work.pop()
        if not all(self._is_of_ours(_command_of(test)) for test, _ in work):
            return None
        return [replace(t, expectation=Expectation(may_fail=may)) for t, may in work]

    def _as_one_test(self, recipe: _Recipe, lines: Mapping[Noted, bool]) -> Test:
        """Each line has a shell of its own under Make too."""
        script = " && ".join(
            f"{{ ({line.words[0]}\n) || :; }}" if may_fail else f"({line.words[0]}\n)"
            for line, may_fail in lines.items()
            if not self._builds_or_makes(line)
        )
        script = re.sub(r"(?<![\w/.-])valgrind(?: +-\S+)* +", "", script)  # We bring our own.
        first = recipe.lines[0]
        flags = recipe.make.variable(".SHELLFLAGS").split() or ["-c"]
        words = (command.paths for line in lines for command in self._work_of(line))
        return Test(
            os.path.relpath(recipe.path, self._top),
            (*first.shell, *flags, script or ":"),
            recipe.make.folder,
            self._added_to(first.env),
            originals=tuple(path for paths in words for path in paths),
        )

    def _builds_or_makes(self, line: Noted) -> bool:
        commands = commands_in(line.words[0], line.cwd)
        return any(each.program == "make" or self._builds(each) for each in commands)

    def _started(self, note: Noted, words: Sequence[str] = ()) -> Test:
        words = tuple(words or note.words)
        words = words[1:] if words[0] == "env" and words[1:] and words[1][:1] != "-" else words
        settings = list(takewhile(_ASSIGNMENT.fullmatch, words))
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


def _command_of(test: Test) -> ShellCommand:
    return ShellCommand(test.command, test.cwd)


def _in_turn(tests: Sequence[Test]) -> Iterator[Test]:
    """Of the commands of one recipe, each may read a file that an earlier one wrote."""
    last: dict[str, str] = {}  # By argument.
    for test in tests:
        named = [word for word in test.command[1:] if not word.startswith("-")]
        yield replace(test, after=frozenset(last[word] for word in named if word in last))
        last |= dict.fromkeys(named, test.name)
