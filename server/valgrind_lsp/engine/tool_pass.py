"""One tool on one built target: plan its runs, have them run, and put them in the ledger."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import aclosing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from valgrind_lsp.build.choosing import ALL_TESTS, PROGRAM
from valgrind_lsp.build.mirror.built_binaries import library_stem
from valgrind_lsp.build.program import ProjectProgram
from valgrind_lsp.build.target import Target
from valgrind_lsp.engine import plan, recipes
from valgrind_lsp.engine.copies import with_hidden_races
from valgrind_lsp.engine.doubts import Doubts, without_failures
from valgrind_lsp.engine.early_leaks import early_leaks
from valgrind_lsp.engine.history import Entry, is_cut_short, on_text, was_only_slow
from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.engine.ordering import Ordering
from valgrind_lsp.engine.request import (
    Checked,
    Found,
    Key,
    Noted,
    Policy,
    Request,
    Reuse,
    Revised,
    SkippedAsSlow,
    Started,
)
from valgrind_lsp.engine.running import ToolRun, time_limit
from valgrind_lsp.engine.schedule import Schedule
from valgrind_lsp.engine.selection import TestSelection
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Case, Listing
from valgrind_lsp.model.finding import not_among
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.problem import Cancelled
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.model.status import Status
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.system.binary import inspect_binary
from valgrind_lsp.system.process import Runner
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.testing.suites import Graded, suite_result
from valgrind_lsp.workspace.files import modified

# In a shorter check, the marks change all at once, at its end.
_LONG_NANOSECONDS, _MANY_CASES = 5 * 10**9, 30


class NotTested(Exception):
    """A server's tests have not started it, as they expect it to be running."""

    def __init__(self, tests: Sequence[str]) -> None:
        self.tests = tuple(tests)


@dataclass
class CheckContext:
    """What all the parts of one check share."""

    policy: Policy
    ledger: Ledger
    runner: Runner
    handled: set[Entry] = field(default_factory=set)  # Those that it made, or found to hold.

    def drop(self, key: Key, entries: Sequence[Entry]) -> None:
        if self.ledger.history(key.root, key.subject).drop(entries):
            self.runner.tell(Revised(key))


