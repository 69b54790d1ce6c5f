"""Write a result as JSON, and read it back."""

from itertools import chain, repeat
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, structs

from valgrind_lsp.formats import result_schema as schema
from valgrind_lsp.formats.limits import decoded, line_in
from valgrind_lsp.formats.measurements import reader_for
from valgrind_lsp.model.finding import Finding, Findings, Related, wording_of
from valgrind_lsp.model.notes import FrontEnd, Quoted, UnusedSuppression
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.reach import Reach
from valgrind_lsp.model.result import Build, CaseOutcome, Result, Run, Shard, Tests, Verdict
from valgrind_lsp.model.stack import Frame, Location, Span, Stack
from valgrind_lsp.model.status import Status
from valgrind_lsp.model.words import encodable
from valgrind_lsp.registry import MEASUREMENT_KINDS


def write_place(path: Path | None, line: int | None) -> dict[str, Any]:
    if path and path.is_absolute():
        return {"path": encodable(path), "line": line if line and line > 0 else None}
    return {
        "path": None,
        "line": None,
        "source": f"{encodable(path)}:{line or 0}" if path else UNSET,
    }


def read_path(text: str) -> Path:
    if not text.startswith("/"):
        raise ValueError(f"the path `{text[:80]}` is not absolute")
    return Path(text)


def read_place(item: schema.Placed) -> tuple[Path | None, int | None]:
    if item.source is not UNSET:
        path, _, line = item.source.rpartition(":")
        return Path(path), line_in(line)
    return read_path(item.path) if item.path else None, item.line


def write_stack(stack: Stack) -> list[schema.Frame]:
    return [schema.Frame(f.function, f.object, **write_place(f.path, f.line)) for f in stack]


def read_stack(frames: list[schema.Frame]) -> Stack:
    return tuple(Frame(frame.function, frame.object, *read_place(frame)) for frame in frames)


def write_location(location: Location | None) -> dict[str, Any]:
    return {"path": encodable(location.path), "line": location.line} if location else {}


def read_location(
    item: schema.Finding | schema.Related | schema.Site | schema.Place,
) -> Location | None:
    return Location(read_path(item.path), item.line) if item.path and item.line else None


def write_result(result: Result) -> bytes:
    run, findings = result.run, result.findings
    outline = schema.Outline(
        schema=1,
        tool=run.tool,
        tools=list(result.tools) if run.other_tools else UNSET,
        valgrind_version=run.valgrind_version,
        root=encodable(run.root),
        target=encodable(run.target) if run.target else None,
        build=schema.Build(encodable(run.build.name), run.build.optimised) if run.build else UNSET,
        command=[encodable(word) for word in run.command],
        exit_code=run.exit_code,
        status=result.status,
        notes=[encodable(remark) for remark in result.remarks(FrontEnd.COMMAND_LINE)],
        note_codes=[note.code for note in result.all_notes],
        findings=[_write_finding(finding) for finding in findings],
        fixed=UNSET if findings.fixed is None else list(map(_write_finding, findings.fixed)),
        suppressed=findings.suppressed,
        unused_suppressions=[
            schema.Unused(encodable(each.name), **write_location(each.location))
            for each in findings.unused
        ],
        tests=_write_tests(run.tests) if run.tests else UNSET,
        shard=schema.Shard(*run.shard) if run.shard else UNSET,
        totals=dict(run.totals) or UNSET,
        reach=_write_reach(run.reach) if run.reach else UNSET,
    )
    document = {key: value for key, value in structs.asdict(outline).items() if value is not UNSET}
    if result.measurement:
        document |= reader_for(result.measurement.kind).to_json(result.measurement)
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"


def read_result(data: bytes) -> Result:
    try:
        outline, sections = decoded(data, schema.Outline), decoded(data, dict[str, msgspec.Raw])
        measured = (
            reader_for(kind).from_json(data) for kind in MEASUREMENT_KINDS if kind in sections
        )
        parts = _read_run(outline), _read_verdict(outline), _read_findings(outline)
        return Result(*parts, next(measured, None))
    except (msgspec.DecodeError, ValueError, LookupError) as error:
        raise Problem(f"it is not a valid JSON result: {error}") from None


def _read_run(outline: schema.Outline) -> Run:
    build, tests = outline.build, outline.tests
    return Run(
        tool=outline.tool,
        other_tools=tuple(each for each in outline.tools or () if each != outline.tool),
        root=read_path(outline.root),
        target=outline.target,
        build=None if build is UNSET else Build(build.name, build.optimised),
        valgrind_version=outline.valgrind_version,
        command=tuple(outline.command),
        exit_code=outline.exit_code,
        tests=None if tests is UNSET else _read_tests(tests),
        shard=None if outline.shard is UNSET else _read_shard(outline.shard),
        totals=outline.totals or {},
        reach=None if outline.reach is UNSET else _read_reach(outline.reach),
    )


