"""Put a pass's cases into batches, so that the cheapest that reaches the edit goes first."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from valgrind_lsp.engine.history import History
from valgrind_lsp.engine.running import SLOWDOWN, ToolRun, time_limit
from valgrind_lsp.engine.schedule import Schedule
from valgrind_lsp.engine.scouting import can_scout, function_key, scout
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Case, matches
from valgrind_lsp.model.status import Status
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.testing.batches import Batch, evenly, families, growing
from valgrind_lsp.testing.frameworks import declarations

# Natively. Nine functions in ten are reached by a case that needs less than the first.
QUICK_SECONDS, SCOUTING_SECONDS = 0.04, 4
USUAL_SECONDS = 0.02  # Under the tool, for a case of which nothing is known.


class Nearness(IntEnum):
    """To the edit."""

    RAN_ITS_LINES = 0
    ENTERS_ITS_FUNCTION = 1
    UNKNOWN = 2
    FAR = 3


class Forecast(NamedTuple):
    """The lowest goes first."""

    nearness: Nearness
    was_clean: bool
    seconds: float


def in_batches(
    forecasts: Mapping[Case, Forecast], run: ToolRun, *, is_awaited: bool
) -> list[Batch]:
    """`is_awaited` if the first marks matter more than the end."""
    seconds = {case: each.seconds for case, each in forecasts.items()}
    # A second tool searches a whole batch for leaks, if the first has not seen one of its cases.
    parts = ([c for c in forecasts if (c.id in run.unchecked) is it] for it in (False, True))
    every = [family for part in parts for family in families(part, may_fork=run.may_fork)]
    batches = []
    jobs = 1 if len(every) >= 4 * run.jobs else run.jobs  # With many, the cores are busy as it is.
    nearest = min(forecasts, key=lambda c: (forecasts[c].nearness, seconds[c]), default=None)
    for family in every:
        if family[0].members_in_all > 1 and not run.policy.splits:
            batches += evenly(family, seconds, jobs=1)
        elif is_awaited:
            ordered = sorted(family, key=lambda case: (case is not nearest, forecasts[case]))
            batches += growing(ordered, seconds, run.jobs)
        else:
            batches += evenly(family, seconds, jobs)

    def urgency(batch: Batch) -> tuple[bool, Forecast]:
        is_first = nearest in batch.cases and forecasts[batch.first].nearness < Nearness.UNKNOWN
        return not is_first, min(forecasts[case] for case in batch.cases)

    return sorted(batches, key=urgency)


@dataclass
class Ordering:
    cases: Sequence[Case]
    history: History
    run: ToolRun
    schedule: Schedule

    async def waves(self) -> AsyncIterator[list[Batch]]:
        """A save's first marks do not wait until the slow cases have been timed."""
        run, cases, known = self.run, self.cases, self.history.scouting
        is_awaited = bool(run.policy.skips_slow or run.request.since) and not run.tool.runs_natively
        is_bound = any(case.test and case.test.is_bound for case in cases)
        if not (is_awaited and run.policy.skips_slow) or is_bound or len(cases) <= run.jobs:
            yield in_batches(self._forecasts(cases), run, is_awaited=is_awaited)
            return
        if unknown := self._to_scout():
            await scout(unknown, run, known, QUICK_SECONDS, SCOUTING_SECONDS)
        forecasts = self._forecasts(cases)
        near = [case for case in cases if forecasts[case].nearness < Nearness.UNKNOWN]
        if untimed := [case for case in cases if self._has_to_be_timed(case, forecasts[case])]:
            first = [c for c in near if not (c.id in known.cases and known.cases[c.id].limit)]
            yield in_batches({case: forecasts[case] for case in first}, run, is_awaited=True)
            await scout(untimed, run, known, self._native_limit(untimed[0]), patience=600)
            cases = list(filterfalse(set(first).__contains__, cases))
        for case in filter(self._is_slow, cases):
            spent = known.cases[case.id].user_seconds
            self.schedule.pass_over(case, notes.TooSlowNatively(case.title, spent))
        rest = [case for case in cases if not self._is_slow(case)]
        yield in_batches(self._forecasts(rest), run, is_awaited=True)

    def _to_scout(self) -> list[Case]:
        """A run under memcheck has told as much of a test that is one case."""
        last, known = self.history.last, self.history.scouting.cases
        if self.run.tool.name != DEFAULT_TOOL:
            return []
        cases = [
            c for c in self.cases if can_scout(c) and (c.member or (DEFAULT_TOOL, c.id) not in last)
        ]
        cases = [case for case in cases if not case.built.lacks_saved_file]
        if len(cases) <= 2 * self.run.jobs and not any(case.member for case in cases):
            return []
        forecasts = self._forecasts(cases).values()
        if any(each.nearness <= Nearness.ENTERS_ITS_FUNCTION for each in forecasts):
            return []
        # If none is known to enter the edited functions, what we know is out of date.
        return [case for case in cases if self._edited_functions or case.id not in known]

    def _forecasts(self, cases: Sequence[Case]) -> dict[Case, Forecast]:
        history, known, tool = self.history, self.history.scouting, self.run.tool
        mask = known.mask_of(self._edited_functions)
        start = min((e.user_seconds + e.system_seconds for e in known.cases.values()), default=0)

        def forecast(case: Case) -> Forecast:
            entry, scouted = history.last.get((tool.name, case.id)), known.cases.get(case.id)
            lines = history.last.get((DEFAULT_TOOL, case.id))
            is_far = scouted or lines or case.built.lacks_saved_file
            nearness = Nearness.FAR if is_far else Nearness.UNKNOWN
            enters = known.enters(case, mask) or matches(case.title, self._edited_cases)
            if enters or (lines and lines.ran_the_edit and not scouted):
                has_run = lines and lines.ran_the_edit and len(lines.ids) == 1
                nearness = Nearness.RAN_ITS_LINES if has_run else Nearness.ENTERS_ITS_FUNCTION
            seconds = entry.seconds_per_case if entry else USUAL_SECONDS
            if scouted and not (entry and entry.result.status is Status.TIMED_OUT):
                # The clock's time is noisy, and the tool does not slow down a wait.
                work = scouted.user_seconds + scouted.system_seconds - start
                work = QUICK_SECONDS * 2 if scouted.limit and work < QUICK_SECONDS else work
                seconds = work * (2 if tool.runs_natively else SLOWDOWN) + scouted.seconds
            findings = entry.result.findings if entry else ()
            faults = (each for each in findings if each.severity.fails_the_run)
            was_clean = not any(case.title in f.cases or not f.cases for f in faults)
            return Forecast(nearness, was_clean, seconds)

        return {case: forecast(case) for case in cases}

    def _native_limit(self, case: Case) -> float:
        run = self.run
        return (time_limit(run.target, run.request, run.policy, case.test) or 0) / SLOWDOWN

    def _is_slow(self, case: Case) -> bool:
        """One that only waits takes no longer under Valgrind, so it gets its chance."""
        scouted, limit = self.history.scouting.cases.get(case.id), self._native_limit(case)
        return (
            scouted is not None and bool(scouted.limit) and 0 < 0.9 * limit <= scouted.user_seconds
        )

    def _has_to_be_timed(self, case: Case, forecast: Forecast) -> bool:
        scouted = self.history.scouting.cases.get(case.id)
        if self.run.tool.name != DEFAULT_TOOL or not can_scout(case):
            return False
        if scouted is None:
            return case.member is not None
        may_be_mended = self._is_slow(case) and forecast.nearness < Nearness.UNKNOWN
        limit = self._native_limit(case)
        return may_be_mended or (scouted.limit or limit) < limit

    @cached_property
    def _edited_functions(self) -> set[str]:
        keys = set()
        for path, lines in self.history.edits.items():
            syntax = syntax_of(path, self._text_of(path))
            for function in syntax.definitions if syntax else ():
                if not lines.isdisjoint(function.lines):
                    keys.add(function_key(path, function.name))
        return keys

    @cached_property
    def _edited_cases(self) -> list[str]:
        """Globs. The compiler has other names for their bodies than the source."""
        globs: list[str] = []
        for path, lines in self.history.edits.items():
            tests = declarations(path, self._text_of(path))
            ends = [*(each.line for each in tests[1:]), max(lines, default=0) + 1]
            for test, end in zip(tests, ends, strict=False):
                globs += test.globs if not lines.isdisjoint(range(test.line, end)) else ()
        return globs

    def _text_of(self, path: Path) -> str:
        return self.run.target.workspace.read_source(path) or ""
