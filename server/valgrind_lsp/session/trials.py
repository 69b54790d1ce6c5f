"""Try a loop in parallel for the user, and change their file only if they accept."""

from dataclasses import replace

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.pipeline.trial import Verdict, try_in_parallel
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.results import Entry, Key
from valgrind_lsp.session.runs import find_targets
from valgrind_lsp.session.saved_arguments import with_kept
from valgrind_lsp.session.session import Session
from valgrind_lsp.targets.choosing import TargetQuery
from valgrind_lsp.tools import THREADS

_ADD = "Add the directive"


def start_trial(session: Session, loop: Location) -> None:
    async def work(job: Job) -> str:
        if session.documents.unsaved([loop.path]):
            raise Problem(f"Save {loop.path.name} first: the trial builds what is on disk.")
        workspace, options = session.workspace_of(loop.path), session.options()
        query = TargetQuery(workspace, workspace.root, loop.path)
        (target,) = (await find_targets(session, query, job, just_one_for=THREADS)).targets
        verdict = await try_in_parallel(with_kept(target)[0], loop, options, job.runner)
        key = Key(workspace.root, target.name, "trial")
        session.results.drop(lambda each, _: each == key)
        if verdict.result.findings:
            entry = Entry(verdict.result, loop.path, replace(options, on_save=True))
            await session.results.finish(key, entry)
        session.editor.log(verdict.message)
        session.jobs.in_background(_tell(session, verdict, loop))
        return verdict.message

    session.jobs.queue.add(Job(work))


async def _tell(session: Session, verdict: Verdict, loop: Location) -> None:
    editor = session.editor
    if verdict.directive is None:
        editor.tell(verdict.message, Severity.INFORMATION)
    elif await editor.ask(verdict.message, [_ADD, "Not now"]) == _ADD:
        spot = session.marks.spot(verdict.result, loop)
        if spot.changed:
            raise Problem("The loop has changed since it was tried. Try it again.")
        await editor.insert_line(Location(loop.path, spot.line), verdict.directive)
