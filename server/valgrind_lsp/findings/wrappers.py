"""Functions such as `xmalloc`, whose callers are the ones that really allocate.

Invariant: only `allocators` and the source decide, never the other stacks of the run.
"""

import re
from collections.abc import Sequence
from functools import cache, partial

from tree_sitter import Node

from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model.case import matches
from valgrind_lsp.model.names import base_name, short_name
from valgrind_lsp.model.stack import Frame, Stack
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.languages import is_c_family
from valgrind_lsp.source.syntax import syntax_of, text_of

_ALLOCATOR_NAME = re.compile(r"(?i)alloc|(str|mem)n?dup|operator new")
_MAX_LINES = 20
_MAX_NESTING = 4


def frames_to_skip(stacks: Sequence[Stack], ownership: Ownership, texts: Texts) -> list[int]:
    """For each stack, how many of its innermost frames are an allocator or a wrapper of one."""
    is_wrapper = cache(partial(_is_wrapper, texts=texts))
    allocators = ownership.workspace.config.allocators

    def skipped(stack: Stack) -> int:
        own = [index for index, frame in enumerate(stack) if ownership.owns(frame)]
        inner = enumerate(stack[: own[-1]] if own and allocators else ())
        skip = max((at + 1 for at, frame in inner if _is_among(frame, allocators)), default=0)
        for index in [at for at in own[:-1] if at >= skip][:_MAX_NESTING]:
            if not is_wrapper(stack[index]):
                break
            skip = index + 1
        return skip

    return list(map(skipped, stacks))


def _is_among(frame: Frame, globs: Sequence[str]) -> bool:
    return any(matches(name(frame.function or "?"), globs) for name in (base_name, short_name))


def _is_wrapper(frame: Frame, texts: Texts) -> bool:
    if not (frame.path and frame.line and is_c_family(frame.path)):
        return False
    text = texts.get(frame.path)
    if not text or (syntax := syntax_of(frame.path, text)) is None:
        return False
    around = syntax.function_at(frame.line)
    is_short = around is not None and around.last_line - around.first_line < _MAX_LINES
    is_so_named = _ALLOCATOR_NAME.search(base_name(frame.function or ""))
    if not (is_so_named or is_short):
        return False
    calls = [node for node in syntax.nodes_on(frame.line) if node.type in code.CALLS]
    if around and is_so_named and not calls:  # An optimiser may give a call its function's line.
        calls = [n for line in around.lines for n in syntax.nodes_on(line) if n.type in code.CALLS]
    return any(
        _is_handed_back(call, function) if is_so_named else _only_passes_on_a_size(call, function)
        for call in calls
        if (function := code.enclosing(call, "function_definition"))
    )


def _is_handed_back(call: Node, function: Node) -> bool:
    """Whether the result is returned, or stored in what is returned or in `*parameter`."""
    if code.enclosing(call, "return_statement"):
        return True
    if (destination := code.destination_of(call)) is None:
        return False
    root = code.root_of(destination)
    if destination.type == "pointer_expression":
        variable = code.variable_of(root)
        return variable is not None and variable.is_parameter
    returns = code.descendants(function, "return_statement")
    return any(
        name.text == root.text and _is_returned_whole(name)
        for statement in returns
        for name in code.descendants(statement, "identifier")
    )


def _is_returned_whole(name: Node) -> bool:
    """As in `return p`, `return p + 1` and `return memcpy(p, ...)`, but not in `return p[0]`."""
    parent = code.dressed(name).parent
    if parent and parent.type == "argument_list" and parent.parent:
        return code.called(parent.parent) in ("memcpy", "memset", "strcpy")
    return parent is not None and (
        parent.type in ("return_statement", "conditional_expression")
        or code.operator_of(parent) == "+"
    )


def _only_passes_on_a_size(call: Node, function: Node) -> bool:
    """Whether the function returns a block as large as one of its parameters says."""
    if "alloc" not in code.called(call):
        return False
    destination = code.destination_of(call)
    is_whole = destination is None or destination.type == "identifier"
    sizes = {text_of(each.name) for each in code.parameters_of(function) if not each.shape}
    factors = (factor for each in code.arguments(call) for factor in code.split_at(each, "*"))
    fills_it = any(code.descendants(function, *code.LOOPS))
    return (
        is_whole
        and not fills_it
        and any(text_of(factor) in sizes for factor in factors)
        and _is_handed_back(call, function)
    )
