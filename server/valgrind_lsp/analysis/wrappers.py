"""Functions such as `xmalloc`, whose callers are the ones that really allocate."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.source.text import line_at

_ALLOCATOR_NAME = re.compile(r"(?i)alloc|(str|mem)n?dup|operator new")
_CALLERS_IF_SO_NAMED, _CALLERS_OTHERWISE = 2, 3
_SIZEOF = r"sizeof\s*(\([^()]*\)|\*?\w+)"
_MAX_LINES = 20
_MAX_NESTING = 4


def frames_to_skip(stacks: Sequence[Stack], ownership: Ownership, texts: Texts) -> list[int]:
    """For each stack, how many of its innermost frames are an allocator or a wrapper of one."""
    skipped = [0] * len(stacks)
    tops = [tuple(islice(filter(ownership.owns, stack), _MAX_NESTING + 1)) for stack in stacks]
    pending = [index for index, top in enumerate(tops) if len(top) > 1]
    for nesting in range(_MAX_NESTING):
        by_frame: dict[Frame, list[int]] = defaultdict(list)
        for index in pending:
            by_frame[tops[index][0]].append(index)
        # A template's instances are several frames on one line.
        by_line: dict[Location | None, list[int]] = defaultdict(list)
        for frame, users in by_frame.items():
            by_line[frame.location] += users
        before = list(skipped)
        for users in by_line.values():
            frame = tops[users[0]][0]
            callers = {caller.location for caller in {tops[index][1] for index in users}}
            if _is_wrapper(
                frame, len(callers), texts, wraps_a_wrapper=bool(nesting and skipped[users[0]])
            ):
                for index in users:
                    skipped[index] = stacks[index].index(tops[index][0], skipped[index]) + 1
                    tops[index] = tops[index][1:]
        if skipped == before:
            break
        pending = [index for index in pending if len(tops[index]) > 1]
    return skipped


def _is_wrapper(frame: Frame, callers: int, texts: Texts, *, wraps_a_wrapper: bool) -> bool:
    if _ALLOCATOR_NAME.search(base_name(frame.function or "")):
        # A wrapper's own wrapper, such as `xstrdup`, needs no more proof than its name.
        return wraps_a_wrapper or callers >= _CALLERS_IF_SO_NAMED
    return callers >= _CALLERS_OTHERWISE and _takes_a_size(frame.location, texts)


def _takes_a_size(location: Location | None, texts: Texts) -> bool:
    """Whether a short function allocates as much as one of its parameters says."""
    text = texts.get(location.path) if location else None
    syntax = syntax_of(location.path, text) if location and text else None
    if not (location and text and syntax):
        return False
    call = re.search(r"alloc\s*\((.*)\)", re.sub(_SIZEOF, "", line_at(text, location.line)))
    return call is not None and any(
        each.first_line <= location.line <= each.last_line < each.first_line + _MAX_LINES
        and not each.parameters.isdisjoint(
            re.findall(r"(?<![.>(])\b[A-Za-z_]\w*\b(?![.(]|->)", call[1])
        )
        for each in syntax.definitions
    )
