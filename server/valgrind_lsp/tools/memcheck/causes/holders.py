"""Who asked for a leaked block: the first caller that does not simply hand it on to its own."""

import re
from dataclasses import dataclass
from itertools import pairwise

from tree_sitter import Node

from valgrind_lsp.findings.wrappers import frames_to_skip
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.syntax import text_of
from valgrind_lsp.tools.memcheck.addresses import CLOSERS
from valgrind_lsp.tools.memcheck.causes.evidence import Evidence, Site
from valgrind_lsp.tools.memcheck.causes.flow import Fate, fate_of
from valgrind_lsp.tools.memcheck.causes.pointer_uses import Use, mentions, use_of

_STANDARD = ("malloc", "calloc", "strdup", "strndup", "operator new", "operator new[]", *CLOSERS)


@dataclass(frozen=True, slots=True)
class Holder:
    site: Site
    call: Node
    has_the_block: bool  # The call's value is the block itself, and not something that owns it.
    pointer: code.Variable | None = None  # The local that takes it.
    fate: Fate | None = None

    @property
    def returns_it(self) -> bool:
        """On every way out that this run may have taken."""
        declarator = self.site.function.child_by_field_name("declarator")
        is_plain = declarator is not None and declarator.type == "function_declarator"
        if is_plain and code.has_built_in_type(self.site.function):  # As `asprintf` gives a length.
            return False
        if (fate := self.fate) is None:
            return code.is_returned(code.dressed(self.call))
        is_lost = fate.overwrites or fate.exits
        return Use.RETURNED in fate.uses and Use.COPIED not in fate.uses and not is_lost


def holder_of(evidence: Evidence) -> Holder | None:
    """None if the source does not show it."""
    return _followed(evidence, 0)[1]


def frames_above_holder(evidence: Evidence) -> int:
    """Those of allocators, wrappers, constructors such as `json_object`, buffers and builders."""
    scope, skip = evidence.scope, 0
    while True:
        rest = evidence.fault.stack[skip:]
        skip += frames_to_skip([rest], scope.ownership, scope.texts)[0]
        further, holder = _followed(evidence, skip)
        if further == skip:
            break
        skip = further
    if holder and (above := _frames_of_container(evidence, holder)):
        return above
    return _frames_of_builders(evidence, skip) or skip


def _frames_of_builders(evidence: Evidence, skip: int) -> int:
    """Those that build a tree all return one type. Their caller leaks it if it drops the result."""
    sites = list(evidence.sites(evidence.fault.stack, skip))
    for builder, caller in pairwise(sites):
        made = _returned_struct(builder.function)
        if not made or made != _returned_struct(sites[0].function) or _may_lose(evidence, builder):
            break
        if caller.depth == builder.depth + 1 and _drops(evidence, caller):
            return caller.depth
    return 0


def _returned_struct(function: Node) -> str | None:
    """The type to which it returns a pointer."""
    declarator = function.child_by_field_name("declarator")
    if declarator is None or declarator.type != "pointer_declarator":
        return None
    is_struct = not code.has_built_in_type(function)
    return code.type_name(function.child_by_field_name("type")) if is_struct else None


def _may_lose(evidence: Evidence, site: Site) -> bool:
    """A pointer that is lent and then overwritten, as in `tree = node(tree)`, is not lost."""
    if (call := _call_at(site)) is None:
        return False
    if (parent := code.dressed(call).parent) and parent.type == "expression_statement":
        return True
    fate = _holder(evidence, site, call, has_the_block=True).fate
    return fate is not None and bool(fate.exits or (fate.overwrites and Use.LENT not in fate.uses))


def _drops(evidence: Evidence, site: Site) -> bool:
    """Whether a local takes the call's result, and is only ever read through."""
    holder = _holder(evidence, site, site.call, has_the_block=True) if site.call else None
    if not (holder and holder.pointer and holder.has_the_block):
        return False
    return not evidence.is_in_a_macro(holder.pointer.name, site.function) and all(
        use_of(each) in (Use.HARMLESS, Use.OVERWRITTEN) or _is_lent_as_const(each, evidence)
        for each in mentions(holder.pointer.name, site.function)
    )


def _is_lent_as_const(name: Node, evidence: Evidence) -> bool:
    call = code.enclosing(name, "call_expression")
    if use_of(name) is not Use.LENT or call is None or name not in code.arguments(call):
        return False
    callee, position = code.called(call), code.arguments(call).index(name)
    taken = [
        text_of(parameter)
        for file in evidence.files_with(rf"\b{re.escape(callee)}\s*\(")
        for heading in code.descendants(file.syntax.root, "function_declarator")
        if text_of(heading.children[0]) == callee
        for parameter in code.operands(heading.children[1])[position : position + 1]
    ]
    return bool(taken) and all(re.match(r"[^*]*\bconst\b", each) for each in taken)


