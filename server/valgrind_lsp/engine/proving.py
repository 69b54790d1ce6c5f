"""Try a fix on a copy of the workspace: build it, and run the cases that reach it.

Invariant: nothing here writes a file of the user's. The copy stays in the cache, so that only
its first build is a whole one.
"""

import asyncio
import logging
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from valgrind_lsp.build.mirror import Mirror
from valgrind_lsp.build.system import BUILD_TWIN, TWIN, turn_to_build
from valgrind_lsp.engine.check import check
from valgrind_lsp.engine.history import Entry
from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.engine.proof import Outcome, Rejected, proof_of
from valgrind_lsp.engine.request import SAVE_SECONDS, Checked, Failed, Policy, Request
from valgrind_lsp.findings.fixes import Fix
from valgrind_lsp.model.events import Output
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.source.languages import is_fortran, is_header
from valgrind_lsp.source.syntax import function_at
from valgrind_lsp.system.cache import cache_in_use, cache_subfolder, remove
from valgrind_lsp.system.process import Afterwards, Runner
from valgrind_lsp.system.sandbox.confinement import Confinement
from valgrind_lsp.tools.catalogue import TOOLS
from valgrind_lsp.workspace.config import TargetSettings, words
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.workspace import Workspace

_TOOLS = (DEFAULT_TOOL, "asan")
_WARNING = re.compile(r"(?m)^(?:(\S[^:\n]*):(\d+):(?:\d+:)? w|W)arning: (.*)")
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Proposal:
    fix: Fix
    finding: Finding
    tool: str
    texts: Mapping[Path, str]  # Those that the finding is from.


@dataclass
class Bench:
    """A workspace's copy, while it is ours alone."""

    _copy: Workspace
    _mirror: Mirror
    _ledger: Ledger  # The user's, which knows what reaches each line.
    _policy: Policy
    _later: Callable[[Afterwards], None]
    _outcomes: dict[object, dict[str, Outcome]] = field(default_factory=dict)
    _warnings: Counter[str] = field(default_factory=Counter)  # Of the code as it is.

    async def proof(self, proposal: Proposal) -> str | None:
        """What was checked, in words. None if the fix is not to be offered."""
        fix, original = proposal.fix, self._copy.users
        try:
            texts = proposal.texts
            if await asyncio.to_thread(_have_changed, texts, original):
                raise Rejected("the source has changed since the run")
            if not self._mirror.has_own_copy_of(fix.path):
                raise Rejected("its file is not among the sources")
            requests = self._requests(list(self._reaching(proposal)))
            tools = tuple(dict.fromkeys((proposal.tool, *_TOOLS)))
            before = await self._outcome(fix.path, texts[fix.path], requests, tools)
            for outcome in before.values():
                self._warnings |= outcome.warnings
            able = tuple(tool for tool, outcome in before.items() if not outcome.problem)
            if proposal.tool not in able:
                raise Rejected(f"the copy gives no verdict: {before[proposal.tool].problem}")
            after = await self._outcome(fix.path, fix.applied_to(texts[fix.path]), requests, able)
            finding, tool = proposal.finding, proposal.tool
            return proof_of(fix, texts[fix.path], finding, tool, before, after, self._warnings)
        except Rejected as why:
            _log.info("The fix `%s` is not offered, as %s.", fix.title, why)
            return None

    def _reaching(self, proposal: Proposal) -> Iterator[Entry]:
        """Of every program that holds the file. A class or a header may matter to any line."""
        fix, text = proposal.fix, proposal.texts[proposal.fix.path]
        function = None if is_header(fix.path) else function_at(fix.path, text, fix.edits[-1].line)
        entries = [entry for _, entry in self._ledger.entries_in(self._copy.users.root)]
        exact = {case for entry in entries if entry.reached is not None for case in entry.ids}
        for entry in entries:
            if not entry.request or TOOLS[entry.tool].profiles or fix.path not in entry.sources:
                continue
            lines = (entry.reached or {}).get(fix.path, frozenset())
            is_apart = function and exact.issuperset(entry.ids) and lines.isdisjoint(function.lines)
            if any(each.location == proposal.finding.location for each in entry.result.findings):
                if not entry.can_repeat:
                    raise Rejected("its run cannot be repeated")
                yield entry
            elif entry.can_repeat and not (entry.result.verdict.problem or is_apart):
                yield entry

    def _requests(self, entries: Sequence[Entry]) -> list[Request]:
        cases: dict[str, tuple[Request, set[str]]] = {}
        for request, ids in ((each.request, each.ids) for each in entries if each.request):
            query, chosen = request.query, request.answers
            way = repr((query.file, query.name, query.tests, chosen, request.test, request.args))
            cases.setdefault(way, (request, set()))[1].update(ids)
        return [self._in_the_copy(request, frozenset(ids)) for request, ids in cases.values()]

    def _in_the_copy(self, request: Request, cases: frozenset[str]) -> Request:
        query, there = request.query, self._mirror.copy_of
        file = query.file and there(query.file)
        query = replace(query, workspace=self._copy, cwd=there(query.cwd), file=file)
        answers = {**request.answers, TWIN: [BUILD_TWIN]}
        return replace(request, query=query, answers=answers, only_cases=cases, debugger_flags=())

    async def _outcome(
        self, path: Path, text: str, requests: Sequence[Request], tools: Sequence[str]
    ) -> dict[str, Outcome]:
        """Under each tool, with that text in the file."""
        key = path, text, tuple(each.only_cases for each in requests), tools
        if key not in self._outcomes:
            config = self._copy.config
            # Two copies of a server would want the same port.
            has_client = any(each.client for each in (config.defaults, *config.targets.values()))
            turns = asyncio.Semaphore(1 if has_client else 2)

            async def run(tool: str) -> Outcome:
                async with turns:
                    return await self._run(requests, tool)

            with self._holding(path, text):
                async with asyncio.TaskGroup() as group:
                    tasks = {tool: group.create_task(run(tool)) for tool in tools}
            self._outcomes[key] = {tool: task.result() for tool, task in tasks.items()}
        return self._outcomes[key]

    @contextmanager
    def _holding(self, path: Path, text: str) -> Iterator[None]:
        """A new comment makes the build compile it again, and so repeat its warnings."""
        copy = self._mirror.copy_of(path)
        kept = copy.read_bytes()
        comment = f"{'!' if is_fortran(path) else '/*'} {time.time_ns()} */"
        try:
            remove(copy)
            copy.write_text(f"{text}\n{comment}\n", encoding="utf-8")
            yield
        finally:
            copy.write_bytes(kept)

    async def _run(self, requests: Sequence[Request], tool: str) -> Outcome:
        outcome, printed, ledger = Outcome(), bytearray(), Ledger()
        policy = replace(self._policy, tries_harder=TOOLS[tool].role == "threads")
        for request in requests:
            async with aclosing(check(replace(request, tools=(tool,)), policy, ledger)) as events:
                async for event in events:
                    match event:
                        case Output(data):
                            printed += data
                            del printed[: -(2**22)]
                        case Checked(result=result):
                            outcome.add(result.moved(self._mirror.original_of))
                        case Failed(problem):
                            outcome.problem = problem.message
                        case Afterwards():
                            self._later(event)
        for _, entry in ledger.entries_in(self._copy.root):
            # A framework's output is about its tests, which count by themselves.
            if entry.request and all(o.name == o.test for o in entry.graded.outcomes.values()):
                outcome.outputs[tuple(entry.ids)] = entry.result.run.output
        warnings = set(_WARNING.findall(printed.decode(errors="replace")))
        outcome.warnings.update(f"{Path(file).name}: {said}" for file, _, said in warnings)
        return outcome