def _read_shard(shard: schema.Shard) -> Shard:
    if shard.part > shard.parts:
        raise ValueError(f"there is no shard {shard.part}/{shard.parts}")
    return Shard(shard.part, shard.parts)


def _write_tests(tests: Tests) -> schema.Tests:
    failed, names = list(map(encodable, tests.failed)), list(map(encodable, tests.names))
    return schema.Tests(
        tests.ran,
        tests.total,
        failed,
        names or (UNSET if tests.ran else []),
        tests.unaffected or UNSET,
        {encodable(name): dict(cost) for name, cost in tests.costs.items()} or UNSET,
        [
            schema.Case(encodable(test), encodable(name), status)
            for test, name, status in tests.cases
        ],
    )


def _read_tests(tests: schema.Tests) -> Tests:
    names, costs = tuple(tests.names or ()), tests.costs or {}
    counts = tests.ran, tests.total, tuple(tests.failed), names, tests.unaffected or 0
    return Tests(*counts, costs, tuple(CaseOutcome(c.test, c.name, c.status) for c in tests.cases))


def _write_reach(reach: Reach) -> schema.Reach:
    return schema.Reach(
        [
            schema.FileReach(
                encodable(path),
                sorted(reach.reached.get(path, ())),
                sorted(reach.unreached.get(path, ())),
            )
            for path in reach.paths()
        ]
    )


def _read_reach(reach: schema.Reach) -> Reach:
    return Reach(
        {read_path(file.path): frozenset(file.reached) for file in reach.files},
        {read_path(file.path): frozenset(file.unreached) for file in reach.files},
    )


def _read_verdict(outline: schema.Outline) -> Verdict:
    codes = chain(outline.note_codes, repeat(Quoted("").code))  # An earlier release wrote none.
    notes = tuple(map(Quoted, outline.notes, codes))
    if notes and outline.status not in (Status.COMPLETED, Status.CRASHED):
        return Verdict(outline.status, notes[0], notes[1:])
    return Verdict(outline.status, None, notes)


def _read_findings(outline: schema.Outline) -> Findings:
    return Findings(
        items=tuple(map(_read_finding, outline.findings)),
        fixed=None if outline.fixed is UNSET else tuple(map(_read_finding, outline.fixed)),
        suppressed=outline.suppressed,
        unused=tuple(
            UnusedSuppression(each.name, Location(read_path(each.path), each.line))
            for each in outline.unused_suppressions
        ),
    )


def _write_finding(finding: Finding) -> schema.Finding:
    return schema.Finding(
        id=finding.id,
        kind=finding.kind,
        tool=finding.tool or UNSET,
        severity=finding.severity,
        message=encodable(finding.message),
        **write_location(finding.location),
        column=finding.span.start + 1 if finding.span else (1 if finding.location else None),
        end_column=finding.span.end + 1 if finding.span else None,
        count=finding.count,
        bytes=UNSET if finding.bytes is None else finding.bytes,
        fatal=finding.is_fatal or UNSET,
        ranks=list(finding.ranks) or UNSET,
        tests=list(map(encodable, finding.tests)) or UNSET,
        cases=list(map(encodable, finding.cases)) or UNSET,
        call_paths=list(finding.paths) or UNSET,
        shape=finding.shape or UNSET,
        state=UNSET if finding.is_new is None else "new" if finding.is_new else "unchanged",
        stack=write_stack(finding.stack),
        related=[
            schema.Related(
                r.message,
                **write_location(r.location),
                stack=write_stack(r.stack),
                later=r.is_later or UNSET,
            )
            for r in finding.related
        ],
        advice=encodable(finding.advice) or UNSET,
    )


def _read_finding(finding: schema.Finding) -> Finding:
    start, end = finding.column, finding.end_column
    size, ranks = None if finding.bytes is UNSET else finding.bytes, tuple(finding.ranks or ())
    return Finding(
        id=finding.id,
        kind=finding.kind,
        tool=finding.tool or None,
        severity=finding.severity,
        message=finding.message,
        location=read_location(finding),
        span=Span(start - 1, end - 1) if start and end else None,
        stack=read_stack(finding.stack),
        related=tuple(
            Related(r.message, read_location(r), read_stack(r.stack), is_later=bool(r.later))
            for r in finding.related
        ),
        count=finding.count,
        bytes=size,
        ranks=ranks,
        wording=wording_of(finding.message, finding.count, size, ranks),
        advice=finding.advice or "",
        is_fatal=bool(finding.fatal),
        tests=tuple(finding.tests or ()),
        cases=tuple(finding.cases or ()),
        paths=tuple(finding.call_paths or ()),
        shape=finding.shape or None,
        is_new=None if finding.state is UNSET else finding.state == "new",
    )
