"""Unset bytes that are written out. A stream reports them only when it is flushed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace
from tree_sitter import Node

from valgrind_lsp.model.finding import Cause, Repair, Step
from valgrind_lsp.model.words import counted, listed
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.syntax import text_of
from valgrind_lsp.system.debug_types import Type
from valgrind_lsp.tools.memcheck.addresses import Region
from valgrind_lsp.tools.memcheck.causes.evidence import Evidence, Site
from valgrind_lsp.tools.memcheck.causes.pointer_uses import mentions

_DIRECT = {"fwrite": 0, "write": 1, "pwrite": 1, "send": 1, "sendto": 1}  # Where the data is.
_ADDS_NOTHING = ("fclose", "ferror", "feof", "ftell", "perror")
_ADDS_TEXT = ("fputs", "fprintf")
_FLUSHES = ("fflush", "fseek", "rewind")
_FILLS_TEXT = ("strcpy", "strncpy", "sprintf", "snprintf")
_BRANCHES = ("if_statement", "switch_statement", "conditional_expression", *code.LOOPS)
_MAX_ELEMENTS = 4096


@dataclass(frozen=True, slots=True)
class _Output:
    call: Node
    data: Node
    offset: int | None = None  # Of the first unset byte in the data.


@dataclass(frozen=True, slots=True)
class _Hole:
    start: int
    end: int
    after: str  # The member before it.


def unset_output(evidence: Evidence) -> Cause | None:
    """An unset member or unset padding that is given to `fwrite`, `write` or `send`.

    A stream reports it only when it is flushed, so the finding moves to the `fwrite` if the run
    shows which it was. For padding, the fix clears a local struct whose every member is set.
    """
    if not any("doallocate" in (frame.function or "") for frame in evidence.address.stack):
        here = evidence.here
        if here is None or (call := here.call) is None or code.called(call) not in _DIRECT:
            return None
        data = code.arguments(call)[_DIRECT[code.called(call)] :]
        return _unset_part(evidence, here, _Output(call, data[0])) if data else None
    # The block is the stream's buffer, which was allocated by the first write to it.
    site = evidence.site(evidence.address.stack)
    if site is None:
        return None
    if (output := _culprit(evidence, site)) is None:
        if (only := _only_raw_write(evidence, site)) is None:
            return None
        site, output = only
    cause = _unset_part(evidence, site, output) or Cause(
        f"{code.quoted(_object(output.data))} has bytes that were never set"
    )
    here, steps = evidence.here, cause.steps
    if here and here.call != output.call:
        flush = here.step("the stream passes them to the system here", here.call)
        steps += (replace(flush, is_later=True),)
    return replace(cause, steps=steps, mark=site.file.step("", output.call))


def _culprit(evidence: Evidence, site: Site) -> _Output | None:
    """The `fwrite` that put the first unset byte in the buffer."""
    first = site.call
    if (
        first is None
        or code.called(first) not in ("fwrite", *_ADDS_TEXT)
        or not code.arguments(first)
    ):
        return None
    stream = code.arguments(first)[0 if code.called(first) == "fprintf" else -1]
    variable = code.variable_of(stream)
    uses = [n for n in mentions(stream, site.function) if n.start_byte > first.start_byte]
    holders = (n.parent.parent for n in uses if n.parent and n.parent.type == "argument_list")
    calls = [call for call in holders if call and code.called(call) not in _ADDS_NOTHING]
    writes = [
        call for call in calls if code.called(call) == "fwrite" and len(code.arguments(call)) == 4
    ]
    is_private = (
        code.called(code.only_value(stream)) == "fopen"
        and variable is not None
        and not any(code.destination_of(use) or code.is_returned(use) for use in uses)
        and all(call in writes or _is_harmless(call) for call in calls)
    )
    was_flushed = any(code.called(call) in _FLUSHES for call in calls)
    located = None if was_flushed else _at_offset(evidence, site, calls)
    if is_private and len(writes) == 1:
        return located or _Output(writes[0], code.arguments(writes[0])[0])
    # The buffer may have been filled more than once, so the offset alone proves too little.
    return located if located and _hole_at(evidence, site, located) else None


def _only_raw_write(evidence: Evidence, first: Site) -> tuple[Site, _Output] | None:
    """If the run had just one way to put unexamined bytes in a stream, that is it."""
    files = evidence.files_with(r"fwrite|putc|%c") if evidence.scope.is_own_run else []
    ways = [
        (file, node)
        for file in files
        for node in code.descendants(file.syntax.root, "call_expression", "preproc_arg")
        if _may_write_raw_bytes(node) and evidence.may_have_run(file, node)
    ]
    if len(ways) != 1 or code.called(ways[0][1]) != "fwrite":
        return None
    ((file, call),) = ways
    if (function := code.enclosing(call, *code.FUNCTIONS)) is None:
        return None
    stack = (*first.stack, *file.step("", call).stack)
    site = Site(file, code.line_of(call), function, stack, "fwrite")
    return site, _Output(call, code.arguments(call)[0])


def _may_write_raw_bytes(node: Node) -> bool:
    if node.type == "preproc_arg":
        return bool(re.search(r"fwrite|putc|%c", text_of(node)))
    name, given = code.called(node), list(map(code.bare, code.arguments(node)))
    if "fwrite" in name or "putc" in name:
        return bool(given) and not given[0].type.endswith("literal")
    return any(each.type == "string_literal" and "%c" in text_of(each) for each in given)


def _is_harmless(call: Node) -> bool:
    """Formatting examines each value, and so reports an unset one itself. Only `%c` does not."""
    return code.called(call) in (*_ADDS_TEXT, *_FLUSHES) and "%c" not in text_of(call)


def _at_offset(evidence: Evidence, site: Site, calls: list[Node]) -> _Output | None:
    """Add up the writes, for as long as their sizes and their order are certain."""
    offset = evidence.address.offset
    if evidence.address.region is not Region.BLOCK or not calls:
        return None
    for call in calls:
        given = code.arguments(call)
        if code.called(call) != "fwrite" or len(given) != 4:
            return None
        output, size = _Output(call, given[0], offset), _size(evidence, site, given[1:3])
        if size is None:  # Its first element, at least, comes next.
            return (
                output
                if call == calls[-1] or offset < _element_size(evidence, site, output)
                else None
            )
        if offset < size:
            return output
        if code.enclosing(call, *code.LOOPS) or _is_conditional(call, calls[0]):
            return None
        offset -= size
    return None


def _is_conditional(call: Node, first: Node) -> bool:
    def block(node: Node) -> Node | None:
        statement = code.enclosing(node, "expression_statement", "declaration", "if_statement")
        return statement.parent if statement else None

    return call != first and block(call) != block(first)


def _element_size(evidence: Evidence, site: Site, output: _Output) -> int:
    kind = evidence.type_of(output.data, site)
    return kind.element.size if kind and kind.element else 0


def _size(evidence: Evidence, site: Site, arguments: list[Node]) -> int | None:
    product = 1
    for factor in (each for argument in arguments for each in code.split_at(argument, "*")):
        number = code.number_in(factor)
        if factor.type == "sizeof_expression":
            kind = evidence.type_of(code.operands(factor)[-1], site)
            number = kind.size if kind else None
        if not number:
            return None
        product *= number
    return product


def _object(data: Node) -> Node:
    data = code.bare(data)
    return code.operands(data)[0] if code.operator_of(data) == "&" else data


def _record(evidence: Evidence, site: Site, output: _Output) -> Type | None:
    kind = evidence.type_of(output.data, site)
    record = kind.element if kind else None
    while record and record.element and not record.is_pointer:
        record = record.element
    return record if record and record.members and record.is_plain else None


def _holes(kind: Type, start: int = 0, name: str = "") -> Iterator[_Hole]:
    if kind.element and kind.element.members and not kind.is_pointer:
        for index in range(min(kind.size // kind.element.size, _MAX_ELEMENTS)):
            yield from _holes(kind.element, start + index * kind.element.size, f"{name}[{index}]")
    ends = [*(member.offset for member in kind.members[1:]), kind.size]
    for member, end in zip(kind.members, ends, strict=False):
        path = f"{name}.{member.name}".lstrip(".")
        yield from _holes(member.type, start + member.offset, path)
        if (used := member.offset + member.type.size) < end:
            yield _Hole(start + used, start + end, path)


def _hole_at(evidence: Evidence, site: Site, output: _Output) -> _Hole | None:
    if (record := _record(evidence, site, output)) is None:
        return None
    if output.offset is not None:
        return next((h for h in _holes(record) if h.start == output.offset % record.size), None)
    # With no offset, the padding is to blame if nothing else is left unset.
    whole = code.spelling(_object(output.data))
    is_filled = all(
        not member.type.members and _is_set(f"{whole}.{member.name}", site, output.call)
        for member in record.members
    )
    is_cleared = len(code.changes_of(whole, site.function)) > 1
    return next(_holes(record), None) if is_filled and not is_cleared else None


def _is_set(member: str, site: Site, call: Node) -> bool:
    changes = code.changes_of(member, site.function)
    return any(code.assigned_value(each) and each.end_byte < call.start_byte for each in changes)


def _unset_part(evidence: Evidence, site: Site, output: _Output) -> Cause | None:
    """A member matters more than the padding, and clearing the struct would hide it."""
    whole, record = _object(output.data), _record(evidence, site, output)
    variable = code.variable_of(whole)
    filling = _filling(site, variable, output.call) if variable else None
    if not (variable and record and filling is not None):
        return _padding(evidence, site, output, None)
    members = list(_leaves(record))
    unset = [n for n in members if not any(f"{n}.".startswith(f"{each}.") for each in filling)]
    if unset:
        names = listed(f"`{text_of(whole)}{'[]' if variable.shape else ''}.{n}`" for n in unset)
        step = site.file.step(f"{code.quoted(whole)} is declared here", variable.name)
        sentence = f"{names} {'is' if len(unset) == 1 else 'are'} never set"
        return Cause(sentence, "Give each member a value before the struct is written.", (step,))
    is_filled = all(map(filling.get, members))
    return _padding(evidence, site, output, _clearing(site, variable) if is_filled else None)


def _leaves(kind: Type, name: str = "") -> Iterator[str]:
    for member in kind.members:
        path = f"{name}.{member.name}".lstrip(".")
        yield from _leaves(member.type, path) if member.type.members else [path]


def _filling(site: Site, variable: code.Variable, call: Node) -> dict[str, bool] | None:
    """The members that the function names, each with whether it surely sets it before the call.

    Only for a local with no initialiser, which is filled one member at a time.
    """
    declaration = variable.declaration
    is_bare = variable.declarator.type != "init_declarator" and variable.shape in ("", "[]")
    if not (variable.is_local and is_bare and declaration.parent) or variable.is_parameter:
        return None
    members: dict[str, bool] = {}
    for use in mentions(variable.name, site.function):
        if code.contains(call, use) or code.enclosing(use, "sizeof_expression"):
            continue
        place, names = use.parent if variable.shape and use.parent else use, []
        while place.parent and code.operator_of(place.parent) == ".":
            place = place.parent
            names.append(text_of(place.children[-1]))
        if not names:
            return None
        outer = (n for n in code.ancestors(place) if not code.contains(n, call))
        is_sure = not variable.shape and not any(n.type in _BRANCHES for n in outer)
        user = place.parent or place
        is_assigned = user.children[0] == place and code.operator_of(user) == "="
        is_set = is_assigned or code.called(user.parent or user) in _FILLS_TEXT
        name = ".".join(names)
        is_earlier = place.start_byte < call.start_byte
        members[name] = members.get(name, False) or (is_sure and is_set and is_earlier)
    return members


def _padding(
    evidence: Evidence, site: Site, output: _Output, repair: Repair | None
) -> Cause | None:
    if (hole := _hole_at(evidence, site, output)) is None:
        return None
    whole = _object(output.data)
    variable = code.variable_of(whole)
    steps: tuple[Step, ...] = ()
    if variable and not variable.is_parameter and "*" not in variable.shape:
        words = f"{code.quoted(whole)} is declared here, and its padding is never set"
        steps = (site.file.step(words, variable.name),)
    return Cause(
        f"{code.quoted(whole)} has {counted(hole.end - hole.start, 'byte')} of unset padding "
        f"after `{hole.after}`",
        "Write its members one by one. If each of them is set, you can instead clear the whole "
        "struct with `memset` first.",
        steps,
        repair,
    )


def _clearing(site: Site, variable: code.Variable) -> Repair:
    declaration, name = variable.declaration, text_of(variable.name)
    text = f"{site.file.gap_before(declaration)}memset(&{name}, 0, sizeof {name});"
    end = declaration.end_byte
    after, row = declaration.next_sibling, declaration.end_point[0]
    if after and after.type == "comment" and after.start_point[0] == row and text[0] == "\n":
        end = after.end_byte
    edit = end, end, text
    return site.file.repair(f"Clear {name} with memset", site.function, edit, header="string.h")
