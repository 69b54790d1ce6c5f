"""What a save and a command share: find the targets, run one tool, and keep its result."""

from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.events import Event, Interim
from valgrind_lsp.model.problem import Cancelled, Question
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.model.words import listed
from valgrind_lsp.pipeline.build_and_run import build_one_of, run_tool
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.results import Entry, Key
from valgrind_lsp.session.saved_arguments import with_kept
from valgrind_lsp.session.session import Session
from valgrind_lsp.targets.choosing import Candidates, TargetQuery, candidates_for
from valgrind_lsp.targets.projects.project import Discovery
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.config import CONFIG_NAME


async def find_targets(
    session: Session,
    query: TargetQuery,
    job: Job,
    *,
    just_one_for: Tool | None = None,
    optimised: bool = False,
) -> Candidates:
    discovery = Discovery(
        job.runner, answers.recall(query.workspace.root).choices, optimised=optimised
    )
    try:
        found = await candidates_for(query, discovery)
        if just_one_for and len(found.targets) > 1:
            target, _ = await build_one_of(found, just_one_for, session.options(), discovery)
            return replace(found, targets=[target])
    except Question as question:
        raise session.questions.put(query.workspace, question, job) from None
    return found


async def run_and_show(
    session: Session,
    target: Target,
    built: Built,
    tool: Tool,
    options: RunOptions,
    job: Job,
    inputs: str | None = None,
) -> Result:
    """`inputs` is the fingerprint by which a later save may tell that it need not run."""
    key, anchor = key_of(target, tool), anchor_of(target, built, job)
    job.program = target.identity

    def stream(event: Event) -> None:
        if isinstance(event, Interim):
            session.results.stream(key, Entry(event.result, anchor))
            session.editor.redraw()

    session.documents.refresh(built.texts)
    unsaved = [] if job.saves else session.documents.unsaved(built.texts)
    wanted, note = with_kept(target)
    with job.listening(stream):
        result = await run_tool(wanted, built, tool, options, job.runner)
    if result.status is Status.CANCELLED and (job.saves or not result.has_content):
        raise Cancelled
    result = replace(result, notes=(*result.notes, note)) if note else result
    if unsaved:
        names = listed(path.name for path in unsaved)
        result = result.doubted(f"The unsaved changes in {names} were not checked. Save first.")
    if result.status is not Status.FAILED:
        for file in target.workspace.suppression_files():
            session.reporter.problems.pop(file, None)
    session.timed_out.pop(key, None)
    return await show(session, key, Entry(result, anchor, options, inputs), job)


async def show(session: Session, key: Key, entry: Entry, job: Job) -> Result:
    session.documents.refresh(entry.result.texts)
    result = await session.results.finish(key, entry)
    session.reporter.result(result, job)
    session.editor.redraw(costs=result.has_costs, checked=[] if result.problem else [entry.anchor])
    return result


def key_of(target: Target, tool: Tool) -> Key:
    return Key(target.workspace.root, target.name, tool.name)


def anchor_of(target: Target, built: Built, job: Job) -> Path:
    return next(iter(job.saves or built.texts), target.workspace.root / CONFIG_NAME)
