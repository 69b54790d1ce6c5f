"""Hand a result over in the format that was asked for, and choose the exit status.

Each format's writer is imported only when it is asked for.
"""

import io
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.cli.flags import RunFlags, ShowFlags
from valgrind_lsp.cli.overwriting import refusal_after_run, refusal_before_run
from valgrind_lsp.cli.terminal import complain, console
from valgrind_lsp.engine.reports import show
from valgrind_lsp.findings.baselines import baseline_file, baseline_of, covers, read_baseline
from valgrind_lsp.findings.comparing import compared
from valgrind_lsp.model.notes import CostGrew, FrontEnd, Note, Quoted, RunCancelled
from valgrind_lsp.model.problem import Cancelled, Problem, as_problem
from valgrind_lsp.model.result import Result, Run, Shard, Verdict
from valgrind_lsp.model.status import Status
from valgrind_lsp.model.words import encodable, listed
from valgrind_lsp.output.text import print_result, print_verdict
from valgrind_lsp.reach.views import write_lcov
from valgrind_lsp.registry import TOOL_NAMES
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.system.replacing import write_whole
from valgrind_lsp.tools.profile.gate import gate_notes
from valgrind_lsp.views.presenter import ONE_SCREEN
from valgrind_lsp.views.terminal import plain
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import Workspace, find_root, label

CLEAN, FAULTY, NO_VERDICT = 0, 1, 2

_NO_REACH = (
    "`--format lcov` needs the lines that a run reached, and this result does not have them. "
    "They come from `valgrind-lsp run` with memcheck, or from the JSON that it wrote."
)
_OTF2_FOLDER = Path("trace.otf2")


@dataclass(frozen=True, slots=True)
class Delivery:
    form: str
    output: Path | None
    event: str | None
    baseline: Result | None = None
    lists_unused: bool = False
    max_increase: float | None = None  # Percent.
    top: int = ONE_SCREEN

    def deliver(self, result: Result) -> int:
        if self.baseline and result.status is not Status.FAILED:
            if covers(self.baseline, result.tools):
                result = _against(result, self.baseline)
            else:
                problem = f"The baseline is from {self.baseline.tool}, and this is {result.tool}."
                result = Result(
                    result.run, Verdict(Status.FAILED, Quoted(problem, "wrong-baseline"))
                )
        if self.lists_unused:
            result = result.with_notes(result.findings.unused, first=True)
        if result.profile and self.event:
            from valgrind_lsp.tools.profile.events import events_of  # Imports NumPy.

            if self.event not in (events := events_of(result.profile)):
                complain(f"No event {self.event}: there are {listed(events, most=64)}.")
        judgement = self._gate_notes(result)
        result = result.with_notes(judgement, first=True)
        failure = self._try_to_write(result)
        if self.output and not failure:  # A log has to explain the exit status.
            print_verdict(
                console(sys.stderr), replace(result, verdict=result.verdict.without(CostGrew))
            )
        regressions = [note for note in judgement if isinstance(note, CostGrew)]
        for regression in regressions:
            complain(regression.worded(FrontEnd.COMMAND_LINE))
        if failure:
            complain(failure)
            if self.output and self.form != "otf2":  # A long run is not lost to a typing mistake.
                replace(self, output=None)._write(result)
            return NO_VERDICT
        if result.verdict.problem:
            complain(result.verdict.problem.worded(FrontEnd.COMMAND_LINE))
        if result.has_faults or regressions:
            return FAULTY
        return CLEAN if result.status is Status.COMPLETED else NO_VERDICT

    def _gate_notes(self, result: Result) -> list[Note]:
        if self.max_increase is None or self.baseline is None:
            return []
        return list(gate_notes(result, self.baseline, self.max_increase))

    def _try_to_write(self, result: Result) -> str | None:
        """Gives the reason if it cannot be done."""
        if self.output and (refusal := refusal_after_run(self.output, result)):
            return refusal
        try:
            self._write(result)
        except BrokenPipeError:
            raise
        except OSError as error:
            return f"Cannot write {self.output or 'the result'}: {error.strerror}."
        return None

    def _write(self, result: Result) -> None:
        if self.form == "text" and self.output is None:
            print_result(console(sys.stdout), result, self.event or "Ir", self.baseline, self.top)
        elif self.form in ("chrome-trace", "otf2"):
            self._export_timeline(result)
        elif self.form == "lcov" and result.run.reach is None:
            if not result.verdict.problem:
                raise Problem(_NO_REACH)
        elif self.output:
            write_whole(self.output, self._document(result))
        else:
            sys.stdout.buffer.write(self._document(result))
            sys.stdout.buffer.flush()

    def _export_timeline(self, result: Result) -> None:
        from valgrind_lsp.tools.openmp.exports import chrome_trace, write_otf2
        from valgrind_lsp.tools.openmp.model import Parallelism

        if not isinstance(threads := result.measurement, Parallelism):
            if result.verdict.problem:
                return
            raise Problem(f"`--format {self.form}` needs a timeline, which `--tool openmp` gives.")
        if self.form == "otf2":
            write_otf2(threads, self.output or _OTF2_FOLDER)
        elif self.output:
            write_whole(self.output, chrome_trace(threads))
        else:
            sys.stdout.buffer.write(chrome_trace(threads))

    def _document(self, result: Result) -> bytes:
        if self.form in ("json", "baseline"):
            from valgrind_lsp.formats.result_json import write_result

            if self.form == "baseline":
                result = result.as_baseline()
            return write_result(result)
        if self.form == "sarif":
            from valgrind_lsp.output.sarif import write_sarif

            return write_sarif(result)
        if self.form == "junit":
            from valgrind_lsp.output.junit import write_junit

            return write_junit(result)
        if self.form == "lcov" and result.run.reach:
            return write_lcov(result.run.reach)
        if self.form == "html":
            from valgrind_lsp.output.html import write_html

            page = write_html([result], self.event or "Ir", FrontEnd.COMMAND_LINE, [self.baseline])
            return encodable(page).encode()
        text = io.StringIO()
        print_result(console(text), result, self.event or "Ir", self.baseline, self.top)
        return text.getvalue().encode()


