"""Match workspace-relative paths against the globs of the configuration."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def matches(relative: PurePosixPath, patterns: Iterable[str]) -> bool:
    """A pattern that names a folder matches everything below it."""
    return any(_compiled(pattern).fullmatch(str(relative)) for pattern in patterns)


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", re.sub(r"\*{3,}", "**", str(PurePosixPath(pattern))))
    body = "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
    return re.compile(".*" if pattern.rstrip("/") == "." else f"{body}(?:/.*)?", re.DOTALL)
