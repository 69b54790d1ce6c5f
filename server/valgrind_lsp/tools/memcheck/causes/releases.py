"""A block released twice, or by the wrong one of `free`, `delete` and `delete[]`."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from valgrind_lsp.model.finding import Cause, Repair
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.syntax import text_of
from valgrind_lsp.tools.memcheck.addresses import allocator_in, releaser_for
from valgrind_lsp.tools.memcheck.causes.evidence import Evidence, Site
from valgrind_lsp.tools.memcheck.causes.flow import has_labels
from valgrind_lsp.tools.memcheck.causes.pointer_uses import function_name

_MAX_STEPS = 4  # Through assignments, parameters and results.
_PLACES = ("identifier", "field_expression", "subscript_expression")
_ACCESSES = ("InvalidRead", "InvalidWrite")
_ALLOCATORS = ("malloc", "calloc", "strdup", "strndup", "operator new", "operator new[]")
# An object that is built or destroyed by hand needs more than another spelling.
_BY_HAND = r"\bnew\s*\((?!std::nothrow)|(->|\.)\s*~"


def wrong_family(evidence: Evidence) -> Cause | None:
    """The wrong one of `free`, `delete` and `delete[]`.

    The fix uses the right one. There is none if it would skip a destructor, if the line may release
    other blocks rightly, or if a single object is used as an array.
    """
    here, origin = evidence.here, evidence.site(evidence.address.stack)
    release, allocation = here.call if here else None, origin.call if origin else None
    if not (here and origin and release and allocation) or evidence.files_with(_BY_HAND):
        return None
    used = code.called(release).removeprefix("operator ")
    needed = releaser_for(allocator_in(origin.stack) or "")
    pointer = code.released_by(release)
    if pointer is None or used != allocator_in(here.stack) or used == needed:
        return None
    if pointer.type not in _PLACES or not _has_one_family(pointer, evidence):
        advice = "If this line also releases blocks of another kind, first allocate them all alike."
        return Cause(advice=advice)
    # In `new int(n)` with `delete[]`, it may be the `new` that is wrong.
    if any(each.overrun > 0 for each in evidence.on_its_block if each.fault.kind in _ACCESSES):
        return None
    if needed == "delete" and _is_used_as_array(pointer, here.function):
        return None
    if needed == "free" and not _has_no_destructor(pointer, here, evidence):
        return None
    replacement = (
        f"free({text_of(pointer)})" if needed == "free" else f"{needed} {text_of(pointer)}"
    )
    edit = release.start_byte, release.end_byte, replacement
    header = "stdlib.h" if needed == "free" and here.file != origin.file else None
    return Cause(
        repair=here.file.repair(f"Release it with {needed}", here.function, edit, header=header)
    )


def freed_twice(evidence: Evidence) -> Repair | None:
    """If the second release follows the first in the same block, with the very same pointer."""
    here, earlier = evidence.here, evidence.site(evidence.address.stack)
    first, second = (site and site.call and site.call.parent for site in (earlier, here))
    if not (here and first and second and first.parent and first.parent == second.parent):
        return None
    pointer = code.released_by(first.children[0])
    if pointer is None or code.spelling(first) != code.spelling(second):
        return None
    between = [
        n for n in first.parent.children if first.end_byte <= n.start_byte < second.start_byte
    ]
    name = text_of(code.root_of(pointer))
    variable = code.variable_of(pointer)
    if not (variable and variable.is_local and first.parent.type == "compound_statement"):
        return None
    if first.start_byte >= second.start_byte or has_labels(here.function):
        return None
    if any(name in re.findall(r"\w+", text_of(each)) for each in between if each.type != "comment"):
        return None
    title = f"Remove the second {text_of(second).removesuffix(';')}"
    return here.file.repair(title, here.function, here.file.removal(second))


def _has_no_destructor(pointer: Node, here: Site, evidence: Evidence) -> bool:
    """`free` would skip it, and a run need not show what is lost with it."""
    declared, kind = evidence.declaration_of(pointer), evidence.type_of(pointer, here)
    is_built_in = declared is not None and code.has_built_in_type(declared.declaration)
    return is_built_in or bool(kind and kind.element and kind.element.is_plain)


def _is_used_as_array(pointer: Node, function: Node) -> bool:
    nodes = code.descendants(function, "subscript_expression", "binary_expression")
    offsets = (each for each in nodes if code.operator_of(each) in (None, "+"))
    return any(code.spelling(code.operands(each)[0]) == code.spelling(pointer) for each in offsets)


def _has_one_family(pointer: Node, evidence: Evidence) -> bool:
    """The same line may release other blocks rightly, and those the tool does not report."""
    families = set(_origins(pointer, evidence, 0))
    return len(families) == 1 and families < set(_ALLOCATORS)


def _origins(value: Node, evidence: Evidence, depth: int) -> Iterator[str]:
    """The allocator of each block that it may stand for, with any input, or else `?`."""
    value = code.bare(value)
    if code.called(value) in _ALLOCATORS:
        yield code.called(value)
    elif not code.is_null(value):
        sources = list(_sources(value, evidence)) if depth < _MAX_STEPS else []
        yield from () if sources else "?"
        for each in sources:
            yield from _origins(each, evidence, depth + 1)


def _sources(value: Node, evidence: Evidence) -> Iterator[Node]:
    """What a function returns, what a parameter is given, or what a place is assigned."""

    def wherever(name: str, *types: str) -> Iterator[Node]:
        files = evidence.files_with(rf"\b{re.escape(name)}\b")
        return (node for file in files for node in code.descendants(file.syntax.root, *types))

    if value.type == "call_expression":
        for function in wherever(name := code.called(value), "function_definition"):
            returns = code.descendants(function, "return_statement")
            if function_name(function) == name:
                yield from (each for node in returns for each in code.operands(node))
    if value.type not in _PLACES:
        return
    name, variable = text_of(code.last_name(value)), code.variable_of(code.last_name(value))
    home = code.enclosing(value, *code.FUNCTIONS) if variable and variable.is_local else None
    if home and variable in (parameters := code.parameters_of(home)):
        callee, index = function_name(home) or "", parameters.index(variable)
        calls = (
            each for each in wherever(callee, "call_expression") if code.called(each) == callee
        )
        yield from (given for call in calls for given in code.arguments(call)[index : index + 1])
    for node in code.descendants(home) if home else wherever(name):
        place = code.destination_of(node) if node == code.bare(node) else None
        if place and place != node and _shape_of(place) == _shape_of(value):
            yield node


def _shape_of(place: Node) -> tuple[bytes | None, int]:
    """`a`, `a[i]` and `a[i][j]` are three different places."""
    depth, inner = 0, code.bare(place)
    while inner.type == "subscript_expression":
        depth, inner = depth + 1, code.bare(code.operands(inner)[0])
    return code.last_name(place).text, depth
