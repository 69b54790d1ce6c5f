"""Try a loop in parallel for the user, and change their file only if they accept."""

from dataclasses import replace

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.pipeline.trial import Verdict, try_in_parallel
from valgrind_lsp.run.process import Runner
from valgrind_lsp.session.context import Context
from valgrind_lsp.session.kept import with_kept
from valgrind_lsp.session.marks import Marks
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.results import Entry, Key
from valgrind_lsp.session.runs import Runs
from valgrind_lsp.targets.choosing import Wish
from valgrind_lsp.tools import THREADS

_ADD = "Add the directive"


class Trials:
    def __init__(self, context: Context, runs: Runs, marks: Marks) -> None:
        self._context, self._runs, self._marks = context, runs, marks

    def start(self, loop: Location) -> None:
        context = self._context

        async def work(job: Job, runner: Runner) -> str:
            if context.documents.unsaved([loop.path]):
                raise Problem(f"Save {loop.path.name} first: the trial builds what is on disk.")
            workspace, request = context.workspace_of(loop.path), context.request()
            wish = Wish(workspace, workspace.root, loop.path)
            (target,) = (await self._runs.candidates(wish, job, runner, (THREADS, request))).targets
            verdict = await try_in_parallel(with_kept(target)[0], loop, request, runner)
            key = Key(workspace.root, target.name, "trial")
            context.results.drop(lambda each, _: each == key)
            if verdict.result.findings:
                context.results.finish(
                    key, Entry(verdict.result, loop.path, replace(request, on_save=True))
                )
            context.editor.log(verdict.message)
            context.jobs.in_background(self._tell(verdict, loop))
            return verdict.message

        context.jobs.queue.add(Job(work))

    async def _tell(self, verdict: Verdict, loop: Location) -> None:
        editor = self._context.editor
        if verdict.directive is None:
            editor.tell(verdict.message, Severity.INFORMATION)
        elif await editor.ask(verdict.message, [_ADD, "Not now"]) == _ADD:
            spot = self._marks.spot(verdict.result, loop)
            if spot.changed:
                raise Problem("The loop has changed since it was tried. Try it again.")
            await editor.insert_line(Location(loop.path, spot.line), verdict.directive)