def deliver(flags: RunFlags | ShowFlags, work: Callable[[Result | None], Result]) -> int:
    """Whatever goes wrong, there is a result in the format that was asked for."""
    top = flags.top or ONE_SCREEN
    delivery = Delivery(flags.form, flags.output, flags.event, None, flags.unused, top=top)
    tool, shard = "unknown", None
    if isinstance(flags, RunFlags):
        tool, shard = flags.tool, flags.shard and Shard(*flags.shard)
    try:
        # These come first, so that a wrong path costs no run.
        if refusal := refusal_before_run(flags):
            delivery = replace(delivery, output=None)
            raise Problem(refusal)
        if delivery.form == "otf2" and (folder := delivery.output or _OTF2_FOLDER).exists():
            raise Problem(f"{folder} exists already, and an OTF2 archive needs a new folder.")
        baseline = read_baseline(flags.baseline) if flags.baseline else _configured_baseline(flags)
        if flags.max_increase is not None:
            _check_gate(baseline, shard)
        result = work(baseline)
        if baseline and not (flags.baseline or covers(baseline, result.tools)):
            baseline = None
        result = replace(result, run=replace(result.run, shard=shard))
        return replace(delivery, baseline=baseline, max_increase=flags.max_increase).deliver(result)
    except Cancelled:
        verdict = Verdict.prevented_by(RunCancelled())
    except BrokenPipeError:
        raise
    except Exception as error:
        problem = as_problem(error)
        verdict = Verdict(Status.FAILED, Quoted(str(problem), problem.code))
    return delivery.deliver(Result(Run(tool, find_root(Path.cwd()), shard=shard), verdict))


def workspace_for(name: str | None) -> Workspace:
    """`name` is the target that the user gave."""
    cwd = Path.cwd()
    is_source = name and is_code(cwd / name) and (cwd / name).is_file()
    start = real_path(cwd / name).parent if name and is_source else cwd
    root = find_root(start)
    if (
        is_source
        and root == start
        and not (root / CONFIG_NAME).exists()
        and not (root / ".git").exists()
    ):
        from valgrind_lsp.build.systems import is_project_root

        # A project that is not under git still holds the file, if the user stands in it.
        above = (
            folder for folder in reversed(start.parents) if folder.is_relative_to(real_path(cwd))
        )
        root = next((f for f in above if is_project_root(f)), root)
    return Workspace.at(root)


def read_reports(flags: ShowFlags) -> Result:
    workspace, reports = workspace_for(None), flags.reports
    step = plain(f"Reading {listed((report.name for report in reports), most=3)}", "dim")
    with console(sys.stderr).status(step) if sys.stderr.isatty() else nullcontext():
        return show(workspace, [each.absolute() for each in reports], in_full=flags.form == "html")


def _check_gate(baseline: Result | None, shard: Shard | None) -> None:
    if baseline is None or not baseline.totals:
        raise Problem("`--max-increase` needs a profile to compare with. Give a `--baseline`.")
    if shard and not baseline.test_costs:
        raise Problem(
            "The baseline has only the sum of all the tests, so it cannot judge a shard. Record "
            "it again, or give it to `show` with all the shards."
        )


def _configured_baseline(flags: RunFlags | ShowFlags) -> Result | None:
    """Not for a run that is to replace it, or of a tool that it does not cover."""
    workspace = workspace_for(flags.target if isinstance(flags, RunFlags) else None)
    file = baseline_file(workspace)
    if file is None or (flags.output and real_path(flags.output) == real_path(file)):
        return None
    baseline = baseline_of(workspace)
    tool = flags.tool if isinstance(flags, RunFlags) else None
    is_foreign = baseline and tool in TOOL_NAMES and tool not in baseline.tools
    return None if is_foreign else baseline


def _against(result: Result, baseline: Result) -> Result:
    """Another tool's or program's finding is known, but this run cannot tell that it is fixed."""
    marked = compared(result, baseline)
    own = [each for each in baseline.findings if each.tool in (None, *result.tools)]
    if result.texts and baseline.run.target is None:  # An editor's, of all that it has checked.
        files = {label(path, result.root) for path in result.texts}
        own = [each for each in own if each.path and label(each.path, baseline.root) in files]
    if len(own) == len(baseline.findings):
        return marked
    fixed = compared(result, baseline.with_findings(own)).findings.fixed
    return replace(marked, findings=replace(marked.findings, fixed=fixed))
