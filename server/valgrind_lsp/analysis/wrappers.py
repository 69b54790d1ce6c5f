"""Functions such as `xmalloc`, whose callers are the ones that really allocate."""

import re
from collections import defaultdict
from collections.abc import Sequence

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.stack import Location, Stack
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.source.text import line_at

_ALLOCATOR_NAME = re.compile(r"(?i)alloc|(str|mem)n?dup|operator new")
_CALLERS_IF_SO_NAMED, _CALLERS_OTHERWISE = 2, 3
_SIZEOF = r"sizeof\s*(\([^()]*\)|\*?\w+)"
_MAX_LINES = 20
_MAX_NESTING = 4


def frames_to_skip(stacks: Sequence[Stack], ownership: Ownership, texts: Texts) -> list[int]:
    """For each stack, how many of its innermost frames are an allocator or a wrapper of one."""
    own = [[i for i, frame in enumerate(stack) if ownership.owns(frame)] for stack in stacks]
    skipped = [0] * len(stacks)
    for nesting in range(_MAX_NESTING):
        through: dict[Location | None, list[int]] = defaultdict(list)
        for index, stack in enumerate(stacks):
            if len(own[index]) > 1:
                through[stack[own[index][0]].location].append(index)
        for users in through.values():
            frame = stacks[users[0]][own[users[0]][0]]
            callers = {stacks[index][own[index][1]].location for index in users}
            is_named = bool(_ALLOCATOR_NAME.search(base_name(frame.function or "")))
            # A wrapper's own wrapper, such as `xstrdup`, needs no more proof than its name.
            needed = (
                (1 if nesting and skipped[users[0]] else _CALLERS_IF_SO_NAMED)
                if is_named
                else _CALLERS_OTHERWISE
            )
            if len(callers) >= needed and (is_named or _takes_a_size(frame.location, texts)):
                for index in users:
                    skipped[index] = own[index].pop(0) + 1
    return skipped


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