def _frames_of_container(evidence: Evidence, holder: Holder) -> int:
    """A buffer that grows inside `append(buffer, ...)` was asked for by whoever has the buffer."""
    site, skip = holder.site, 0
    if (member := _grown_member(site, holder.call)) is None:
        return 0
    container = _pointer_parameter(code.root_of(member), site)
    for caller in evidence.sites(evidence.fault.stack, site.depth + 1):
        if container is None or caller.depth != site.depth + 1:
            break
        position, skip = code.parameters_of(site.function).index(container), caller.depth
        given = code.arguments(caller.call)[position:] if caller.call else ()
        if not given or _assignments_to(member, caller) > _frees_of(member, caller):
            break
        site, container = caller, _pointer_parameter(given[0], caller)
    return skip


def _grown_member(site: Site, call: Node) -> Node | None:
    """As in `realloc(b->data, size)`, unless nothing frees `data`: that is then the fault."""
    if "realloc" not in code.called(call).lower():
        return None
    freed = {
        text_of(code.last_name(given))
        for each in code.descendants(site.file.syntax.root, "call_expression")
        if "free" in code.called(each).lower() and not code.contains(site.function, each)
        for given in code.arguments(each)
    }
    for given in code.arguments(call):
        for member in code.descendants(given, "field_expression"):
            if _assignments_to(member, site) == 1 and text_of(code.last_name(member)) in freed:
                return member
    return None


def _assignments_to(member: Node, site: Site) -> int:
    """Of any object. All but the one that stores the grown block may lose it."""
    assignments = code.descendants(site.function, "assignment_expression")
    places = (code.bare(each.children[0]) for each in assignments)
    members = (each.children[-1].text for each in places if each.type == "field_expression")
    return list(members).count(member.children[-1].text)


def _frees_of(member: Node, site: Site) -> int:
    """Each excuses one assignment, as in `free(b->data); b->data = NULL;`."""
    calls = code.descendants(site.function, "call_expression")
    freed = (given for c in calls if code.called(c) == "free" for given in code.arguments(c))
    return [text_of(code.last_name(each)) for each in freed].count(text_of(member.children[-1]))


def _pointer_parameter(expression: Node, site: Site) -> code.Variable | None:
    """If it still has the value that the caller gave it."""
    variable = code.variable_of(code.bare(expression))
    if not (variable and variable.shape and variable in code.parameters_of(site.function)):
        return None
    return None if code.changes_of(text_of(variable.name), site.function) else variable


def _followed(evidence: Evidence, skip: int) -> tuple[int, Holder | None]:
    stack, owns = evidence.fault.stack, evidence.scope.ownership.owns
    has_the_block = True
    for site in evidence.sites(stack, skip):
        if (call := _call_at(site)) is None:
            break
        has_the_block &= _gives_the_block(site, call, evidence)
        holder = _holder(evidence, site, call, has_the_block)
        if not (holder.returns_it and any(map(owns, stack[site.depth + 1 : site.depth + 2]))):
            return skip, holder
        skip = site.depth + 1
        has_the_block &= _is_returned_itself(holder)
    return skip, None


def _call_at(site: Site) -> Node | None:
    return site.call or code.only_call(site.file.syntax.nodes_on(site.line))


def _holder(evidence: Evidence, site: Site, call: Node, has_the_block: bool) -> Holder:
    name = code.destination_of(call)
    pointer = code.variable_of(name) if name else None
    if not (pointer and pointer.is_local and code.contains(site.function, pointer.name)):
        return Holder(site, call, has_the_block)
    is_plain = "*" in pointer.shape or (pointer.type == "auto" and code.called(call) in _STANDARD)
    changes = code.changes_of(text_of(pointer.name), site.function)
    has_alias = code.is_assigned_twice(call) or any(c.type == "pointer_expression" for c in changes)
    if has_alias or "&" in pointer.shape or "[]" in pointer.shape:
        return Holder(site, call, has_the_block=False)
    fate = fate_of(call, pointer, site.function, evidence.lines_not_run(site.file.path))
    return Holder(site, call, has_the_block and is_plain, pointer, fate)


def _gives_the_block(site: Site, call: Node, evidence: Evidence) -> bool:
    name = code.called(call)
    if site.stack != evidence.fault.stack:  # The function that it calls has returned the block.
        return name == site.callee
    return name in _STANDARD and call == site.call and name in site.callee


def _is_returned_itself(holder: Holder) -> bool:
    """As it is, with no other function having seen it."""
    if holder.pointer is None or holder.fate is None:
        return True
    names = mentions(holder.pointer.name, holder.site.function)
    returned = (each for each in names if use_of(each) is Use.RETURNED)
    is_whole = all(code.is_returned(code.dressed(each)) for each in returned)
    return is_whole and Use.LENT not in holder.fate.uses
