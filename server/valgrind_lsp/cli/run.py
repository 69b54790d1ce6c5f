"""`valgrind-lsp run` and `try-parallel`: from flags to a request, and from events to a result."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.build.choosing import TargetQuery
from valgrind_lsp.build.system import BUILD_TWIN, HOST, TWIN
from valgrind_lsp.cli.delivery import CLEAN, FAULTY, workspace_for
from valgrind_lsp.cli.flags import RunFlags
from valgrind_lsp.cli.following import Debugger, follow
from valgrind_lsp.cli.terminal import complain, console
from valgrind_lsp.engine.check import check
from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.engine.request import Checked, Failed, Noted, Policy, Request, Reuse
from valgrind_lsp.engine.trial import NoVerdict, TrialOutcome, try_in_parallel
from valgrind_lsp.model.events import Event
from valgrind_lsp.model.notes import FrontEnd, Obstacle, Quoted
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result, Shard, Verdict
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.status import Status
from valgrind_lsp.output.text import print_findings
from valgrind_lsp.reach.unreached import stretches_not_run
from valgrind_lsp.reach.views import not_reached
from valgrind_lsp.source.changes import changes_since, with_uses
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.tools.catalogue import tool_for
from valgrind_lsp.views.terminal import plain
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.git import commit_named
from valgrind_lsp.workspace.workspace import Workspace


def run_target(flags: RunFlags, baseline: Result | None) -> Result:
    tool = tool_for(flags.tool)
    if flags.gdb and tool.runs_natively:
        raise Problem(f"gdb attaches through Valgrind, and {tool.name} runs without it.")
    # A gate has to measure the kind of build that its baseline measured. A baseline that does not
    # name its build measured the one that checks use.
    was_optimised = build.optimised if baseline and (build := baseline.run.build) else None
    query = query_for(flags.target, flags.tests)
    commit = None if flags.since is None else commit_named(query.workspace.root, flags.since)
    request = Request(
        query,
        (tool.name if flags.gdb else flags.tool,),
        # Asking for a run is consent to a twin in the cache. Nobody can answer anything else.
        {TWIN: [BUILD_TWIN], HOST: [shlex.join(flags.args)] if flags.args else []},
        just_one=True,
        cases=flags.cases,
        args=flags.args,
        stdin=flags.stdin or sys.stdin.fileno(),
        has_terminal=sys.stderr.isatty(),
        timeout=flags.timeout,
        opt_level=flags.opt_level or ("0" if was_optimised is False else None),
        may_optimise=baseline is None or bool(was_optimised),
        keep_reports=flags.keep_reports,
        valgrind_path=flags.valgrind,
        tool_flags=tool.narrowing(flags.function, by_callers=flags.separate_callers),
        jobs=flags.jobs,
        shard=flags.shard and Shard(*flags.shard),
        since=commit if query.tests else None,
    )
    policy = Policy(reuse=Reuse.TESTS if request.since else Reuse.NOTHING, splits=flags.split)
    if flags.gdb:
        with run_folder() as folder:
            gdb = Debugger(folder, flags.valgrind)
            request = replace(request, stdin=flags.stdin, debugger_flags=gdb.flags)  # gdb has ours.
            events = follow(partial(check, request, policy, Ledger()), gdb)
    else:
        events = follow(partial(check, request, policy, Ledger()))
    result = _result_of(events)
    return _with_missed_changes(result, query.workspace, commit) if commit else result


def try_loop(file: Path, line: int, args: tuple[str, ...] | None, stdin: Path | None) -> int:
    request = Request(query_for(str(file), tests=False), (), args=args, stdin=stdin)
    try:
        outcome = follow(
            partial(try_in_parallel, Location(real_path(file), line), request, Policy())
        )[-1]
    except NoVerdict as nothing:
        raise nothing.problem(FrontEnd.COMMAND_LINE) from None
    except Cancelled:
        raise Problem("The trial was cancelled.") from None
    assert isinstance(outcome, TrialOutcome)
    print_findings(console(sys.stdout), outcome.result)
    console(sys.stdout).print(plain(outcome.message, "bold"))
    return CLEAN if outcome.directive else FAULTY


def query_for(name: str | None, tests: bool) -> TargetQuery:
    return TargetQuery(workspace_for(name), Path.cwd(), name=name, tests=tests)


def _result_of(events: Sequence[Event]) -> Result:
    results = [event.result for event in events if isinstance(event, Checked)]
    problems = [event.problem for event in events if isinstance(event, Failed)]
    if not results:
        raise problems[0]
    result = Result.of_several_tools(results)
    if problems:  # What the earlier tools found is not lost to it.
        why = Quoted(str(problems[0]), problems[0].code)
        result = replace(result, verdict=Verdict(Status.INCOMPLETE, why, result.verdict.notes))
    for note in (event.note for event in events if isinstance(event, Noted)):
        if not isinstance(note, Obstacle):
            result = result.with_notes([note])
        elif result.status is not note.status:
            result = result.prevented_by(note)
    return result


def _with_missed_changes(result: Result, workspace: Workspace, commit: str) -> Result:
    """Mark the lines that changed since the commit, and did not run."""
    if result.run.reach is None or result.run.outdated:
        if not result.verdict.problem:
            complain("`--since` marks nothing, as it is not known which lines this run reached.")
        return result
    changes = with_uses(changes_since(workspace, commit, result.texts), result.texts)
    missed = stretches_not_run(result.run.reach, changes)
    texts = {change.path: change.after for change in changes}
    hints = [not_reached(stretch, texts[stretch.path], result.root) for stretch in missed]
    run = replace(result.run, missed=missed, texts={**texts, **result.texts})
    return replace(result, run=run).with_findings([*result.findings, *hints])
