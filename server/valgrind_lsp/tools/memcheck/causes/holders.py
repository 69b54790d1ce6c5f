"""Who asked for a leaked block: the first caller that does not simply hand it on to its own."""

from dataclasses import dataclass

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
    """Those of allocators, of their wrappers, and of constructors such as `json_object`."""
    scope, skip = evidence.scope, 0
    while True:
        rest = evidence.fault.stack[skip:]
        skip += frames_to_skip([rest], scope.ownership, scope.texts)[0]
        if (further := _followed(evidence, skip)[0]) == skip:
            return skip
        skip = further


def _followed(evidence: Evidence, skip: int) -> tuple[int, Holder | None]:
    stack, owns = evidence.fault.stack, evidence.scope.ownership.owns
    has_the_block = True
    for site in evidence.sites(stack, skip):
        call = site.call or code.only_call(site.file.syntax.nodes_on(site.line))
        if call is None:
            break
        has_the_block &= _gives_the_block(site, call, evidence)
        holder = _holder(evidence, site, call, has_the_block)
        if not (holder.returns_it and any(map(owns, stack[site.depth + 1 : site.depth + 2]))):
            return skip, holder
        skip = site.depth + 1
        has_the_block &= _is_returned_itself(holder)
    return skip, None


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
