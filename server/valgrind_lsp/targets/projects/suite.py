"""Turn the tests of some programs, or all of a project's, into runs, and build what they need."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

from valgrind_lsp.model import notes
from valgrind_lsp.model.problem import Problem, Routine
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.test_cases import TestCase
from valgrind_lsp.targets.expectation import Expectation
from valgrind_lsp.targets.projects import planning
from valgrind_lsp.targets.projects.building import Builder, combined
from valgrind_lsp.targets.projects.project import Artifact, Test
from valgrind_lsp.targets.target import Built, TestRun


class Suite:
    """The project's tests, as its test runner lists them once the given programs are built."""

    def __init__(self, builder: Builder, programs: dict[Artifact, Built]) -> None:
        self._builder, self._home, self._discovery = builder, builder.home, builder.discovery
        self._wanted = list(programs)
        self._built = {artifact.path: built for artifact, built in programs.items()}
        self._programs = planning.Programs(builder.workspace, [*self._home.artifacts, *programs])
        self._tests: list[Test] = []

    async def whole(self) -> Built:
        await self._list()
        if any(not test.command for test in self._enabled):
            await self._list_with_everything_built()
        chosen = [test for test in self._enabled if test.command and not test.only_builds]
        if not self._tests:
            raise Problem(f"No tests were found in the project ({self._home.origin}).")
        if not chosen:
            raise Problem(
                "No test can be checked: each is disabled, lacks its program or only runs a build."
            )
        built = await self._prepared(chosen)
        return replace(built, notes=(*built.notes, *self._left_out(built.tests)))

    async def of_programs(self) -> Built:
        await self._list()
        own = await asyncio.to_thread(self._tests_of, self._wanted)
        if chosen := [test for test in own if not test.is_disabled]:
            return await self._prepared(chosen)
        names = listed(each.name for each in self._wanted)
        raise Problem(f"No test that is enabled runs {names}. Name it to run it by itself.")

    async def of_program(self) -> Built:
        """A program that no test names runs by itself."""
        await self._list()
        own = await asyncio.to_thread(self._tests_of, self._wanted)
        enabled = [test for test in own if not test.is_disabled]
        if enabled or not own:
            return await self._prepared(enabled or [self._by_itself()])
        fact = f"Every test of {self._wanted[0].name} is disabled"
        if self._discovery.is_for_save:
            raise Routine(f"{fact}, so a save runs none. Run it yourself to check it.")
        built = await self._prepared(own)
        return replace(built, notes=(*built.notes, notes.DisabledButAskedFor(self._wanted[0].name)))

    async def of_case(self, case: TestCase) -> Built:
        """It takes the folder, the environment and the fixtures of the program's first test."""
        await self._list()
        (program,) = self._wanted
        direct = (test for test in self._tests if self._programs.started_by(test) == program)
        like = next(direct, self._by_itself())
        command = (str(program.path), *case.args)
        test = replace(like, name=case.name, command=command, expectation=Expectation())
        return await self._prepared([test])

    @property
    def _enabled(self) -> list[Test]:
        return [test for test in self._tests if not test.is_disabled]

    async def _list(self) -> None:
        tests = await self._home.tests(self._wanted, self._discovery)
        self._tests = list(map(planning.without_valgrind, tests))

    async def _list_with_everything_built(self) -> None:
        """CTest does not tell the command of a test whose program is missing."""
        await self._home.build_for_tests([], self._discovery, everything=True)
        await self._list()

    def _tests_of(self, programs: Sequence[Artifact]) -> list[Test]:
        paths = {each.path for each in programs}
        return [
            test
            for test in self._tests
            if not test.only_builds
            and any(each.path in paths for each in self._programs.named_by(test))
        ]

    def _by_itself(self) -> Test:
        program = self._wanted[0]
        return Test(program.name, (str(program.path),), self._home.cwd(program))

    async def _prepared(self, chosen: list[Test]) -> Built:
        plan = planning.with_fixtures(chosen, self._tests)
        if any(not test.command for test in plan):
            await self._list_with_everything_built()
            plan = planning.with_fixtures(chosen, self._tests)
        batches = list(planning.with_distinct_names(planning.batched(plan)))
        await self._build_for([test for test, _ in batches])
        if not self._built:
            raise Problem("The project builds no program, so its tests have nothing to check.")
        fixtures = {test.name for test in plan} - {test.name for test in chosen}
        runs = [
            replace(self._run(test, plan), cases=cases, is_chosen=test.name not in fixtures)
            for test, cases in batches
        ]
        total = max(len(self._enabled), len(plan))
        return replace(combined(list(self._built.values())), tests=tuple(runs), test_total=total)

    async def _build_for(self, tests: list[Test]) -> None:
        # Nothing tells which programs a script starts, so it gets all that the project builds.
        has_wrapper = any(self._programs.started_by(test) is None for test in tests)
        await self._home.build_for_tests(tests, self._discovery, everything=has_wrapper)
        needed = [each for test in tests for each in self._programs.named_by(test)]
        if has_wrapper:
            needed += [each for each in self._home.artifacts if each.path.is_file()]
        missing = {each.path: each for each in needed if each.path not in self._built}
        programs = await self._builder.build(list(missing.values()))
        self._built |= {artifact.path: built for artifact, built in programs.items()}

    def _run(self, test: Test, plan: Sequence[Test]) -> TestRun:
        if not test.command:
            raise Problem(
                f"The program of the fixture {test.name} was not found, so the tests that need it "
                "cannot run. Build or install it."
            )
        is_wrapper = self._programs.started_by(test) is None
        named = [self._built[each.path] for each in self._programs.named_by(test)]
        used = [*named, *self._built.values()] if is_wrapper else named
        built, program = combined(used), planning.program_of(test)
        binaries = dict.fromkeys((built.program, *built.libraries))
        built = replace(
            built,
            program=program,
            args=test.command[1:],
            env={**built.env, **test.env},
            libraries=tuple(path for path in binaries if path != program),
            is_wrapper=is_wrapper,
        )
        return TestRun(
            test.name,
            built,
            test.cwd,
            rules=planning.rules_for(test, plan),
            expectation=test.expectation,
            set_up_by=planning.set_up_by(test, plan),
            required_files=test.required_files,
            may_use=tuple(used) if is_wrapper else (),
        )

    def _left_out(self, runs: Sequence[TestRun]) -> Iterator[notes.Note]:
        ran = {run.name for run in runs}
        rest = [test for test in self._enabled if test.name not in ran]
        reasons = {
            notes.TestsDisabled: [test for test in self._tests if test.is_disabled],
            notes.TestsWithoutProgram: [test for test in rest if not test.command],
            notes.TestsOnlyBuild: [test for test in rest if test.only_builds],
        }
        for kind, tests in reasons.items():
            if tests:
                yield kind(tuple(test.name for test in tests))
        named = {each.path for test in self._tests for each in self._programs.named_by(test)}
        if unnamed := [each.name for each in self._wanted if each.path not in named]:
            yield notes.ProgramsInNoTest(tuple(unnamed))
