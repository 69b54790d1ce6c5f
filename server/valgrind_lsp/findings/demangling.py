"""Decode the C++ and Rust symbols in a result, with binutils' `c++filt`."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import replace

from msgspec import structs

from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Stack

MANGLED = re.compile(r"\b_(?:Z|R[CNMXYI])[\w$.]*\w", re.ASCII)

_RUST_HASHES = re.compile(r"::h[0-9a-f]{16}$|(?<=\w)\[[0-9a-f]{8,16}\]")
_PATIENCE_SECONDS = 30


def demangled(names: Iterable[str]) -> dict[str, str]:
    """Only those that could be decoded. A suffix such as `@plt` is kept."""
    symbols = {name: found[0] for name in names if (found := MANGLED.match(name))}
    if not symbols:
        return {}
    try:
        lines = subprocess.run(
            ["c++filt"],
            input="\n".join(symbols.values()) + "\n",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PATIENCE_SECONDS,
            check=True,
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):  # The report is still of use as it is.
        return {}
    return {
        name: _RUST_HASHES.sub("", line) + name.removeprefix(symbol)
        for (name, symbol), line in zip(symbols.items(), lines, strict=False)
        if line != symbol
    }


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
        decoded = profile.with_functions(lambda f: f._replace(name=names.get(f.name, f.name)))
        result = replace(result, measurement=decoded)
    return result.with_findings(map(finding, result.findings))


def _names_in(result: Result) -> Iterator[str]:
    stacks = {*result.findings.stacks(), *(result.heap.stacks() if result.heap else ())}
    yield from (frame.function for stack in stacks for frame in stack if frame.function)
    if result.profile:
        yield from (function.name for function in result.profile.functions)
