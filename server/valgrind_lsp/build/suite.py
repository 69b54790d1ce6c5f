"""Turn the tests of some programs, or all of a project's, into cases, and build what they need."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.build import planning
from valgrind_lsp.build.building import Builder, combined
from valgrind_lsp.build.system import Artifact
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Built, Case, Declaration, Expectation, Listing, Test
from valgrind_lsp.model.problem import BuildFailed, NoTest, Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.workspace.files import real_path


class Suite:
    """The project's tests, as its test runner lists them once the given programs are built."""

    def __init__(self, builder: Builder, programs: dict[Artifact, Built]) -> None:
        self._builder, self._folder, self._context = builder, builder.folder, builder.context
        self._wanted = list(programs)
        self._built = _by_path(programs)
        self._ours = frozenset(self._built)
        self._programs = planning.Programs(builder.workspace, [*self._folder.artifacts, *programs])
        self._tests: list[Test] = []

    async def whole(self) -> Listing:
        await self._list()
        if any(not test.command for test in self._enabled):
            await self._list_with_everything_built()
        chosen = [test for test in self._enabled if test.command and not test.only_builds]
        if not chosen and self._builder.unbuilt:
            raise next(iter(self._builder.unbuilt.values()))
        if not self._tests:
            raise Problem(f"No tests were found in the project ({self._folder.origin}).")
        if not chosen:
            raise Problem(
                "No test can be checked: each is disabled, lacks its program or only runs a build."
            )
        listing = self._in_full(await self._prepared(chosen))
        return _with_notes(listing, self._left_out(listing.cases))

    async def of_programs(self) -> Listing:
        own = await self._own_tests()
        if any(self._programs.started_by(test) is None for test in own):
            # Where scripts run the programs, one that names none may work its program's name out.
            own += await asyncio.to_thread(self._nameless_scripts)
        if chosen := [test for test in own if not test.is_disabled]:
            return await self._as_all_of_ours(chosen)
        for failure in self._builder.unbuilt.values():
            raise failure
        names = listed(each.name for each in self._wanted)
        raise Problem(f"No test that is enabled runs {names}. Name it to run it by itself.")

    async def direct(self) -> Listing:
        """The tests that start one of the programs, and depend on no other test."""
        await self._list()
        started = ((test, self._programs.started_by(test)) for test in self._enabled)
        own = [test for test, it in started if it and it.path in self._ours and not test.is_bound]
        if not own:
            raise NoTest(f"No test starts {listed(each.name for each in self._wanted)} directly.")
        return await self._prepared(own)

    async def of_program(self) -> Listing:
        """A program that no test names runs by itself."""
        own = await self._own_tests()
        enabled = [test for test in own if not test.is_disabled]
        if enabled or not own:
            return await self._as_all_of_ours(enabled or [self._by_itself()])
        listing = await self._prepared(own)
        return _with_notes(listing, [notes.DisabledButAskedFor(self._wanted[0].name)])

    async def of_part(self, part: Declaration) -> Listing:
        """Unless it is listed, it runs as the program's first test does."""
        await self._list()
        (program,) = self._wanted
        started = ((test, self._programs.started_by(test)) for test in self._tests)
        direct = [
            test for test, it in started if it and it.path in (program.path, program.stand_in)
        ]
        if same := [test for test in direct if test.name == part.name and not test.is_disabled]:
            return await self._prepared(same[:1])
        like, command = (direct or [self._by_itself()])[0], (str(program.path),)
        test = replace(like, name=part.name, ordinal=1, command=command, expectation=Expectation())
        listing = await self._prepared([test])
        cases = (replace(c, part=part.name) if c.is_chosen else c for c in listing.cases)
        return replace(listing, cases=tuple(cases))

    def _in_full(self, listing: Listing) -> Listing:
        return replace(listing, in_full=frozenset(each.path for each in self._wanted))

    async def _as_all_of_ours(self, chosen: list[Test]) -> Listing:
        listing = self._in_full(await self._prepared(chosen))
        tests = (case.test for case in listing.cases if case.test)
        if any(self._runs_ours(test, in_source=False) for test in tests):
            return listing
        return replace(listing, presumed=tuple(sorted(path.name for path in listing.in_full)))

    @property
    def _enabled(self) -> list[Test]:
        return [test for test in self._tests if not test.is_disabled]

    async def _list(self) -> None:
        tests = await self._folder.tests(self._wanted, self._context)
        seen, self._tests = Counter[str](), []
        for test in tests:
            seen[test.name] += 1
            command = planning.without_valgrind(test.command)
            self._tests.append(replace(test, command=command, ordinal=seen[test.name]))

    async def _own_tests(self) -> list[Test]:
        """CTest lists the tests of a program that starts ours only once that one is built."""
        drivers = await asyncio.to_thread(self._drivers)
        self._built |= _by_path(await self._builder.build(drivers))
        await self._list()
        own = await asyncio.to_thread(list, filter(self._runs_ours, self._tests))
        unbuilt = [each for each in drivers if each in self._builder.unbuilt]
        return [test for test in own if self._programs.started_by(test) not in unbuilt]

    def _drivers(self) -> list[Artifact]:
        others = (each for each in self._folder.run_by_tests if each.path not in self._built)
        return [a for a in others if any(e.path in self._ours for e in self._programs.run_from(a))]

    async def _list_with_everything_built(self) -> None:
        """CTest does not tell the command of a test whose program is missing."""
        await self._build_besides([], everything=True)
        await self._list()

    async def _build_besides(self, tests: Sequence[Test], *, everything: bool) -> None:
        try:
            await self._folder.build_for_tests(
                tests, self._context, everything=everything, built=self._built.keys()
            )
        except BuildFailed:
            # If one of its programs is at fault, the tests that do without that one can run.
            rest = [each for each in self._folder.artifacts if each.path not in self._built]
            self._built |= _by_path(await self._builder.build(rest if everything else ()))
            if not self._builder.unbuilt:
                raise

    def _runs_ours(self, test: Test, *, in_source: bool = True) -> bool:
        named = self._programs.named_by(test, in_source=in_source)
        return not test.only_builds and any(each.path in self._ours for each in named)

    def _nameless_scripts(self) -> list[Test]:
        scripts = (test for test in self._tests if test.files and not test.only_builds)
        unbound = (test for test in scripts if not (test.sets_up or test.cleans_up))
        return [test for test in unbound if not self._programs.named_by(test)]

    def _by_itself(self) -> Test:
        program = self._wanted[0]
        return Test(program.name, (str(program.path),), self._folder.cwd(program))

    async def _prepared(self, chosen: list[Test]) -> Listing:
        plan = planning.with_fixtures(chosen, self._tests)
        if any(not test.command for test in plan):
            await self._list_with_everything_built()
            plan = planning.with_fixtures(chosen, self._tests)
        await self._build_for(plan)
        plan, unbuilt = self._without_the_unbuilt(plan)
        if not self._built:
            raise Problem("The project builds no program, so its tests have nothing to check.")
        fixtures = {test.name for test in plan} - {test.name for test in chosen}
        built = combined(list(self._built.values()))
        cases = (
            replace(self._case(t, plan, built), is_chosen=t.name not in fixtures) for t in plan
        )
        total = max(len(self._enabled), len(plan))
        return Listing(built, tuple(cases), total, unbuilt=unbuilt)

    def _without_the_unbuilt(
        self, tests: list[Test]
    ) -> tuple[list[Test], notes.ProgramsNotBuilt | None]:
        if not (failures := self._builder.unbuilt):
            return tests, None
        lost = {each.path for each in failures}

        def can_run(test: Test) -> bool:
            return all(each.path not in lost for each in self._programs.named_by(test))

        unset = {fixture for test in tests if not can_run(test) for fixture in test.sets_up}
        first = next(iter(failures.values()))
        if not (left := [test for test in tests if can_run(test) and not test.fixtures & unset]):
            raise first
        names = tuple(each.name for each in failures)
        return left, notes.ProgramsNotBuilt(names, first.first_error or first.message)

    async def _build_for(self, tests: list[Test]) -> None:
        # Nothing tells which programs a script starts, so it gets all that the project builds.
        has_wrapper = any(self._programs.started_by(test) is None for test in tests)
        await self._build_besides(tests, everything=has_wrapper)
        needed = [each for test in tests for each in self._programs.named_by(test)]
        if has_wrapper:
            needed += [each for each in self._folder.artifacts if each.path.is_file()]
        tried = {*self._built, *(each.path for each in self._builder.unbuilt)}
        missing = {each.path: each for each in needed if each.path not in tried}
        programs = await self._builder.build(list(missing.values()))
        self._built |= _by_path(programs)
        # A script may have `make` build one, to see that it does not compile.
        for each in [each for each in missing.values() if each in self._builder.unbuilt]:
            users = [test for test in tests if each in self._programs.named_by(test)]
            if users and all(self._programs.is_only_built_by(test, each) for test in users):
                del self._builder.unbuilt[each]

    def _case(self, test: Test, plan: Sequence[Test], every: Built) -> Case:
        """A script may use `every` program."""
        if not test.command:
            raise Problem(
                f"The program of the fixture {test.name} was not found, so the tests that need it "
                "cannot run. Build or install it."
            )
        is_wrapper = self._programs.started_by(test) is None
        paths = (each.path for each in self._programs.named_by(test))
        named = [self._built[path] for path in paths if path in self._built]
        program = planning.program_of(test)
        if is_wrapper:
            first = named[0] if named else every
            built = replace(first, texts=every.texts, libraries=every.binaries)
        else:
            built = combined(named)
            if real_path(program) != real_path(built.program):  # A stand-in.
                program = built.program
        built = replace(
            built,
            program=program,
            args=test.command[1:],
            env={**built.env, **test.env},
            libraries=tuple(dict.fromkeys(path for path in built.binaries if path != program)),
            lacks_saved_file=bool(named) and all(each.lacks_saved_file for each in named),
            is_wrapper=is_wrapper,
        )
        helpers = planning.with_fixtures([test], plan) if test.fixtures else ()
        fixtures = frozenset(_name_of(each) for each in helpers if each is not test)
        may_use = (*named, *self._built.values()) if is_wrapper else ()
        return Case(_name_of(test), built, test.cwd, test, fixtures=fixtures, may_use=may_use)

    def _left_out(self, cases: Sequence[Case]) -> Iterator[notes.Note]:
        ran = {case.name for case in cases}
        rest = [test for test in self._enabled if _name_of(test) not in ran]
        rest = [] if self._builder.unbuilt else rest  # Another note says why.
        reasons = {
            notes.TestsDisabled: [test for test in self._tests if test.is_disabled],
            notes.TestsWithoutProgram: [test for test in rest if not test.command],
            notes.TestsOnlyBuild: [test for test in rest if test.only_builds],
        }
        for kind, tests in reasons.items():
            if tests:
                yield kind(tuple(test.name for test in tests))
        named = {each.path for test in self._tests for each in self._programs.named_by(test)}
        if unnamed := [a.name for a in self._wanted if named.isdisjoint((a.path, a.stand_in))]:
            yield notes.ProgramsInNoTest(tuple(unnamed))


def _by_path(programs: Mapping[Artifact, Built]) -> dict[Path, Built]:
    return {p: built for a, built in programs.items() for p in (a.path, a.stand_in) if p}


def _name_of(test: Test) -> str:
    return test.name if test.ordinal == 1 else f"{test.name} ({test.ordinal})"


def _with_notes(listing: Listing, more: Iterable[notes.Note]) -> Listing:
    return replace(listing, built=replace(listing.built, notes=(*listing.built.notes, *more)))
