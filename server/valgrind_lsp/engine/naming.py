"""Find a finding's cases by running some of them again, where its stacks leave that open."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from valgrind_lsp.engine.running import ToolRun
from valgrind_lsp.model.finding import Finding, fault_of
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.testing.suites import Graded

LEAST_SECONDS = 15


def deadline_for(seconds: float, run: ToolRun) -> float:
    """For all the findings of batches that took so many `seconds`. A save has others to run."""
    return time.monotonic() + max(LEAST_SECONDS, 0 if run.policy.is_unasked else seconds)


async def with_cases_named(batch: Batch, graded: Graded, deadline: float, run: ToolRun) -> Graded:
    """When the time is up, a finding has the cases that were found by then."""
    findings = graded.result.findings
    wanted = {key_of(each) for each in findings if each.suspects and each.severity.fails_the_run}
    if not wanted or run.has_spent_input:
        return graded
    found: dict[object, set[str]] = defaultdict(set)

    def next_groups(tried: Batch, seen: Iterable[Finding]) -> list[Batch]:
        open_ones = [each for each in seen if key_of(each) in wanted]
        for finding in open_ones:
            found[key_of(finding)].update(finding.cases)
        names = {name for f in open_ones for name in f.suspects if name not in found[key_of(f)]}
        cases = [case for case in tried.cases if case.title in names]
        half = len(cases) // 2 if len(cases) == len(tried.cases) else 0
        return [Batch.of(*group) for group in (cases[half:], cases[:half]) if group]

    pending = next_groups(batch, findings)
    while pending and time.monotonic() < deadline:
        group = pending.pop()
        groups = next_groups(group, (await run.run_again(group)).result.findings)
        pending += groups if len(group.cases) > 1 else ()
    named = (replace(f, cases=tuple(sorted({*f.cases, *found[key_of(f)]}))) for f in findings)
    return replace(graded, result=graded.result.with_findings(named))


def key_of(finding: Finding) -> object:
    """Whether a block is lost directly can depend on what else ran."""
    return fault_of(finding.kind), finding.location or finding.id