class ToolPass:
    def __init__(
        self,
        wanted: plan.Pass,
        target: Target,
        listing: Listing,
        key: Key,
        request: Request,
        context: CheckContext,
        tests: TestSelection | None,
        more_notes: Sequence[Note],
    ) -> None:
        self._wanted, self._tool, self._target, self._listing = wanted, wanted.tool, target, listing
        self._key, self._request, self._context, self._notes = key, request, context, more_notes
        self._history = context.ledger.history(key.root, key.subject)
        self._selection = tests
        # Only a check of tests follows edits. Anything else holds while its program is the same.
        self._tests = tests if listing.tests_in_all and not wanted.tool.profiles else None
        self._recipes: dict[Batch, str] = {}
        self._recipe_of: dict[Case, str] = {}
        self._started = time.time_ns()
        self._can_be_reused = False
        self._unbuilt: Set[str] = frozenset()  # While it runs ahead of their build.
        self.would_not_end = self.has_spent_input = False  # Under another tool either.

    async def run_ahead(self, products: Iterable[Path]) -> list[Entry]:
        """Before the rest of the project's `products` are built. It gives marks, but no verdict."""
        self._unbuilt = _stems(products) - _stems(self._listing.built.binaries)
        cases, only = self._listing.cases, self._wanted.cases
        batches, wanted = plan.batches_for(cases, only, None, self._tool)
        planned = await self._planned(batches, wanted)
        entries, _ = await self._run(planned.to_run, wanted)
        for entry in (each for each in entries if each.is_current):
            if self._has_mended(entry.ids, entry.graded):
                self._take_marks_away(entry)
            else:
                self._salvage([entry])
        return entries

    async def run(self, ahead: Sequence[Entry]) -> None:
        """`ahead` is what `run_ahead` gave."""
        request, context, tests = self._request, self._context, self._tests
        only = self._wanted.cases if request.only_cases is None else request.only_cases
        batches, wanted = plan.batches_for(self._listing.cases, only, request.shard, self._tool)
        if not wanted and request.only_cases is not None:
            return
        planned = await self._planned(batches, wanted)
        spared = (e for e in (tests.spared(batches) if tests else ()) if e.tool == self._tool.name)
        kept = [*planned.kept, *spared]
        context.handled.update(kept)
        if not tests and not planned.to_run and kept:
            self._show_again(kept[0])
            return
        marked = [without_failures(each.result) for each in ahead if each.result.findings]
        entries, is_whole = await self._run(planned.to_run, wanted, marked, mends_early=True)
        entries[:0] = (each for each in ahead if each in planned.kept)
        ran = {case for entry in entries for case in entry.ids}
        asked = {case for batch in wanted for case in batch.ids} - ran
        earlier = [_only(each, asked) for each in planned.kept if asked.intersection(each.ids)]
        earlier += (each.graded for each in kept[len(planned.kept) :])
        result = await asyncio.to_thread(self._sum, entries, earlier, is_whole=is_whole)
        if self._has_missed_a_server(entries, result):
            raise NotTested(list(dict.fromkeys(batch.name for batch in wanted)))
        is_telling = result.has_content or result.verdict.has(
            notes.CheckedBeforeStop, notes.NotAnswered
        )
        if context.runner.is_stopping and (context.policy.is_unasked or not is_telling):
            self._salvage(entries)
        else:
            self._publish(entries, kept, result)

    async def _planned(self, batches: Sequence[Batch], wanted: Sequence[Batch]) -> plan.Plan:
        required, policy = await asyncio.to_thread(self._take_stock, batches), self._context.policy
        self._recipe_of = {c: each for batch, each in self._recipes.items() for c in batch.cases}
        planned = plan.plan(self._tool, self._recipes, wanted, self._history, required, policy)
        if self._tests and planned.to_run:
            self._tests.unsettle(self._listing)
        return planned

    def _has_missed_a_server(self, entries: Sequence[Entry], result: Result) -> bool:
        """Only a save may go on to run it with no arguments, as that has a sandbox."""
        target = self._target
        is_one = (
            isinstance(target, ProjectProgram) and target.is_only_tested and not target.is_suite
        )
        if not (is_one and self._context.policy.sandbox):
            return False
        every = (*entries, *self._history.entries())
        return (
            isinstance(result.verdict.problem, notes.ScriptTestFailed | notes.NoTestRanOwnCode)
            and not any(each.graded.is_checked or each.has_marks for each in every)
            and inspect_binary(self._listing.built.program).binds
        )

    def _take_stock(self, batches: Sequence[Batch]) -> set[Entry]:
        """Work out each batch's recipe. Gives the entries that must not be reused."""
        target, request = self._target, self._request
        has_own_input = (
            request.is_typed or isinstance(request.stdin, Path) or request.debugger_flags
        )
        if self._tests:
            firsts = {id(each.first.test): each for each in batches}  # A test's cases share theirs.
            of_tests = {key: recipes.command_of(b, target, request) for key, b in firsts.items()}
            self._recipes = {each: of_tests[id(each.first.test)] for each in batches}
            self._can_be_reused = not has_own_input and request.args is None
            return self._tests.required.union(self._rebuilt_unexplained(batches))
        recipe, is_whole = "", False
        if self._context.policy.remembers:
            recipe, is_whole = recipes.fingerprint_of(batches, target, request)
        self._recipes = dict.fromkeys(batches, f"{recipe} {self._wanted.is_second_opinion}")
        self._can_be_reused = is_whole and not has_own_input

        def has_changed(entry: Entry) -> bool:
            """Sources outside this build, such as a prebuilt library's, are in no fingerprint."""
            texts = entry.result.texts
            others = texts.keys() - self._listing.built.texts.keys()
            return any(target.workspace.read_source(path) != texts[path] for path in others)

        return set(filter(has_changed, self._history.entries(self._tool.name)))

    def _rebuilt_unexplained(self, batches: Sequence[Batch]) -> Iterator[Entry]:
        """The build has made their programs otherwise, for a reason that we have not seen."""
        entries = {self._last(each.first.id): each.built for each in batches}
        for entry, built in entries.items():
            if entry and entry.is_current and self._context.policy.reuse is not Reuse.NOTHING:
                content = recipes.content_of(built)
                entry.content = entry.content or content
                if entry.content != content:
                    yield entry

    def _show_again(self, entry: Entry) -> None:
        """The very same program has the same line table, so its findings keep their lines."""
        name, result, tell = self._target.name, entry.result, self._context.runner.tell
        if entry.is_slow:
            self.would_not_end = not was_only_slow(result)
            if not self._wanted.is_second_opinion:
                tell(SkippedAsSlow(self._key, name))
            return
        for path, text in self._listing.built.texts.items():
            result = on_text(result, path, text, {})
        entry.result = _with_times(result, modified)
        tell(Checked(self._key, entry.result, self._again(), self._wanted.is_second_opinion))
        tell(Noted(notes.NothingChanged(name, self._tool.name)))

    async def _run(
        self,
        to_run: Sequence[Batch],
        wanted: Sequence[Batch],
        marked: Sequence[Result] = (),
        *,
        mends_early: bool = False,
    ) -> tuple[list[Entry], bool]:
        """Also gives whether all of them have ended. What is `marked` already stays on show."""
        target, policy, runner = self._target, self._context.policy, self._context.runner
        due = [case for batch in to_run for case in batch.cases]

        def show(result: Result) -> None:
            result = Result.merged([*marked, result]) if marked else result
            result = self._without_what_memcheck_saw(due, result)
            runner.tell(
                Found(self._key, replace(result, run=replace(result.run, target=target.name)))
            )

        def on_done(batch: Batch, graded: Graded, seconds: float) -> None:
            is_long = time.time_ns() - self._started > _LONG_NANOSECONDS or len(due) > _MANY_CASES
            if mends_early and is_long and self._has_mended(batch.ids, graded):
                self._take_marks_away(self._entry(batch, graded, seconds))

        before = {case: self._last(case.id) for case in due}
        if any(e and e.result.verdict.has(notes.FoundByTryingHarder) for e in set(before.values())):
            policy = replace(policy, tries_harder=True)  # Or its marks would go, and not be mended.
        run = ToolRun(target, self._tool, self._request, policy, runner)
        if self._wanted.is_second_opinion:
            # What memcheck could not finish needs a search for leaks, and a word on how it ends.
            slow = (e for e in self._history.entries(DEFAULT_TOOL) if was_only_slow(e.result))
            run.is_second_opinion, run.unchecked = True, {case for e in slow for case in e.ids}
        run.shared = run.sandboxes([case for case in due if case.test])
        doubts = Doubts(run, [case for batch in wanted for case in batch.cases], self._history)
        schedule = Schedule(run, due, doubts, show if policy.streams else None, on_done)
        runner.tell(Started(target, self._listing))
        async with aclosing(run.shared) if run.shared else nullcontext():
            with suppress(Cancelled):
                if self._tool.profiles:
                    await schedule.run_all(to_run)
                else:
                    async with early_leaks(due, run, self._history, schedule):
                        async for wave in Ordering(due, self._history, run, schedule).waves():
                            await schedule.run_all(wave)
                    await schedule.confirm_findings()
                    await schedule.check_what_passed()
                    await schedule.confirm_findings()
        if due and not schedule.done:
            raise Cancelled
        self.has_spent_input = run.has_spent_input
        entries, place = [], {case: at for at, case in enumerate(self._listing.cases)}
        for batch in sorted(
            schedule.done, key=lambda each: min(map(place.__getitem__, each.cases))
        ):
            graded, seconds = schedule.done[batch]
            result = await with_hidden_races(graded.result, batch.built, run, seconds)
            entry = self._entry(batch, replace(graded, result=result), seconds)
            if batch in schedule.unconfirmed.values():
                entry.is_current = entry.is_confirmed = False
            # A save may have checked a newer version while this one waited for the user's input.
            now = self._last(batch.first.id)
            if now and now is not before.get(batch.first, now) and now.result.texts != result.texts:
                now.beside = entry.result if entry.result.findings else now.beside
                entry.ids = []  # So it replaces nothing.
            entries.append(entry)
        return entries, schedule.cases_left <= 0

    def _has_mended(self, ids: Sequence[str], graded: Graded) -> bool:
        result, earlier = graded.result, filter(None, map(self._last, ids))
        is_sound = graded.has_succeeded and not (result.has_faults or result.verdict.problem)
        had_faults = any(each.has_marks and each.result.has_faults for each in earlier)
        return bool(self._tests and is_sound and had_faults)

    def _take_marks_away(self, entry: Entry) -> None:
        """As soon as their own cases have run, since the others may take minutes."""
        entry.request = self._again()
        self._record(entry)
        self._context.runner.tell(Revised(self._key))

    def _without_what_memcheck_saw(self, cases: Sequence[Case], result: Result) -> Result:
        if not (self._wanted.is_second_opinion and result.findings):
            return result
        entries = {self._history.last.get((DEFAULT_TOOL, case.id)) for case in cases}
        # One that was too slow may run only after this tool, and then not get as far.
        whole = (each.result for each in entries if each and not was_only_slow(each.result))
        seen = (finding for each in whole for finding in each.findings)
        return result.with_findings(not_among(result.findings, seen))

    def _entry(self, batch: Batch, graded: Graded, seconds: float) -> Entry:
        built, policy, tests = batch.built, self._context.policy, self._tests
        # The first tool may have seen the fault in another batch of the same test.
        alike = (
            [case for case in self._listing.cases if case.name in graded.tests]
            if graded.result.findings
            else []
        )
        result = self._described(self._without_what_memcheck_saw(alike, graded.result))
        is_slow = policy.skips_slow and result.status is Status.TIMED_OUT
        if is_slow and batch.test and (last := self._last(batch.first.id)):
            # A test that used to be quick hangs because of an edit, and the next edit may mend it.
            limit = time_limit(self._target, self._request, policy, batch.test) or 0
            seconds = last.seconds_per_case
            is_slow = seconds >= limit
        listed = self._selection.sources_of(built) if self._selection else ()
        return Entry(
            self._tool.name,
            batch.ids,
            replace(graded, result=result, opened=None),
            self._recipe_of[batch.first],
            seconds,
            programs=frozenset(p.name for p in (*built.binaries, *map(Path, result.run.started))),
            sources=frozenset(result.texts).union(built.texts, listed),
            is_exact=built.build is not None and built.build.optimised is False,
            can_suppress=policy.streams,
            is_part=batch.first.part is not None or bool(batch.test and batch.test.is_disabled),
            is_slow=is_slow,
            is_current=self._can_be_reused
            and not self._may_have_met_an_old_build(graded)
            and not (result.run.outdated or result.verdict.has(notes.MeasuredFromLater)),
            can_repeat=self._tool.profiles or (built.is_fresh and not self._request.is_typed),
            inputs=tests.data.read_by(graded.opened, self._started) if tests else {},
            content=recipes.content_of(built) if tests else "",
        )

    def _may_have_met_an_old_build(self, graded: Graded) -> bool:
        """Nothing but its run tells which programs a test starts, and which plug-ins it loads."""
        if not self._unbuilt:
            return False
        if graded.opened is None or not graded.has_succeeded:
            return True
        used = (*graded.opened, *map(Path, graded.result.run.started))
        return not self._unbuilt.isdisjoint(_stems(used))

    def _sum(self, done: Sequence[Entry], kept: Sequence[Graded], *, is_whole: bool) -> Result:
        total, skips_slow = self._listing.tests_in_all, self._context.policy.skips_slow
        if not total:
            return done[0].result
        run, graded = (
            Run(self._tool.name, self._key.root, self._target.name),
            [e.graded for e in done],
        )
        if not is_whole:
            graded.append(Graded("", (), Result(run, Verdict.prevented_by(notes.RunCancelled()))))
        skipped = self._listing.skipped
        result = suite_result(run, graded, kept, total, skips_slow=skips_slow, skipped=skipped)
        if unbuilt := self._listing.unbuilt:
            is_first = result.verdict.problem is None
            result = result.prevented_by(unbuilt) if is_first else result.with_notes([unbuilt])
        started = {Path(each).name.removeprefix("lt-") for each in result.run.started}
        presumed = () if self._wanted.is_second_opinion else self._listing.presumed
        if presumed and started.isdisjoint(presumed) and not result.verdict.problem:
            result = result.prevented_by(notes.ProgramsNotStarted(presumed))
        return self._described(result)

    def _described(self, result: Result) -> Result:
        built, build, tool = self._listing.built, self._listing.built.build, self._tool

        gap = next((note for note in built.notes if isinstance(note, notes.Obstacle)), None)
        if gap and not result.verdict.problem:
            result = result.prevented_by(gap)

        def closing() -> Iterator[Note]:
            if result.run.reach and build and build.optimised:
                yield notes.ReachIsApproximate()
            yield from (note for note in built.notes if note is not gap)
            if build:
                yield notes.WhichBuild(build.name)
                if tool.counts_instructions and build.optimised is False:
                    yield notes.UnoptimisedProfile()
            yield from filter(None, [tool.blind_spot, *self._notes])

        return replace(result, run=replace(result.run, build=build)).with_notes(closing())

    def _salvage(self, entries: Sequence[Entry]) -> None:
        """A cancelled save takes no mark away, but a test that it finished need not run again."""
        for entry in entries if self._tests else ():
            earlier = filter(None, map(self._last, entry.ids))
            if not is_cut_short(entry.result) and not any(each.has_marks for each in earlier):
                self._record(entry)

    def _publish(self, entries: Sequence[Entry], kept: Sequence[Entry], result: Result) -> None:
        history, again = self._history, self._again()
        if self._tool.profiles and self._listing.tests_in_all and entries:
            entries = [_as_one(entries, result)]
            history.drop(history.entries(self._tool.name) if result.measurement else ())
        for entry in entries:
            self._record(entry)
        for entry in (*entries, *kept):
            entry.request = again
        if self._wanted.is_second_opinion:
            self._disprove_for_memcheck(entries)
        history.title, history.tests_in_all = self._target.name, self._listing.tests_in_all
        if self._tests:
            self._tidy_history(self._tests)
        self.would_not_end = is_cut_short(result) and not was_only_slow(result)
        self._context.runner.tell(Checked(self._key, result, again, self._wanted.is_second_opinion))

    def _disprove_for_memcheck(self, entries: Sequence[Entry]) -> None:
        """Memcheck no longer gets to the end. Of its old marks, keep what only it can see."""
        whole = (case for e in entries if not e.result.verdict.problem for case in e.ids)
        for first in filter(None, {self._history.last.get((DEFAULT_TOOL, each)) for each in whole}):
            if first.beside and was_only_slow(first.result):
                own = [each for each in first.beside.findings if each.kind.startswith("Uninit")]
                first.beside = first.beside.with_findings(own) if own else None
                self._context.runner.tell(Revised(self._key._replace(tool=DEFAULT_TOOL)))

    def _tidy_history(self, tests: TestSelection) -> None:
        revised, time_of = tests.unlisted(self._listing), cache(modified)
        self._history.drop(revised)
        for entry in self._history.entries():
            relinked = _with_times(entry.result, time_of)
            if entry.is_current and relinked.run.binaries != entry.result.run.binaries:
                entry.result = relinked  # Its code is the same.
                revised.append(entry)
        for tool in {entry.tool for entry in revised} - {self._tool.name}:
            self._context.runner.tell(Revised(self._key._replace(tool=tool)))

    def _record(self, entry: Entry) -> None:
        history = self._history
        if self._tests:
            history.texts = {**entry.result.texts, **history.texts}
            # A file that was saved during the build outdates the entry from the start.
            entry.is_current &= history.is_in_step(entry.result)
        history.record(entry)
        self._context.handled.add(entry)

    def _last(self, case: str) -> Entry | None:
        return self._history.last.get((self._tool.name, case))

    def _again(self) -> Request:
        """The request that runs this very target once more, with nobody at the keyboard."""
        is_suite = isinstance(self._target, ProjectProgram) and self._target.is_suite
        choice = ALL_TESTS if is_suite else self._target.name
        return replace(
            self._request,
            answers={**self._request.answers, PROGRAM: [choice]},
            just_one=True,
            skipped_targets=frozenset(),
            only_cases=None,
            cases=self._request.cases if self._tool.profiles else (),
            stdin=None,
            is_typed=False,
            has_terminal=False,
        )


def _stems(binaries: Iterable[Path]) -> set[str]:
    return {library_stem(path.name) for path in binaries}


def _only(entry: Entry, ids: set[str]) -> Graded:
    return entry.graded if ids.issuperset(entry.ids) else entry.graded.only(ids)


def _with_times(result: Result, time_of: Callable[[Path], int]) -> Result:
    binaries = {path: time_of(path) for path in result.run.binaries}
    return replace(result, run=replace(result.run, binaries=binaries))


def _as_one(entries: Sequence[Entry], result: Result) -> Entry:
    """A profile of many tests is kept only as their sum, which is large enough."""
    return replace(
        entries[0],
        ids=[case for entry in entries for case in entry.ids],
        graded=replace(entries[0].graded, result=result),
        sources=frozenset[Path]().union(*(entry.sources for entry in entries)),
        is_slow=all(entry.is_slow for entry in entries),
    )
