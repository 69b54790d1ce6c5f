"""A block released by the wrong one of `free`, `delete` and `delete[]`."""

import re

from tree_sitter import Node

from valgrind_lsp.model.finding import Cause
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.syntax import text_of
from valgrind_lsp.tools.memcheck.addresses import allocator_in, releaser_for
from valgrind_lsp.tools.memcheck.causes.evidence import Evidence, Site
from valgrind_lsp.tools.memcheck.causes.pointer_uses import function_name

_PLACES = ("identifier", "field_expression", "subscript_expression")
# An object that is built or destroyed by hand needs more than another spelling.
_BY_HAND = r"\bnew\s*\((?!std::nothrow)|(->|\.)\s*~"


def wrong_family(evidence: Evidence) -> Cause | None:
    """The message says what is wrong, so this only adds the repair."""
    here, origin = evidence.here, evidence.site(evidence.address.stack)
    release, allocation = here.call if here else None, origin.call if origin else None
    if not (here and origin and release and allocation) or evidence.files_with(_BY_HAND):
        return None
    used = code.called(release).removeprefix("operator ")
    needed = releaser_for(allocator_in(origin.stack) or "")
    given = code.arguments(release) if used == "free" else code.operands(release)
    if used != allocator_in(here.stack) or used in (needed, "realloc") or len(given) != 1:
        return None
    pointer = code.bare(given[0])
    if pointer.type not in _PLACES or not _has_one_family(pointer, here, evidence):
        return None
    declared = _declared_type(pointer, evidence)
    if needed == "free":
        if declared is None or "const" in text_of(declared.declaration):
            return None
        replacement = f"free({text_of(pointer)})"
    else:
        made = code.type_name(allocation.child_by_field_name("type"))
        if not (
            allocation.type == "new_expression" and declared and _holds(declared, made, pointer)
        ):
            return None
        replacement = f"{needed} {text_of(pointer)}"
    edit = release.start_byte, release.end_byte, replacement
    header = "stdlib.h" if needed == "free" and here.file != origin.file else None
    return Cause(
        repair=here.file.repair(f"Release it with {needed}", here.function, edit, header=header)
    )


def _holds(variable: code.Variable, made: str, pointer: Node) -> bool:
    """`delete` needs a pointer of the very type that `new` made, and not `void *` or a base."""
    if variable.type == "auto":
        value = code.assigned_value(variable.declarator)
        return value is not None and value.type == "new_expression"
    return variable.type == made and (
        variable.shape.startswith("*") or pointer.type != "identifier"
    )


def _last_name(pointer: Node) -> Node:
    while pointer.type == "subscript_expression":
        pointer = code.bare(code.operands(pointer)[0])
    return pointer.children[-1] if pointer.type == "field_expression" else pointer


def _declared_type(pointer: Node, evidence: Evidence) -> code.Variable | None:
    name = _last_name(pointer)
    if variable := code.variable_of(name):
        return variable
    members = [
        member
        for file in evidence.files_with(rf"\b{re.escape(text_of(name))}\b")
        for node in code.descendants(file.syntax.root, "field_declaration")
        for member in code.variables_in(node)
        if member.name.text == name.text
    ]
    return members[0] if len({(each.type, each.shape) for each in members}) == 1 else None


def _has_one_family(pointer: Node, here: Site, evidence: Evidence) -> bool:
    """The same line may release other blocks rightly, and those the tool does not report."""
    name = _last_name(pointer)
    variable = code.variable_of(name)
    if variable and variable.is_parameter:
        call = rf"\b{re.escape(function_name(here.function) or '')}\b"
        files = evidence.files_with(call)
        return sum(len(re.findall(call, text_of(file.syntax.root))) for file in files) == 2
    scopes = [here.function]
    if not (variable and variable.is_local):
        scopes = [f.syntax.root for f in evidence.files_with(rf"\b{re.escape(text_of(name))}\b")]
    families = set()
    for scope in scopes:
        for value in code.descendants(scope):
            destination = code.destination_of(value) if value == code.bare(value) else None
            if destination and destination != value and _last_name(destination).text == name.text:
                if value.type == "conditional_expression":
                    return False
                if not code.is_null(value):
                    families.add(code.called(value) or code.spelling(value))
    return len(families) == 1
