"""Check Now and Measure From Now, for the programs that the user has started."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from valgrind_lsp.engine.history import is_cut_short
from valgrind_lsp.engine.live.inquiry import Inquiry
from valgrind_lsp.engine.request import Key
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.notes import FrontEnd
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.output.summary import summary
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.results import Results, StoredResult, anchor_of
from valgrind_lsp.session.suppressions import rules_in_force
from valgrind_lsp.session.workspaces import Workspaces

OFFER_SECONDS = 1.5  # Most programs have ended by then, and the status bar stays calm.


@dataclass(eq=False)
class _Run:
    inquiry: Inquiry
    job: Job
    is_offered: bool = False
    shown_under: Key | None = None


@dataclass
class LiveRuns:
    editor: Editor
    workspaces: Workspaces
    documents: Documents
    results: Results
    _runs: list[_Run] = field(default_factory=list)

    @property
    def is_offered(self) -> bool:
        return any(run.is_offered and run.inquiry.can_answer for run in self._runs)

    def started(self, inquiry: Inquiry, job: Job) -> Callable[[], None]:
        """Gives what to call once the run's own result has taken the place of its answers."""
        self._runs.append(run := _Run(inquiry, job))

        def offer() -> None:
            run.is_offered = True
            self.editor.redraw()

        timer = asyncio.get_running_loop().call_later(OFFER_SECONDS, offer)

        def end() -> None:
            timer.cancel()
            self._runs.remove(run)
            if run.shown_under:
                self.results.put(run.shown_under, [])

        return end

    async def check(self) -> None:
        run = self._newest()
        result = await run.inquiry.check(partial(self._say, run, severity=Severity.INFORMATION))
        if run not in self._runs:
            return
        self.documents.refresh(result.texts)
        # Its own key, as a save may check a newer version meanwhile.
        usual = Key(result.root, run.inquiry.name, result.tool)
        key = run.shown_under = usual._replace(subject=f"{usual.subject}, as it runs")
        rules = rules_in_force(self.workspaces.at(result.root))
        stored = StoredResult(result, anchor_of(result), (), rules)
        for old in self.results.under(key):
            stored = stored.hiding_as(old)
        self.results.put(
            usual, [e for e in self.results.under(usual) if not is_cut_short(e.result)]
        )
        self.results.put(key, [stored])
        self.editor.redraw(costs=result.measurement is not None, checked=[stored.anchor])
        self._say(run, f"{summary(result)}, so far", Severity.HINT)
        for remark in result.remarks(FrontEnd.EDITOR):
            self.editor.log(remark)

    async def measure_from_now(self) -> None:
        run = self._newest()
        await run.inquiry.measure_from_now(partial(self._say, run, severity=Severity.INFORMATION))
        self._say(run, f"Measuring {run.inquiry.name} from now", Severity.HINT)

    def _newest(self) -> _Run:
        if not self._runs:
            raise Problem(
                "No program that can be asked is running. Start one with Check Memory, Check "
                "Threads, Profile or Profile Heap. Tests, sanitizers and launchers cannot be asked."
            )
        return self._runs[-1]

    def _say(self, run: _Run, words: str, severity: Severity) -> None:
        run.job.tell(Step(words))
        self.editor.log(words)
        self.editor.tell(words, severity)
