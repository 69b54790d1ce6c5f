"""Check one target: build what is needed, plan each tool's runs, and put them in the ledger."""

import asyncio
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.build.choosing import ALL_TESTS, PROGRAM
from valgrind_lsp.build.loose import LooseProgram
from valgrind_lsp.build.program import ProjectProgram
from valgrind_lsp.build.target import Target, Variant
from valgrind_lsp.engine import plan, recipes
from valgrind_lsp.engine.copies import with_hidden_races
from valgrind_lsp.engine.history import Entry, History, is_cut_short, on_text
from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.engine.request import (
    Checked,
    Chosen,
    Dropped,
    Found,
    Key,
    Noted,
    Policy,
    Request,
    Started,
)
from valgrind_lsp.engine.running import ToolRun, program_of, time_limit
from valgrind_lsp.engine.selection import TestSelection
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Built, Listing
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.problem import BuildFailed, Cancelled, Problem, Routine, TimedOutBefore
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.model.status import Status
from valgrind_lsp.registry import ROLES
from valgrind_lsp.system.installation import NO_SANITIZER_RUNTIME, find_valgrind
from valgrind_lsp.system.process import Runner
from valgrind_lsp.system.stdin import rewinding
from valgrind_lsp.testing.batches import Batch, batched
from valgrind_lsp.testing.suites import Graded, suite_result
from valgrind_lsp.tools.catalogue import TOOLS, tool_for
from valgrind_lsp.tools.tool import Program, Tool
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.config import TargetSettings, words
from valgrind_lsp.workspace.files import modified

_NO_RUNTIME = re.compile(r"(cannot find|No such file).*(asan|ubsan|tsan)|libclang_rt\.\w*san")

_INPUT_IS_SPENT = "What was typed or piped to the program cannot be given twice."

_log = logging.getLogger(__name__)


