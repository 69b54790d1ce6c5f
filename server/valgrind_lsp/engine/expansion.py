"""Turn each test into the cases that its framework lists, and leave out those not wanted."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from valgrind_lsp.build.target import Target
from valgrind_lsp.engine.environment import environment_of
from valgrind_lsp.engine.request import Request
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Case, Listing, Member, matches
from valgrind_lsp.model.problem import NoTest
from valgrind_lsp.model.words import listed
from valgrind_lsp.system.process import Command, Runner
from valgrind_lsp.testing.batches import cores
from valgrind_lsp.testing.frameworks import framework_of
from valgrind_lsp.testing.frameworks.framework import Args, Framework

LISTING_SECONDS = 20

_MAY_BE_A_PATTERN = re.compile(r"[*?]|^exclude:|^$")


async def expanded(listing: Listing, target: Target, request: Request, runner: Runner) -> Listing:
    programs = {case.built.program for case in listing.cases if case.test or case.part}
    await asyncio.to_thread(lambda: [framework_of(each) for each in programs])
    lister = _Lister(target, request, runner, Counter(case.built.program for case in listing.cases))
    cases: list[Case] = []
    for found in await asyncio.gather(*map(lister.cases_of, listing.cases), return_exceptions=True):
        if isinstance(found, BaseException):
            raise found
        cases += found
    return _chosen(listing, cases, target, request)


def _chosen(listing: Listing, cases: Sequence[Case], target: Target, request: Request) -> Listing:
    def is_named(case: Case, globs: Sequence[str]) -> bool:
        return bool(case.test) and (matches(case.name, globs) or matches(case.title, globs))

    unwanted = () if target.part else target.settings.skip_tests or ()
    asked = [c for c in cases if c.is_chosen and (not request.cases or is_named(c, request.cases))]
    if not asked:
        raise NoTest(f"No test or case of {target.name} is named {listed(request.cases, 'or')}.")
    skipped = dict.fromkeys(case for case in asked if unwanted and is_named(case, unwanted))
    if not (wanted := {case for case in asked if case not in skipped}):
        raise NoTest(f"`skip_tests` leaves nothing of {target.name} to run.")
    helpers = {name for case in wanted for name in case.fixtures}
    kept = (
        case if case in wanted else replace(case, is_chosen=False)
        for case in cases
        if case in wanted or case.name in helpers
    )
    built = listing.built
    if idle := tuple(each for each in request.cases if not any(is_named(c, [each]) for c in asked)):
        built = replace(built, notes=(*built.notes, notes.NoSuchCase(idle)))
    return replace(listing, built=built, cases=tuple(kept), skipped=tuple(skipped))


@dataclass
class _Lister:
    target: Target
    request: Request
    runner: Runner
    tests_of: Counter[object]  # How many each program has.
    _lists: dict[object, asyncio.Future[dict[str, Member]]] = field(default_factory=dict)
    _turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(cores()))

    async def cases_of(self, case: Case) -> list[Case]:
        part = self.target.part if case.part else None
        can_have_cases = (case.test or part) and not case.built.is_wrapper
        framework = framework_of(case.built.program) if can_have_cases else None
        if part and framework:
            args = (*case.built.args, *framework.choosing_declared(part))
            case = replace(case, built=replace(case.built, args=args))
        if framework is None or not (self._can_be_split(case) or part):
            return [case]
        members = await self._members(case, framework)
        own = members
        if part:
            own = [each for each in members if each.name == part.name]
            own = own or [each for each in members if matches(each.name, part.globs)]
            if not own and not self.target.settings.launcher:
                raise NoTest(
                    f"{case.built.program.name} has no test `{part.name}`. Is it compiled?"
                )
        if not (own and self._can_be_split(case)) or any(each.brings_others for each in own):
            return [case]
        known = replace(case, framework=framework.name, members_in_all=len(members))
        return [replace(known, member=each) for each in own]

    def _can_be_split(self, case: Case) -> bool:
        test, settings, request = case.test, self.target.settings, self.request
        if test is None or not case.is_chosen or test.sets_up or test.stdin:
            return False
        if test.is_bound:  # What runs before it may decide which cases it has.
            return False
        has_own_way = settings.args or settings.stdin or settings.launcher or settings.expect_exit
        is_judged_whole = test.expectation.should_fail or test.expectation.reads_output
        framework = framework_of(case.built.program)
        env = [*os.environ, *case.built.env, *settings.env]
        is_told = framework and framework.variables and any(map(framework.variables.match, env))
        is_special = request.gives_input or request.debugger_flags or test.expectation.may_fail
        return not (has_own_way or is_judged_whole or is_told or is_special)

    async def _members(self, case: Case, framework: Framework) -> list[Member]:
        if (args := framework.parsed(case.built.args)) is None or self.target.settings.launcher:
            return []
        # A project that lists each case as a test would otherwise need a listing for each.
        if len(args.filters) == 1 and self.tests_of[case.built.program] > 1:
            every = await self._listed(case, framework, args.others)
            if member := every.get(args.filters[0].replace("\\", "")):
                return [member]
        members = list((await self._listed(case, framework, case.built.args)).values())
        alike = Counter(each.name.casefold() for each in members)

        async def checked(member: Member) -> Member:
            if alike[member.name.casefold()] == 1 and not _MAY_BE_A_PATTERN.search(member.name):
                return member
            chosen = (*args.others, *framework.choosing([member.name]))
            is_alone = list(await self._listed(case, framework, chosen)) == [member.name]
            return member if is_alone else replace(member, brings_others=True)

        return [await checked(each) for each in members]

    async def _listed(self, case: Case, framework: Framework, args: Args) -> dict[str, Member]:
        built = case.built
        env = {**environment_of(built, self.target.settings), "ASAN_OPTIONS": "detect_leaks=0"}

        async def ask(words: Args) -> str:
            command = Command([str(built.program), *words], case.cwd, env, timeout=LISTING_SECONDS)
            async with self._turns:
                quiet = replace(command, quiet=True, has_fixed_addresses=True)
                printed, outcome = await self.runner.read(quiet)
            # A listing that was cut short would hide the other cases.
            return "" if outcome.stopped or outcome.exit_code < 0 else printed + outcome.output

        async def by_name() -> dict[str, Member]:
            members: dict[str, Member] = {}
            for each in await framework.members(args, ask):
                if (first := members.setdefault(each.name, each)) is not each:
                    places = (*first.namesakes, (each.file, each.line))
                    members[each.name] = replace(first, namesakes=places)
            return members

        if (key := (built.program, args, case.cwd, repr(env))) not in self._lists:
            self._lists[key] = asyncio.ensure_future(by_name())
        return await self._lists[key]
