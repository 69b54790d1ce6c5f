"""Run a check for the editor, and turn its events into results, questions and messages."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.build.program import ProjectProgram
from valgrind_lsp.build.target import Target
from valgrind_lsp.engine.check import check
from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.engine.live.inquiry import Running
from valgrind_lsp.engine.request import (
    Checked,
    Chosen,
    Failed,
    Found,
    Key,
    LeftRunning,
    Noted,
    Offered,
    Policy,
    Request,
    Revised,
    SkippedAsSlow,
    Started,
)
from valgrind_lsp.findings.baselines import baseline_of, with_hints
from valgrind_lsp.model.notes import FrontEnd, UnsavedChanges
from valgrind_lsp.model.problem import Cancelled, NoProgram, Problem, Question, Unanswered
from valgrind_lsp.model.status import Status
from valgrind_lsp.output.summary import progress_summary
from valgrind_lsp.session.baselines import baseline_if_sound
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.live import LiveRuns
from valgrind_lsp.session.notifier import Notifier
from valgrind_lsp.session.questions import Questions
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.reached_lines import ReachedLines
from valgrind_lsp.session.results import Results, Rules, StoredResult, anchor_of, with_true_fixes
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.session.settings import Settings
from valgrind_lsp.session.suppressions import rules_in_force
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.workspace.workspace import Workspace


@dataclass
class Told:
    """What came of one check."""

    checked: list[Checked] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # For the progress bar.


@dataclass
class Checks:
    editor: Editor
    settings: Callable[[], Settings]
    workspaces: Workspaces
    documents: Documents
    ledger: Ledger
    results: Results
    notifier: Notifier
    questions: Questions
    reached_lines: ReachedLines
    scheduler: Scheduler
    live: LiveRuns

    async def perform(self, request: Request, policy: Policy, job: Job) -> Told:
        """Other jobs run while the program is typed to, or is left running."""
        request = replace(request, valgrind_path=self.settings().valgrind_path)
        told, streamed, workspace = Told(), set[Key](), request.query.workspace
        rules, saved = rules_in_force(workspace), request.query.file if job.is_save else None
        try:
            events = check(request, policy, self.ledger, job.cancellation)
            async with AsyncExitStack() as running, AsyncExitStack() as live, aclosing(events):
                async for event in events:
                    if isinstance(event, Checked | Failed):
                        await running.aclose()
                    elif isinstance(event, Started if request.is_typed else LeftRunning):
                        await running.enter_async_context(self.scheduler.waiting_for_user(job))
                    job.tell(event)
                    match event:
                        case Chosen(target):
                            told.targets.append(target)
                            if isinstance(target, ProjectProgram) and target.unasked:
                                self.questions.offer_another_choice(
                                    workspace.root, target.unasked, job
                                )
                        case Started(_, listing):
                            self.documents.refresh(listing.built.texts)
                        case Running(inquiry):
                            await live.aclose()
                            live.callback(self.live.started(inquiry, job))
                        case Found(key, result):
                            streamed.add(key)
                            self.results.interim[key] = StoredResult(
                                with_hints(result, baseline_if_sound(workspace)),
                                saved or anchor_of(result),
                            )
                            self.editor.redraw()
                        case Checked():
                            await self._show(event, rules, saved, job, told)
                            await live.aclose()
                        case Revised(key):
                            await self.refresh(key)
                        case Offered(question):
                            self.questions.ask_once(workspace.root, question, job)
                        case SkippedAsSlow(key, name):
                            told.lines.append(self.notifier.skipped_as_slow(key, name))
                        case Noted(note):
                            self.notifier.remark(note.worded(FrontEnd.EDITOR))
                        case Failed(NoProgram() as nothing) if job.is_save:
                            self.notifier.remark(str(nothing))
                        case Failed(problem):
                            told.lines.append(self.failed(problem, workspace.root, job))
        except Cancelled:
            if job.is_save or not told.checked:  # The user wants what their own run found so far.
                raise
            self.notifier.cancelled()
        finally:
            for key in streamed:
                self.results.interim.pop(key, None)
        return told

    async def refresh(self, key: Key) -> None:
        """After the ledger has changed, though nothing ran."""
        if before := self.results.under(key):
            first, since = before[0], (rules for each in before for _, rules in each.hidden)
            like = StoredResult(
                first.result, first.anchor, first.tool_flags, first.rules.union(*since)
            )
            self.results.put(key, await self._shown(key, like, compares=False))
        self.editor.redraw()

    async def _show(
        self, event: Checked, rules: Rules, saved: Path | None, job: Job, told: Told
    ) -> None:
        key, result, workspace = event.key, event.result, event.request.query.workspace
        self.documents.refresh(result.texts)
        if not job.is_save and (unsaved := self.documents.unsaved(result.texts)):
            result = result.with_notes([UnsavedChanges(tuple(path.name for path in unsaved))])
        if result.status is not Status.FAILED:  # So Valgrind accepted the suppression files.
            for file in workspace.suppression_files():
                self.workspaces.problems.pop(file, None)
        result = await self.reached_lines.with_missed_changes(result, workspace)
        own = StoredResult(result, saved or anchor_of(result), event.request.tool_flags, rules)
        shown = await self._shown(key, own, compares=True)
        if len(shown) == 1 and shown[0].result.verdict is event.result.verdict:
            findings = shown[0].result.findings
        else:  # It is only a part of what is shown.
            findings = (await self.results.compared(key, own)).result.findings
            if shown and not result.verdict.problem:
                findings = replace(findings, fixed=shown[0].result.findings.fixed)
        result = with_hints(replace(result, findings=findings), baseline_if_sound(workspace))
        self.results.put(key, shown)
        is_minor = event.is_second_opinion and not (result.findings or result.verdict.problem)
        self.notifier.result(key, result, job, is_minor=is_minor)
        told.checked.append(replace(event, result=result))
        told.lines += [] if is_minor else [progress_summary(result)]
        checked = [] if result.verdict.problem else [own.anchor]
        self.editor.redraw(costs=result.measurement is not None, checked=checked)

    async def _shown(self, key: Key, like: StoredResult, *, compares: bool) -> list[StoredResult]:
        """What the ledger has, less what the user has suppressed since it ran."""
        shown = []
        for result in await asyncio.to_thread(self.ledger.shown, key):
            run = replace(result.run, missed=like.result.run.missed)
            stored = replace(like, result=replace(result, run=run))
            for old in self.results.under(key):
                stored = stored.hiding_as(old)
            shown.append(await self.results.compared(key, stored) if compares else stored)
        baseline = None
        with suppress(Problem):  # The configuration may have been broken since.
            baseline = baseline_of(Workspace.at(key.root))
        return with_true_fixes(
            [replace(s, result=with_hints(s.result, baseline), baseline=baseline) for s in shown]
        )

    def failed(self, problem: Problem, root: Path, job: Job) -> str:
        if isinstance(problem, Question):
            job.sequel = self.questions.ask_then_restart(root, problem, job)
            problem = Unanswered(problem.question)
        return self.notifier.job_failed(problem, job)
