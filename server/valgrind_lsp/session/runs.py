"""What a save and a command share: find the targets, run one tool, and show its result."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.model.events import Event, Interim
from valgrind_lsp.model.notes import UnsavedChanges
from valgrind_lsp.model.problem import Cancelled, Question, Unanswered
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.pipeline.build_and_run import build_one_of, run_tool
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.pipeline.selection import Selection
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.job import Job, SaveJob
from valgrind_lsp.session.notifier import Notifier
from valgrind_lsp.session.questions import Questions
from valgrind_lsp.session.reached_lines import ReachedLines
from valgrind_lsp.session.results import ResultKey, Results, StoredResult
from valgrind_lsp.session.saved_arguments import with_saved_arguments
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.session.settings import Settings
from valgrind_lsp.session.suppressions import rules_in_force
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.targets.choosing import Candidates, TargetQuery, candidates_for
from valgrind_lsp.targets.projects.program import ProjectProgram
from valgrind_lsp.targets.projects.project import Discovery
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.tools.common.tool import Tool
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.folders import digest


@dataclass
class Runs:
    editor: Editor
    settings: Callable[[], Settings]
    workspaces: Workspaces
    documents: Documents
    results: Results
    notifier: Notifier
    questions: Questions
    reached_lines: ReachedLines
    scheduler: Scheduler
    # Runs that timed out on save, each with its `version_of`. Saves skip them while that holds.
    timed_out: dict[ResultKey, str] = field(default_factory=dict)

    def options(self) -> RunOptions:
        return RunOptions(valgrind_path=self.settings().valgrind_path, streams=True)

    async def find_targets(
        self,
        query: TargetQuery,
        job: Job,
        *,
        just_one_for: Tool | None = None,
        optimised: bool = False,
    ) -> Candidates:
        choices = answers.recall(query.workspace.root).choices
        discovery = Discovery(job.runner, choices, optimised=optimised)
        try:
            found = await candidates_for(query, discovery)
            if just_one_for and len(found.targets) > 1:
                target, _ = await build_one_of(found, just_one_for, self.options(), discovery)
                return replace(found, targets=[target])
        except Question as question:
            self.questions.ask_then_restart(query.workspace.root, question, job)
            raise Unanswered(question.question) from None
        if isinstance(first := found.targets[0], ProjectProgram) and first.unasked:
            self.questions.offer_another_choice(query.workspace.root, first.unasked, job)
        return found

    async def run_and_show(
        self,
        target: Target,
        built: Built,
        tool: Tool,
        options: RunOptions,
        job: Job,
        fingerprint: str | None = None,
        *,
        selection: Selection | None = None,
    ) -> Result:
        key, anchor = key_of(target, tool), anchor_of(target, built, job)
        on_save = isinstance(job, SaveJob)
        job.cleanups.callback(self.results.end_stream, key)

        def stream(event: Event) -> None:
            if isinstance(event, Interim):
                self.results.stream(key, StoredResult(event.result, anchor))
                self.editor.redraw()

        self.documents.refresh(built.texts)
        unsaved = [] if on_save else self.documents.unsaved(built.texts)
        rules = rules_in_force(target.workspace)
        adjusted, note = with_saved_arguments(target)
        before = self.results.get(key)
        async with self.scheduler.waiting_for_user(job) if options.terminal else nullcontext():
            with job.listening(stream):
                result = await run_tool(adjusted, built, tool, options, job.runner, selection)
        if result.status is Status.CANCELLED and (on_save or not result.has_content):
            raise Cancelled
        if note:
            result = result.with_notes([note])
        if unsaved:
            result = result.with_notes([UnsavedChanges(tuple(path.name for path in unsaved))])
        if result.status is not Status.FAILED:  # So Valgrind accepted the suppression files.
            for file in target.workspace.suppression_files():
                self.workspaces.problems.pop(file, None)
        if on_save and result.status is Status.TIMED_OUT and selection is None:
            self.timed_out[key] = version_of(adjusted, built, fingerprint)
        else:
            self.timed_out.pop(key, None)
        if result.verdict.problem or result.run.outdated:
            fingerprint = None  # Only a verdict is worth reusing.
        stored = StoredResult(result, anchor, options, fingerprint, rules)
        if options.terminal and _is_overtaken(result, before, self.results.get(key)):
            if result.findings:
                self.results.keep_beside(key, stored)
            self.notifier.result(result, job)
            self.editor.redraw()
            return result
        return await self.show(key, stored, job)

    async def show(self, key: ResultKey, stored: StoredResult, job: Job) -> Result:
        self.documents.refresh(stored.result.texts)
        if stored.options:  # A report may be about another version of the source.
            workspace = self.workspaces.at(key.root)
            result = await self.reached_lines.with_missed_changes(stored.result, workspace)
            stored = replace(stored, result=result)
        result = await self.results.finish(key, stored)
        self.notifier.result(result, job)
        self.editor.redraw(
            costs=result.measurement is not None,
            checked=[] if result.verdict.problem else [stored.anchor],
        )
        return result


def _is_overtaken(result: Result, before: StoredResult | None, now: StoredResult | None) -> bool:
    """Whether a save checked a newer version of the program while this one waited for input."""
    if now is None or result.measurement or now.result.texts == result.texts:
        return False
    return before is None or before.result.texts != now.result.texts


def key_of(target: Target, tool: Tool) -> ResultKey:
    return ResultKey(target.workspace.root, target.name, tool.name)


def version_of(target: Target, built: Built, fingerprint: str | None) -> str:
    """It changes with the program or its configuration. A script has no fingerprint."""
    return fingerprint or digest(
        target.workspace.config, target.settings, sorted(built.texts.items())
    )


def anchor_of(target: Target, built: Built, job: Job) -> Path:
    if isinstance(job, SaveJob):
        return job.files[0]
    return next(iter(built.texts), target.workspace.root / CONFIG_NAME)
