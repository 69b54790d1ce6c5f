"""Memcheck: invalid accesses, uninitialised values and leaks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from valgrind_lsp.findings.noise import is_noise, operators_as_written
from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.finding import Fault, Finding, place_in_words
from valgrind_lsp.model.notes import Note, StackAndGlobalsUnchecked, Unconfirmed
from valgrind_lsp.model.report import Detail, Error, Report
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.system.binary import is_unoptimised
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.tools.memcheck.causes import with_causes
from valgrind_lsp.tools.memcheck.errors import explain
from valgrind_lsp.tools.memcheck.leaks import kept_by_libraries, leak_faults
from valgrind_lsp.tools.probe import Probe
from valgrind_lsp.tools.tool import Program, Tool, xml_flags
from valgrind_lsp.workspace.config import Options


class Memcheck(Tool):
    """Finds leaks, invalid accesses, uninitialised values and bad releases.

    It also records which lines ran. It does not see overruns of global or stack arrays. Tracing the
    origin of an uninitialised value can double its time, so that is done in a second run, if the
    first finds one. Input from a pipe or a terminal cannot be given twice, so then it is done in
    the first.
    """

    name = "memcheck"
    role = "memory"
    action = "Check memory"
    activity = "Checking memory of"
    blind_spot = StackAndGlobalsUnchecked()
    finds_leaks = True
    records_reach = True
    detail_flags = ("--track-origins=yes",)
    detail_activity = "Tracing the uninitialised values of"

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [*xml_flags(self.name, folder), "--leak-check=full", "--show-leak-kinds=all"]

    def faults(self, reports: Sequence[Report], scope: Scope) -> Iterable[Fault]:
        errors = (error for report in reports for error in report.errors if error.leak is None)
        real = (error for error in errors if not is_noise(error, scope))
        if scope.binary and scope.binary.has_other_allocator:
            real = (_as_written(error, scope) for error in real)
        yield from with_causes([(explain(error), error) for error in real], scope)
        yield from leak_faults(reports, scope)

    def notes(self, reports: Sequence[Report], scope: Scope) -> Iterable[Note]:
        return kept_by_libraries(reports, scope)

    def runs_on_save(self, program: Program) -> bool:
        return program.binary.sanitizer not in ("address", "thread")  # Their own tools run.

    def probe(self) -> Probe:
        from valgrind_lsp.tools.memcheck.probe import LeakProbe  # `show` starts no process.

        return LeakProbe()

    def needs_detail(self, result: Result) -> bool:
        return any(finding.lacks_origin for finding in result.findings)

    def with_detail(self, result: Result, detailed: Result) -> Result:
        twins = {(twin.kind, twin.location): twin for twin in detailed.findings}

        def with_origin(finding: Finding) -> Finding:
            twin = twins.get((finding.kind, finding.location))
            return replace(finding, related=twin.related) if twin else finding

        def is_artefact(finding: Finding) -> bool:
            return _may_be_artefact(finding) and (finding.kind, finding.location) not in twins

        ended_alike = len({(each.status, each.run.exit_code) for each in (result, detailed)}) == 1
        artefacts = list(filter(is_artefact, result.findings)) if ended_alike else []
        kept = (finding for finding in result.findings if finding not in artefacts)
        result = result.with_findings(with_origin(f) if f.lacks_origin else f for f in kept)
        if artefacts:
            places = (place_in_words(f.location) if f.location else "a library" for f in artefacts)
            result = result.with_notes([Unconfirmed(tuple(places))])
        return result.with_texts({**detailed.texts, **result.texts})


def _as_written(error: Error, scope: Scope) -> Error:
    """Valgrind names any one of the operators that share an address."""
    if error.kind != "MismatchedFree":
        return error

    def named(stack: Stack, operator: str | None) -> Stack:
        function = operator and (f"{operator}()" if " " in operator else operator)
        return (structs.replace(stack[0], function=function), *stack[1:]) if stack else ()

    allocator, releaser = operators_as_written(error, scope)
    details = tuple(Detail(each.text, named(each.stack, allocator)) for each in error.details)
    return structs.replace(error, stack=named(error.stack, releaser), details=details)


def _may_be_artefact(finding: Finding) -> bool:
    """While it lists blocks, Valgrind cannot recognise an `a && b` that an optimiser reordered."""
    if finding.kind != "UninitCondition" or not finding.stack or finding.stack[0].is_valgrind:
        return False
    return not is_unoptimised(Path(finding.stack[0].object or ""))