class TargetCheck:
    def __init__(
        self,
        target: Target,
        containing: Path | None,
        request: Request,
        policy: Policy,
        ledger: Ledger,
        runner: Runner,
        handled: set[Entry],
    ) -> None:
        self._kept_input: list[Note] = []
        if policy.remembers and (kept := answers.kept_settings(target.workspace.root, target.name)):
            target = target.with_settings(kept)
            args = None if kept.args is None else tuple(kept.args)
            self._kept_input.append(notes.SavedInputUsed(args, kept.stdin is not None))
        # What follows `--` is the host of a shared library, and then not its arguments too.
        if request.args and not target.settings.host and target.needs_host:
            target = target.with_settings(TargetSettings(host=list(request.args)))
        if tuple(words(target.settings.host)) == request.args:
            request = replace(request, args=None)
        self.target, self.request, self._containing = target, request, containing
        self._policy, self._ledger, self._runner, self._handled = policy, ledger, runner, handled
        self._root, self._listings = target.workspace.root, dict[Variant, Listing]()
        self._tests: TestSelection | None = None
        self._was_cut_short = self._has_spent_input = False  # Under an earlier tool.

    async def run(self) -> None:
        target, request = self.target, self.request
        if not request.tools:
            self._runner.tell(Chosen(target))
            return
        usual = [tool_for(name) for name in request.tools]
        if not target.settings.launcher and not all(tool.runs_natively for tool in usual):
            find_valgrind(request.valgrind_path)  # No use building without it.
        if isinstance(target, ProjectProgram) and target.suite_name:
            history = await asyncio.to_thread(self._ledger.of_tests, self._root, target.suite_name)
            self._tests = TestSelection(target, request, self._policy, history)
            may_spare = not any(tool.profiles for tool in usual)  # A profile is of all the tests.
            await asyncio.to_thread(self._tests.narrow, self._containing, may_spare=may_spare)
        self._runner.tell(Chosen(target))
        problems = []
        for each in await self._passes():
            _log.info("Target for %s: %s (%s)", each.tool.name, target.name, target.origin)
            try:
                with rewinding(request.stdin):
                    await self._run_pass(each)
            except TimedOutBefore as skipped:
                self._was_cut_short = True
                problems += [] if each.is_second_opinion else [skipped]
            if self._runner.is_stopping:
                raise Cancelled
        if problems:
            raise problems[0]

    async def listing(self, variant: Variant) -> Listing:
        variant, tests = self.target.variant_like(variant), self._tests
        if variant not in self._listings:
            target = tests.target if tests else self.target
            listing = await target.cases(self._runner, variant, self._containing)
            if tests is not None and await asyncio.to_thread(tests.widen):
                listing = await tests.target.cases(self._runner, variant, self._containing)
            self._listings[variant] = self._as_asked_for(listing)
        return self._listings[variant]

    def _as_asked_for(self, listing: Listing) -> Listing:
        target, request, settings = self.target, self.request, self.target.settings
        chosen = [case for case in listing.cases if case.is_chosen]
        if self._policy.is_unasked and all(case.test and case.test.is_disabled for case in chosen):
            fact = f"Every test of {target.name} is disabled"
            raise Routine(f"{fact}, so a save runs none. Run it yourself to check it.")
        # Arguments, input and a debugger are meant for a program, and not for a script around it.
        is_direct = request.gives_input or request.debugger_flags or settings.args or settings.stdin
        is_suite = isinstance(target, ProjectProgram) and target.is_suite
        if is_direct and not is_suite and all(case.built.is_wrapper for case in chosen):
            return target.as_one_case(listing.built)
        if request.debugger_flags and (len(list(batched(chosen))) > 1 or settings.launcher):
            raise Problem("gdb attaches to one process. Name one program, with no launcher.")
        return listing

    async def _passes(self) -> list[plan.Pass]:
        request, config = self.request, self.target.workspace.config
        if set(ROLES).isdisjoint(request.tools):
            return list(plan.passes(request.tools, {}, config, set(), self._policy))
        listing = await self.listing(Variant(opt_level=request.opt_level))
        known, programs = dict[Path, Program](), dict[str, Program]()
        for case in listing.cases:
            built = case.may_use[0] if case.may_use else case.built
            if built.program not in known:
                known[built.program] = await program_of(self.target, built)
            programs[case.id] = known[built.program]
        history = self._ledger.history(self._root, self._subject(listing))
        marked = {key for key, entry in history.last.items() if entry.has_marks}
        choosing = plan.passes(request.tools, programs, config, marked, self._policy)
        passes = await asyncio.to_thread(list, choosing)
        # If a program now uses atomics, say, helgrind's word on it no longer counts.
        covered = {(p.tool.name, case) for p in passes for case in p.cases or programs}
        for tool in (tool.name for tool in TOOLS.values() if tool.role in request.tools):
            others = {history.last.get((tool, c)) for c in programs if (tool, c) not in covered}
            # One that the configuration leaves out is followed up, for as long as it has marks.
            self._drop(listing, [e for e in others if e and not (e.has_marks and config.on_save)])
        return passes

    async def _run_pass(self, each: plan.Pass) -> None:
        tool, request, target = each.tool, self.request, self.target
        if (listing := await self._listing_for(each)) is None:
            return
        key = Key(self._root, self._subject(listing), tool.name)
        history = self._ledger.history(key.root, key.subject)
        tests = self._tests if listing.tests_in_all and not tool.profiles else None
        only = each.cases if request.only_cases is None else request.only_cases
        batches, wanted = plan.batches_for(listing.cases, only, request.shard)
        if not wanted and (request.only_cases is not None or not listing.tests_in_all):
            return
        how, is_exact = await asyncio.to_thread(self._recipes, batches, each, is_test=bool(tests))
        required = tests.required if tests else self._with_other_texts(history, listing)
        planned = plan.plan(tool, how, wanted, history, required, self._policy)
        kept = [*planned.kept, *(tests.spared_entries(tool, batches) if tests else ())]
        self._handled.update(kept)
        if not tests and kept and not planned.to_run:
            self._keep_program(key, kept[0], listing, each)
            return

        before = {batch: history.last.get((tool.name, batch.first.id)) for batch in planned.to_run}
        run = self._tool_run(key, each, list(filter(None, before.values())))
        self._runner.tell(Started(target, listing))
        await run.run_all(planned.to_run)
        if isinstance(target, LooseProgram) and tool.understands_openmp and run.policy.tries_harder:
            for batch, (graded, seconds) in run.done.items():
                result = await with_hidden_races(graded.result, target, batch.built, run)
                run.done[batch] = replace(graded, result=result), seconds
        ended = [batch for batch in batches if batch in run.done]
        entries = [
            self._entry(b, run, listing, how[b], before[b], is_exact=is_exact) for b in ended
        ]
        result = await asyncio.to_thread(self._result, key, listing, planned, entries, kept)
        if tool.profiles and listing.tests_in_all and entries:
            entries = [_as_one(entries, result)]
        is_abandoned = self._runner.is_stopping and (
            self._policy.is_unasked or not result.has_content
        )
        if is_abandoned:  # It takes no mark away, but what it finished need not run again.
            whole = (e for e in entries if tests and not is_cut_short(e.result))
            entries = [
                e
                for e in whole
                if not (last := history.last.get((tool.name, e.ids[0]))) or not last.has_marks
            ]
        elif tool.profiles and result.measurement:
            history.drop(history.entries(tool.name))
        self._record(history, entries, set(filter(None, before.values())))
        if not is_abandoned:
            history.title, history.tests_in_all = target.name, listing.tests_in_all
            again = self._again()
            for entry in (*entries, *kept):
                entry.request = again
            self._was_cut_short |= is_cut_short(result)
            self._has_spent_input |= run.has_spent_input
            if tests:
                tests.forget_unlisted(listing.cases)
            self._runner.tell(Checked(key, result, again, each.is_second_opinion))
        if tests:
            await asyncio.to_thread(self._ledger.store, key.root, key.subject)

    async def _listing_for(self, each: plan.Pass) -> Listing | None:
        """None if a second opinion cannot be had."""
        tool = each.tool
        try:
            if self._has_spent_input or (each.is_second_opinion and self._was_cut_short):
                why = (
                    _INPUT_IS_SPENT
                    if self._has_spent_input
                    else "The program did not reach its end."
                )
                self._handled.update(self._ledger.history(self._root, self.target.name).entries())
                self._runner.tell(Noted(notes.ToolSkipped(tool.name, why)))
                return None
            return await self.listing(plan.variant_for(tool, self.request))
        except Problem as problem:
            lacks_runtime = isinstance(problem, BuildFailed) and _NO_RUNTIME.search(
                problem.first_error
            )
            cause = NO_SANITIZER_RUNTIME if tool.sanitizers and lacks_runtime else None
            if not each.is_second_opinion:
                raise Problem(f"{tool.name} cannot run. {cause}") if cause else problem from None
            self._runner.tell(Noted(notes.ToolSkipped(tool.name, cause or str(problem))))
            self._drop(None, self._ledger.history(self._root, self.target.name).entries(tool.name))
            return None

    def _subject(self, listing: Listing | None) -> str:
        suite = self._tests.target.suite_name if self._tests else None
        return suite if suite and listing and listing.tests_in_all else self.target.name

    def _drop(self, listing: Listing | None, entries: Sequence[Entry]) -> None:
        subject = self._subject(listing)
        self._ledger.history(self._root, subject).drop(entries)
        for tool in {entry.tool for entry in entries}:
            self._runner.tell(Dropped(Key(self._root, subject, tool)))

    def _recipes(
        self, batches: Sequence[Batch], each: plan.Pass, *, is_test: bool
    ) -> tuple[dict[Batch, str], bool]:
        """Also gives whether a result can be reused for as long as its recipe stays."""
        target, request = self.target, self.request
        is_plain = not (
            request.is_typed or isinstance(request.stdin, Path) or request.debugger_flags
        )
        if is_test:  # The history knows when the code changes.
            is_usual = is_plain and request.args is None
            return {
                batch: recipes.command_of(batch, target, request) for batch in batches
            }, is_usual
        if not self._policy.remembers:
            return dict.fromkeys(batches, ""), False
        recipe, is_whole = recipes.fingerprint_of(batches, target, request)
        return dict.fromkeys(batches, f"{recipe} {each.is_second_opinion}"), is_whole and is_plain

    def _with_other_texts(self, history: History, listing: Listing) -> set[Entry]:
        """Sources outside this build, such as a prebuilt library's, may have changed."""
        read, built = self.target.workspace.read_source, listing.built.texts

        def has_changed(texts: Mapping[Path, str]) -> bool:
            return any(read(path) != texts[path] for path in texts.keys() - built.keys())

        return {entry for entry in history.entries() if has_changed(entry.result.texts)}

    def _keep_program(self, key: Key, entry: Entry, listing: Listing, each: plan.Pass) -> None:
        """The very same program has the same line table, so its findings keep their lines."""
        name, result = self.target.name, entry.result
        if entry.is_slow:
            fact = f"{key.tool} on {name} timed out before"
            raise TimedOutBefore(f"{fact}, so saves skip it until the program changes.")
        for path, text in listing.built.texts.items():
            result = on_text(result, path, text, {})
        binaries = {path: modified(path) for path in result.run.binaries}
        entry.result = replace(result, run=replace(result.run, binaries=binaries))
        self._runner.tell(Checked(key, entry.result, self._again(), each.is_second_opinion))
        self._runner.tell(Noted(notes.NothingChanged(name, key.tool)))

    def _tool_run(self, key: Key, each: plan.Pass, before: Sequence[Entry]) -> ToolRun:
        def show(result: Result) -> None:
            run = replace(result.run, target=self.target.name)
            self._runner.tell(Found(key, replace(result, run=run)))

        policy = self._policy
        if any(entry.result.verdict.has(notes.FoundByTryingHarder) for entry in before):
            policy = replace(policy, tries_harder=True)  # Or its marks would go, and not be mended.
        parts = self.target, each.tool, self.request, policy, self._runner
        return ToolRun(*parts, show if policy.streams else None, each.is_second_opinion)

    def _entry(
        self,
        batch: Batch,
        run: ToolRun,
        listing: Listing,
        recipe: str,
        before: Entry | None,
        *,
        is_exact: bool,
    ) -> Entry:
        (graded, seconds), built, policy = run.done[batch], batch.built, self._policy
        result, is_slow = self._described(graded.result, listing.built, run.tool), False
        if result.status is Status.TIMED_OUT:
            # A test that used to be quick hangs because of an edit, and the next edit may mend it.
            seconds = before.seconds if before and batch.test else seconds
            is_slow = policy.skips_slow and seconds >= (
                time_limit(self.target, self.request, policy) or 0
            )
        listed = self._tests.sources_of(built) if self._tests else ()
        can_judge = built.is_fresh and not result.verdict.has(notes.SynchronisationUnseen)
        return Entry(
            *(run.tool.name, batch.ids, replace(graded, result=result), recipe, seconds),
            programs=frozenset(p.name for p in (*built.binaries, *map(Path, result.run.started))),
            sources=frozenset(result.texts).union(built.texts, listed),
            is_exact=built.build is not None and built.build.optimised is False,
            can_suppress=policy.streams,
            is_part=batch.first.part is not None,
            is_slow=is_slow,
            is_current=is_exact and not result.run.outdated,
            can_repeat=run.tool.profiles or (can_judge and not self.request.is_typed),
        )

    def _described(self, result: Result, built: Built, tool: Tool) -> Result:
        def closing() -> Iterator[Note]:
            if result.run.reach and built.build and built.build.optimised:
                yield notes.ReachIsApproximate()
            yield from built.notes
            if built.build:
                yield notes.WhichBuild(built.build.name)
                if tool.counts_instructions and built.build.optimised is False:
                    yield notes.UnoptimisedProfile()
            yield from filter(None, [tool.blind_spot, *self._kept_input])

        return replace(result, run=replace(result.run, build=built.build)).with_notes(closing())

    def _result(
        self, key: Key, listing: Listing, planned: plan.Plan, done: list[Entry], kept: list[Entry]
    ) -> Result:
        if not listing.tests_in_all:
            return done[0].result
        run, graded = Run(key.tool, key.root, self.target.name), [each.graded for each in done]
        if len(done) < len(planned.to_run):
            graded.append(Graded("", (), Result(run, Verdict.prevented_by(notes.RunCancelled()))))
        total, skips_slow = listing.tests_in_all, self._policy.skips_slow
        result = suite_result(run, graded, [e.graded for e in kept], total, skips_slow=skips_slow)
        return self._described(result, listing.built, TOOLS[key.tool])

    def _record(self, history: History, entries: Sequence[Entry], planned_on: set[Entry]) -> None:
        for entry in entries:
            now = history.last.get((entry.tool, entry.ids[0]))
            # A save may have checked a newer version while this one waited for the user's input.
            if (
                now
                and now not in planned_on
                and now.result.texts != entry.result.texts
                and self.request.is_typed
            ):
                now.beside = entry.result if entry.result.findings else now.beside
                continue
            if self._tests and history is self._tests.history and not TOOLS[entry.tool].profiles:
                history.texts = {**entry.result.texts, **history.texts}
                # A file that was saved during the build outdates the entry from the start.
                entry.is_current &= history.is_in_step(entry.result)
            history.record(entry)
            self._handled.add(entry)

    def _again(self) -> Request:
        """The request that runs this very target once more, with nobody at the keyboard."""
        is_suite = isinstance(self.target, ProjectProgram) and self.target.is_suite
        given = {**self.request.answers, PROGRAM: [ALL_TESTS if is_suite else self.target.name]}
        request = replace(self.request, answers=given, just_one=True, skipped_targets=frozenset())
        return replace(request, stdin=None, is_typed=False, has_terminal=False, only_cases=None)


def _as_one(entries: Sequence[Entry], result: Result) -> Entry:
    """A profile of many tests is kept only as their sum, which is large enough."""
    return replace(
        entries[0],
        ids=[case for entry in entries for case in entry.ids],
        graded=replace(entries[0].graded, result=result),
        sources=frozenset[Path]().union(*(entry.sources for entry in entries)),
        is_slow=all(entry.is_slow for entry in entries),
    )
