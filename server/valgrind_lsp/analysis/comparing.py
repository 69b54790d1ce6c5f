"""Which findings are new since an earlier result, perhaps one from another checkout."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.changes import NOT_REACHED
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.workspace.workspace import label

_LINE_NUMBER = re.compile(r"(?<=\w):\d+")

Key = Callable[[Finding, Path], object]


def compared(result: Result, earlier: Result) -> Result:
    """Mark the new findings. Each earlier finding matches at most one current finding."""
    unmatched, new = _comparable(earlier), _comparable(result)
    grown: set[int] = set()
    for key in _KEYS:
        waiting: dict[object, list[int]] = defaultdict(list)
        for index, finding in unmatched.items():
            waiting[key(finding, earlier.root)].append(index)
        for index, finding in list(new.items()):
            if alike := waiting[key(finding, result.root)]:
                known = unmatched.pop(alike.pop(0))
                del new[index]
                # A leak that gained a caller sits on the same line, but is another leak.
                if known.paths and Counter(finding.paths) - Counter(known.paths):
                    grown.add(index)
    # These leaks may have been one finding, before their function counted as a wrapper.
    spare = Counter(path for finding in earlier.findings for path in finding.paths)
    for index, finding in enumerate(result.findings):
        if index not in new:
            spare.subtract(finding.paths)
    for index, finding in list(new.items()):
        if finding.paths and all(spare[path] >= n for path, n in Counter(finding.paths).items()):
            spare.subtract(finding.paths)
            del new[index]
    findings = (
        f if f.kind == NOT_REACHED else replace(f, is_new=index in new or index in grown)
        for index, f in enumerate(result.findings)
    )
    saw_everything = result.status is Status.COMPLETED and not result.run.shard
    fixed = tuple(unmatched.values()) if saw_everything else ()
    return replace(result, findings=replace(result.findings, items=tuple(findings), fixed=fixed))


def _comparable(result: Result) -> dict[int, Finding]:
    """A line that did not run is no fault, so it is neither new nor fixed."""
    return {index: f for index, f in enumerate(result.findings) if f.kind != NOT_REACHED}


def _by_function(finding: Finding, root: Path) -> object:
    """An id changes when one of a finding's several callers goes away."""
    frames = (frame for frame in finding.stack if frame.location == finding.location)
    function = next(frames, None)
    if finding.path is None or function is None:
        return finding.id
    return finding.kind, label(finding.path, root), function.function


# From the surest match to the loosest.
_KEYS: tuple[Key, ...] = (
    lambda finding, _: (finding.id, _LINE_NUMBER.sub("", finding.message)),
    lambda finding, _: finding.id,
    _by_function,
)
