"""A block released twice, or by the wrong one of `free`, `delete` and `delete[]`."""

import re

from tree_sitter import Node

from valgrind_lsp.model.finding import Cause, Repair
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.syntax import text_of
from valgrind_lsp.tools.memcheck.addresses import allocator_in, releaser_for
from valgrind_lsp.tools.memcheck.causes.evidence import Evidence, Site
from valgrind_lsp.tools.memcheck.causes.flow import has_labels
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
    pointer = code.released_by(release)
    if pointer is None or used != allocator_in(here.stack) or used == needed:
        return None
    if pointer.type not in _PLACES or not _has_one_family(pointer, here, evidence):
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


def _has_one_family(pointer: Node, here: Site, evidence: Evidence) -> bool:
    """The same line may release other blocks rightly, and those the tool does not report."""
    name = code.last_name(pointer)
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
            if (
                destination
                and destination != value
                and code.last_name(destination).text == name.text
            ):
                if value.type == "conditional_expression":
                    return False
                if not code.is_null(value):
                    families.add(code.called(value) or code.spelling(value))
    return len(families) == 1
