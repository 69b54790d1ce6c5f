"""Check one target: build as much of it as is needed, and give each of its tools a pass."""

import asyncio
import logging
import re
import shlex
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.build.program import ProjectProgram, Scope
from valgrind_lsp.build.system import BUILD_SANITIZED, SANITIZED
from valgrind_lsp.build.target import Target, Unrelated, Variant
from valgrind_lsp.engine import plan
from valgrind_lsp.engine.expansion import expanded
from valgrind_lsp.engine.history import Entry, History, was_only_slow
from valgrind_lsp.engine.request import Chosen, Key, Noted, Offered, Request
from valgrind_lsp.engine.running import program_of
from valgrind_lsp.engine.selection import TestSelection
from valgrind_lsp.engine.tool_pass import CheckContext, NotTested, ToolPass
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Listing
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.problem import BuildFailed, Cancelled, NoTest, Problem, Question
from valgrind_lsp.registry import DEFAULT_TOOL, ROLES
from valgrind_lsp.system.installation import NO_SANITIZER_RUNTIME, find_valgrind
from valgrind_lsp.system.stdin import rewinding
from valgrind_lsp.tools.catalogue import TOOLS, tool_for
from valgrind_lsp.tools.tool import Program, Tool
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.config import TargetSettings, words
from valgrind_lsp.workspace.files import changed

MAX_BUILDS = 3  # Of a target whose source keeps changing.

_NO_RUNTIME = re.compile(r"(cannot find|No such file).*(asan|ubsan|tsan)|libclang_rt\.\w*san")

_log = logging.getLogger(__name__)