@asynccontextmanager
async def bench_for(
    workspace: Workspace,
    protected: Sequence[Path],
    ledger: Ledger,
    later: Callable[[Afterwards], None],
) -> AsyncIterator[Bench]:
    """`later` is given work that makes the next proof quicker."""
    with cache_in_use():
        mirror = Mirror(workspace.root, cache_subfolder("proofs", digest(workspace.root)))
        copy = Workspace(mirror.copy_of(workspace.root), original=workspace)
        config = workspace.config
        targets = {name: _harmless(each) for name, each in config.targets.items()}
        defaults = _harmless(config.defaults, is_default=True)
        copy = replace(copy, config=structs.replace(config, defaults=defaults, targets=targets))
        sandbox = Confinement((*protected, workspace.root, copy.root))
        policy = Policy(sandbox, True, SAVE_SECONDS, is_unasked=True, remembers=True)
        async with turn_to_build(Workspace(mirror.home), Runner()):
            await _to_its_end(mirror.update)
            yield Bench(copy, mirror, ledger, policy, later)


def _harmless(settings: TargetSettings, *, is_default: bool = False) -> TargetSettings:
    """It writes nothing real, and a loose file gets the warnings that a project would ask for."""
    has_flags = is_default or settings.cflags is not None
    cflags = ["-Wall", "-Wextra", *words(settings.cflags)] if has_flags else None
    return structs.replace(settings, writable=None, cflags=cflags)


def _have_changed(texts: Mapping[Path, str], workspace: Workspace) -> bool:
    return any(workspace.read_source(path) != text for path, text in texts.items())


async def _to_its_end(work: Callable[[], object]) -> None:
    """A thread cannot be cancelled, and the next proof must not meet this one's."""
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        await asyncio.shield(task)
    finally:
        await asyncio.wait([task])
