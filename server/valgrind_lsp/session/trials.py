"""Try a loop in parallel for the user, and change their file only if they accept."""

from dataclasses import dataclass, replace
from functools import partial

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.pipeline.trial import NoVerdict, TrialOutcome, try_in_parallel
from valgrind_lsp.present.notes import FrontEnd, worded
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.job import CommandJob, Job
from valgrind_lsp.session.marks import Marks
from valgrind_lsp.session.results import ResultKey, Results, StoredResult
from valgrind_lsp.session.runs import Runs
from valgrind_lsp.session.saved_arguments import with_saved_arguments
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.targets.choosing import TargetQuery
from valgrind_lsp.tools.common.catalogue import THREADS

_ADD = "Add the directive"


@dataclass
class Trials:
    editor: Editor
    workspaces: Workspaces
    documents: Documents
    results: Results
    marks: Marks
    scheduler: Scheduler
    runs: Runs

    def start(self, loop: Location) -> None:
        self.documents.refresh([loop.path])
        if self.documents.unsaved([loop.path]):
            raise Problem(f"Save {loop.path.name} first: the trial builds what is on disk.")
        root = self.workspaces.of(loop.path).root
        self.scheduler.queue.add(CommandJob(partial(self._try, loop), root))

    async def _try(self, loop: Location, job: Job) -> str:
        workspace, options = self.workspaces.of(loop.path), self.runs.options()
        query = TargetQuery(workspace, workspace.root, loop.path)
        (target,) = (await self.runs.find_targets(query, job, just_one_for=THREADS)).targets
        try:
            outcome = await try_in_parallel(
                with_saved_arguments(target)[0], loop, options, job.runner
            )
        except NoVerdict as nothing:
            cause = worded(nothing.cause, FrontEnd.EDITOR)
            raise Problem(f"The trial gave no verdict. {cause}") from None
        key = ResultKey(workspace.root, target.name, "trial")
        self.results.drop(lambda each, _: each == key)
        if outcome.result.findings:  # With `on_save`, the next save removes them.
            stored = StoredResult(outcome.result, loop.path, replace(options, on_save=True))
            await self.results.finish(key, stored)
        self.editor.log(outcome.message)
        self.scheduler.in_background(self._offer_directive(outcome, loop))
        return outcome.message

    async def _offer_directive(self, outcome: TrialOutcome, loop: Location) -> None:
        if outcome.directive is None:
            self.editor.tell(outcome.message, Severity.INFORMATION)
        elif await self.editor.ask(outcome.message, [_ADD, "Not now"]) == _ADD:
            place = self.marks.locate(outcome.result, loop)
            if place.changed:
                raise Problem("The loop has changed since it was tried. Try it again.")
            await self.editor.insert_line(Location(loop.path, place.line), outcome.directive)