class TargetCheck:
    def __init__(
        self, target: Target, containing: Path | None, request: Request, context: CheckContext
    ) -> None:
        self._notes: list[Note] = []
        root = target.workspace.users.root
        if context.policy.remembers and (kept := answers.kept_settings(root, target.name)):
            target = target.with_settings(kept)
            args = None if kept.args is None else tuple(kept.args)
            self._notes.append(notes.SavedInputUsed(args, kept.stdin is not None))
        # What follows `--` is the host of a shared library, and then not its arguments too.
        if request.args and not target.settings.host and target.needs_host:
            target = target.with_settings(TargetSettings(host=list(request.args)))
        if tuple(words(target.settings.host)) == request.args:
            request = replace(request, args=None)
        self.target, self._containing = target, containing
        self._request, self._context = request, context
        self._listings: dict[Variant, Listing] = {}
        self._tests: TestSelection | None = None
        self._ran_ahead: Sequence[Entry] = ()

    async def run(self) -> None:
        self._context.runner.tell(Chosen(self.target))
        if not self._request.tools:
            return
        await self._prepare()
        try:
            with suppress(Problem, Unrelated):  # The whole check will say what is wrong.
                await self._run_ahead()
            await self._run_passes()
        except NotTested as miss:
            await self._run_by_itself(miss.tests)
        finally:
            is_check = not all(tool_for(name).profiles for name in self._request.tools)
            if is_check and (tests := self._tests) and (suite := tests.whole.suite_name):
                root = self.target.workspace.root
                await asyncio.to_thread(self._context.ledger.store, root, suite)

    async def _run_ahead(self) -> None:
        """A save's first marks do not wait until every affected test program is built."""
        tests, saved, request, context = self._tests, self._containing, self._request, self._context
        if not (tests and saved and (ahead := tests.head_start(saved))):
            return
        target, first = ahead
        listing = await self._built(target, Variant(opt_level=request.opt_level))
        listing = await expanded(listing, target, request, context.runner)
        programs, config = await self._programs(listing), target.workspace.config
        passes = plan.passes(request.tools, programs, config, set(), context.policy)
        if (wanted := next(passes, None)) != plan.Pass(TOOLS[DEFAULT_TOOL]):
            return
        wanted, key = replace(wanted, cases=first.cases), self._key(listing, DEFAULT_TOOL)
        tool_pass = ToolPass(wanted, self.target, listing, key, request, context, tests, ())
        self._ran_ahead = await tool_pass.run_ahead(each.path for each in target.folder.artifacts)
        if context.runner.is_stopping:
            raise Cancelled

    async def _run_by_itself(self, tests: tuple[str, ...]) -> None:
        assert isinstance(self.target, ProjectProgram)
        self._notes = [notes.RanByItself(self.target.name, tests)]
        self.target = replace(self.target, scope=Scope.PROGRAM_ALONE)
        self._listings, self._tests, self._ran_ahead = {}, None, ()
        await self._run_passes()

    async def _run_passes(self) -> None:
        passes, outmoded = await self._passes()
        earlier: list[ToolPass] = []
        for each in passes:
            _log.info(
                "Target for %s: %s (%s)", each.tool.name, self.target.name, self.target.origin
            )
            if tool_pass := await self._pass_for(each, earlier):
                with rewinding(self._request.stdin):
                    await tool_pass.run([e for e in self._ran_ahead if e.tool == each.tool.name])
                earlier.append(tool_pass)
            if self._context.runner.is_stopping:
                raise Cancelled
        for key, entry in outmoded:
            self._context.drop(key, [entry])
        if self._tests and self._listings:
            self._tests.settle(next(iter(self._listings.values())))

    async def listing(self, variant: Variant) -> Listing:
        """Each build is made once, however many tools use it."""
        variant, tests = self.target.variant_like(variant), self._tests
        if variant not in self._listings:
            listing = await self._built(tests.target if tests else self.target, variant)
            if tests is not None and await asyncio.to_thread(tests.widen):
                listing = await self._built(tests.target, variant)
            listing, runner = self._as_asked_for(listing), self._context.runner
            self._listings[variant] = await expanded(listing, self.target, self._request, runner)
        return self._listings[variant]

    async def _built(self, target: Target, variant: Variant) -> Listing:
        """If a source changes meanwhile, there is no telling which text the compiler read."""
        for tries in range(MAX_BUILDS):
            started = time.time_ns()
            listing = await target.cases(self._context.runner, variant, self._containing)
            texts = listing.built.texts
            touched = await asyncio.to_thread(_changed_since, started, texts)
            is_as_read = all(target.workspace.read_source(path) == texts[path] for path in touched)
            # A header is read only after the build, which may also generate it anew each time.
            if not touched or (is_as_read and tries):
                return listing
        cases = (replace(c, built=replace(c.built, is_outdated=True)) for c in listing.cases)
        return replace(listing, cases=tuple(cases))

    async def _prepare(self) -> None:
        target, request, ledger = self.target, self._request, self._context.ledger
        usual = [tool_for(name) for name in request.tools]
        if not target.settings.launcher and not all(tool.runs_natively for tool in usual):
            find_valgrind(request.valgrind_path)  # No use building without it.
        if isinstance(target, ProjectProgram) and (suite := target.suite_name):
            history = await asyncio.to_thread(ledger.of_tests, target.workspace.root, suite)
            self._tests = TestSelection(target, request, self._context.policy, history)
            may_spare = not any(tool.profiles for tool in usual)  # A profile is of all the tests.
            await asyncio.to_thread(self._tests.narrow, self._containing, may_spare=may_spare)

    def _as_asked_for(self, listing: Listing) -> Listing:
        target, request, settings = self.target, self._request, self.target.settings
        chosen = [case for case in listing.cases if case.is_chosen]
        is_unasked = self._context.policy.is_unasked and request.only_cases is None
        if is_unasked and all(case.test and case.test.is_disabled for case in chosen):
            fact = f"Every test of {target.name} is disabled"
            raise NoTest(f"{fact}, so a save runs none. Run it yourself to check it.")
        # Arguments, input and a debugger are meant for a program, and not for a script around it.
        is_given = settings.args or settings.stdin or settings.client
        is_direct = request.gives_input or request.debugger_flags or is_given
        is_suite = isinstance(target, ProjectProgram) and target.is_suite
        is_tool = isinstance(target, ProjectProgram) and target.is_only_tested
        if is_direct and not is_suite and (is_tool or all(c.built.is_wrapper for c in chosen)):
            listing = target.as_one_case(listing.built)
            chosen = list(listing.cases)
        if request.debugger_flags and (len(chosen) > 1 or settings.launcher):
            raise Problem("gdb attaches to one process. Name one program, with no launcher.")
        return self._with_arguments(listing)

    def _with_arguments(self, listing: Listing) -> Listing:
        """Other arguments make another case, whose findings the usual run does not disprove."""
        args, profiles = self._request.args, any(tool_for(t).profiles for t in self._request.tools)
        is_usual = args is None or args == tuple(words(self.target.settings.args))
        # A run in a terminal takes the place of one that needed the user.
        usual = self._history(listing).last.get((DEFAULT_TOOL, listing.cases[0].id))
        has_worked = usual and not (usual.result.verdict.problem or usual.result.verdict.doubts)
        if is_usual or profiles or (self._request.is_typed and not has_worked):
            return listing
        cases = (replace(each, part=shlex.join([each.id, *(args or ())])) for each in listing.cases)
        return replace(listing, cases=tuple(cases))

    async def _passes(self) -> tuple[list[plan.Pass], list[tuple[Key, Entry]]]:
        """Also gives the entries of tools that no longer suit, as helgrind with atomics."""
        wanted, config, policy = (
            self._request.tools,
            self.target.workspace.config,
            self._context.policy,
        )
        if set(ROLES).isdisjoint(wanted):
            return list(plan.passes(wanted, {}, config, set(), policy)), []
        listing = await self.listing(Variant(opt_level=self._request.opt_level))
        programs, history = await self._programs(listing), self._history(listing)
        marked = {key for key, entry in history.last.items() if entry.has_marks}
        passes = await asyncio.to_thread(
            list, plan.passes(wanted, programs, config, marked, policy)
        )
        covered = {(each.tool.name, case) for each in passes for case in each.cases or programs}
        if "threads" in wanted:
            self._notes += plan.unchecked_races(programs, covered)
        outmoded = [
            (self._key(listing, tool), entry)
            for (tool, case), entry in history.last.items()
            if TOOLS[tool].role in wanted and case in programs and (tool, case) not in covered
            # One that the configuration leaves out is followed up, for as long as it has marks.
            if not (entry.has_marks and config.on_save)
        ]
        # The tests that were spared may have findings of a tool that no other test needs.
        spared = {
            e.tool for e in (self._tests.spared(()) if self._tests else ()) if e.result.findings
        }
        for tool in (TOOLS[name] for name in sorted(spared - {each.tool.name for each in passes})):
            passes += [plan.Pass(tool, frozenset())] if tool.role in wanted else []
        last = [history.last.get((DEFAULT_TOOL, case)) for case in programs]
        if policy.skips_slow and all(each and was_only_slow(each.result) for each in last):
            slow = {entry.tool for entry in history.entries() if was_only_slow(entry.result)}
            # Its marks come far sooner.
            passes.sort(key=lambda each: not each.is_second_opinion or each.tool.name in slow)
        return passes, outmoded

    async def _programs(self, listing: Listing) -> dict[str, Program]:
        """That of each case. For a script, it is the first of the project's that it names."""
        known, programs = dict[Path, Program](), dict[str, Program]()
        for case in listing.cases:
            built = case.may_use[0] if case.may_use else case.built
            if built.program not in known:
                known[built.program] = await program_of(self.target, built)
            programs[case.id] = known[built.program]
        return programs

    async def _pass_for(self, wanted: plan.Pass, earlier: list[ToolPass]) -> ToolPass | None:
        """None if the tool has to be left out."""
        tool, context = wanted.tool, self._context
        own = context.ledger.history(self.target.workspace.root, self.target.name).entries(
            tool.name
        )
        if any(each.has_spent_input for each in earlier):
            why = "What was typed or piped to the program cannot be given twice."
        elif wanted.is_second_opinion and any(each.would_not_end for each in earlier):
            why = "The program did not reach its end."
        elif wanted.is_second_opinion and not self._may_build_for(tool):
            why = "It needs a separate build, to which you have not agreed."
        else:
            try:
                listing = await self._listing_for(tool)
            except Problem as problem:
                # A sanitizer's build may fail where the one that has just been checked does not.
                is_extra = earlier and tool.sanitizers and context.policy.is_unasked
                if not (wanted.is_second_opinion or is_extra):
                    raise
                why = str(problem)
                if wanted.is_second_opinion:  # Another's marks stay, as no tool has replaced it.
                    context.drop(self._key(None, tool.name), own)
            else:
                key, tests = self._key(listing, tool.name), self._tests
                return ToolPass(
                    wanted, self.target, listing, key, self._request, context, tests, self._notes
                )
        context.handled.update(own)
        context.runner.tell(Noted(notes.ToolSkipped(tool.name, why)))
        return None

    def _may_build_for(self, tool: Tool) -> bool:
        """A save asks before it builds again all that the user has built. A command need not."""
        target, policy = self.target, self._context.policy
        if not (
            isinstance(target, ProjectProgram) and target.is_in_users_build and policy.remembers
        ):
            return True
        given = answers.recall(target.workspace.root).choices.get(SANITIZED)
        if given or not policy.is_unasked:
            return not given or given[0] == BUILD_SANITIZED
        offer = (
            f"Memcheck cannot see overruns on the stack or of globals, and {tool.name} can. "
            "Have saves run it too? That needs a separate build in the cache. Yours stays as it is."
        )
        self._context.runner.tell(
            Offered(Question(offer, SANITIZED, offer, [BUILD_SANITIZED, "No"]))
        )
        return False

    async def _listing_for(self, tool: Tool) -> Listing:
        try:
            return await self.listing(plan.variant_for(tool, self._request))
        except BuildFailed as failure:
            if tool.sanitizers and _NO_RUNTIME.search(failure.first_error):
                raise Problem(f"{tool.name} cannot run. {NO_SANITIZER_RUNTIME}") from None
            raise

    def _key(self, listing: Listing | None, tool: str) -> Key:
        suite = (
            self._tests.whole.suite_name
            if self._tests and listing and listing.tests_in_all
            else None
        )
        return Key(self.target.workspace.root, suite or self.target.name, tool)

    def _history(self, listing: Listing) -> History:
        key = self._key(listing, DEFAULT_TOOL)
        return self._context.ledger.history(key.root, key.subject)


def _changed_since(moment: int, paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if changed(path) >= moment]
