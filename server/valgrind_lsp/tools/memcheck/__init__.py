"""Memcheck: invalid accesses, uninitialised values and leaks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from valgrind_lsp.analysis.scope import Scope
from valgrind_lsp.model.finding import Fault, Finding
from valgrind_lsp.model.notes import StackAndGlobalsUnchecked
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.tools.common.tool import Program, Tool, xml_flags
from valgrind_lsp.tools.memcheck.errors import ORIGIN, UNINITIALISED, explain
from valgrind_lsp.tools.memcheck.leaks import leak_faults
from valgrind_lsp.workspace.config import Options


class Memcheck(Tool):
    name = "memcheck"
    action = "Check memory"
    activity = "Checking memory of"
    blind_spot = StackAndGlobalsUnchecked()
    finds_leaks = True
    detail_flags = ("--track-origins=yes",)

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [*xml_flags(self.name, folder), "--leak-check=full", "--show-leak-kinds=all"]

    def faults(self, reports: Sequence[Report], scope: Scope) -> Iterable[Fault]:
        for report in reports:
            yield from (explain(error) for error in report.errors if error.leak is None)
        yield from leak_faults(reports, scope)

    def runs_on_save(self, program: Program) -> bool:
        return True

    def needs_detail(self, result: Result) -> bool:
        return any(map(_lacks_origin, result.findings))

    def with_detail(self, result: Result, detailed: Result) -> Result:
        twins = {(twin.kind, twin.location): twin for twin in detailed.findings}

        def with_origin(finding: Finding) -> Finding:
            twin = twins.get((finding.kind, finding.location))
            return replace(finding, related=twin.related) if twin else finding

        findings = (with_origin(f) if _lacks_origin(f) else f for f in result.findings)
        return result.with_findings(findings).with_run(texts={**detailed.texts, **result.texts})


def _lacks_origin(finding: Finding) -> bool:
    has_origin = any(related.message.startswith(ORIGIN) for related in finding.related)
    return UNINITIALISED in finding.message and not has_origin


TOOL = Memcheck()
