"""Decode the names in a report that was made with `--demangle=no`, or by an old Valgrind."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.run.demangling import MANGLED, demangled


def with_names_decoded(result: Result) -> Result:
    """The findings keep their ids, so a baseline still matches."""
    names = demangled(set(_names_in(result)))
    if not names:
        return result

    def stack(frames: Stack) -> Stack:
        return tuple(
            structs.replace(f, function=names[f.function]) if f.function in names else f
            for f in frames
        )

    def prose(text: str) -> str:
        return MANGLED.sub(lambda m: short_name(names[m[0]]) if m[0] in names else m[0], text)

    def finding(old: Finding) -> Finding:
        related = (replace(r, message=prose(r.message), stack=stack(r.stack)) for r in old.related)
        return replace(
            old,
            message=prose(old.message),
            wording=prose(old.wording),
            stack=stack(old.stack),
            related=tuple(related),
        )

    if heap := result.heap:
        result = replace(result, measurement=heap.with_stacks(stack))
    elif profile := result.profile:
        functions = (f._replace(name=names.get(f.name, f.name)) for f in profile.functions)
        result = replace(result, measurement=replace(profile, functions=tuple(functions)))
    return result.with_findings(map(finding, result.findings))


def _names_in(result: Result) -> Iterator[str]:
    stacks = {*result.findings.stacks(), *(result.heap.stacks() if result.heap else ())}
    yield from (frame.function for stack in stacks for frame in stack if frame.function)
    if result.profile:
        yield from (function.name for function in result.profile.functions)
