"""Write a result as JSON, and read it back."""

from typing import TYPE_CHECKING

import msgspec
from msgspec import UNSET

from valgrind_lsp.formats import result_schema as schema
from valgrind_lsp.formats.heap_json import read_heap, write_heap
from valgrind_lsp.formats.json_text import decoded
from valgrind_lsp.formats.parallelism_json import read_parallelism, write_regions, write_timeline
from valgrind_lsp.formats.places_json import (
    read_location,
    read_path,
    read_stack,
    write_location,
    write_stack,
)
from valgrind_lsp.model.finding import Finding, Related, Span
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Build, Result, Status, Tests, Unused
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import encodable

if TYPE_CHECKING:
    from valgrind_lsp.model.profile import Profile


def write_result(result: Result) -> bytes:
    document = schema.Result(
        schema=1,
        tool=result.tool,
        valgrind_version=result.valgrind_version,
        root=encodable(result.root),
        target=result.target and encodable(result.target),
        build=schema.Build(encodable(b.name), b.optimised) if (b := result.build) else UNSET,
        command=[encodable(word) for word in result.command],
        exit_code=result.exit_code,
        status=result.status,
        notes=[encodable(note) for note in result.remarks],
        findings=[_write_finding(finding) for finding in result.findings],
        fixed=UNSET if result.fixed is None else list(map(_write_finding, result.fixed)),
        suppressed=result.suppressed,
        unused_suppressions=[
            schema.Unused(encodable(each.name), **write_location(each.location))
            for each in result.unused
        ],
        tests=schema.Tests(t.ran, t.total, list(t.failed)) if (t := result.tests) else UNSET,
        regions=write_regions(result.parallelism) if result.parallelism else UNSET,
        timeline=write_timeline(result.parallelism) if result.parallelism else UNSET,
        heap=write_heap(result.heap) if result.heap else UNSET,
        profile=_write_profile(result.profile) if result.profile else UNSET,
    )
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"


def read_result(data: bytes) -> Result:
    try:
        return _read_result(decoded(data, schema.Result))
    except (msgspec.DecodeError, ValueError, LookupError) as error:
        raise Problem(f"it is not a valid JSON result: {error}") from None


def _read_result(document: schema.Result) -> Result:
    profile = None if document.profile is UNSET else _read_profile(document.profile)
    timeline = document.timeline
    run = None if timeline is UNSET else read_parallelism(document.regions or [], timeline)
    heap = None if document.heap is UNSET else read_heap(document.heap)
    has_problem = document.notes and document.status not in (Status.COMPLETED, Status.CRASHED)
    return Result(
        tool=document.tool,
        root=read_path(document.root),
        status=document.status,
        problem=document.notes[0] if has_problem else None,
        notes=tuple(document.notes[1:] if has_problem else document.notes),
        findings=tuple(map(_read_finding, document.findings)),
        profile=profile,
        heap=heap,
        parallelism=run,
        valgrind_version=document.valgrind_version,
        command=tuple(document.command),
        exit_code=document.exit_code,
        target=document.target,
        build=None if (b := document.build) is UNSET else Build(b.name, b.optimised),
        fixed=None if document.fixed is UNSET else tuple(map(_read_finding, document.fixed)),
        suppressed=document.suppressed,
        unused=tuple(
            Unused(u.name, Location(read_path(u.path), u.line))
            for u in document.unused_suppressions
        ),
        tests=None if (t := document.tests) is UNSET else Tests(t.ran, t.total, tuple(t.failed)),
    )


def _write_finding(finding: Finding) -> schema.Finding:
    return schema.Finding(
        id=finding.id,
        kind=finding.kind,
        severity=finding.severity,
        message=encodable(finding.message),
        **write_location(finding.location),
        column=finding.span.start + 1 if finding.span else (1 if finding.location else None),
        end_column=finding.span.end + 1 if finding.span else None,
        count=finding.count,
        bytes=UNSET if finding.bytes is None else finding.bytes,
        ranks=list(finding.ranks) or UNSET,
        call_paths=list(finding.paths) or UNSET,
        state=UNSET if finding.is_new is None else "new" if finding.is_new else "unchanged",
        stack=write_stack(finding.stack),
        related=[
            schema.Related(r.message, **write_location(r.location), stack=write_stack(r.stack))
            for r in finding.related
        ],
    )


def _read_finding(finding: schema.Finding) -> Finding:
    start, end = finding.column, finding.end_column
    return Finding(
        id=finding.id,
        kind=finding.kind,
        severity=finding.severity,
        message=finding.message,
        location=read_location(finding),
        span=Span(start - 1, end - 1) if start and end else None,
        stack=read_stack(finding.stack),
        related=tuple(
            Related(r.message, read_location(r), read_stack(r.stack)) for r in finding.related
        ),
        count=finding.count,
        bytes=None if finding.bytes is UNSET else finding.bytes,
        ranks=tuple(finding.ranks or ()),
        paths=tuple(finding.call_paths or ()),
        is_new=None if finding.state is UNSET else finding.state == "new",
    )


def _write_profile(profile: "Profile") -> schema.Profile:
    from valgrind_lsp.formats.profile_json import write_profile  # Imports NumPy.

    return write_profile(profile)


def _read_profile(document: schema.Profile) -> "Profile":
    from valgrind_lsp.formats.profile_json import read_profile  # Imports NumPy.

    return read_profile(document)
