"""A leak whose last pointer was overwritten, or left behind by a `return`."""

from tree_sitter import Node

from valgrind_lsp.model.finding import Cause, Repair
from valgrind_lsp.model.words import listed
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.syntax import text_of
from valgrind_lsp.tools.memcheck.addresses import allocator_in, releaser_for
from valgrind_lsp.tools.memcheck.causes.evidence import Edit, Evidence, Site
from valgrind_lsp.tools.memcheck.causes.flow import Fate, fate_of, has_labels, next_overwrite
from valgrind_lsp.tools.memcheck.causes.pointer_uses import Use, function_name, mentions, use_of

_MAX_EXITS = 3
_ENDS = {Use.RELEASED: "frees", Use.RETURNED: "returns"}
_STANDARD = ("malloc", "calloc", "strdup", "strndup", "operator new", "operator new[]")
_STATEMENTS = ("expression_statement", "return_statement", "continue_statement", "break_statement")
_LEAVES_UNSEEN = r"\b(catch\s*\(|(sig)?longjmp|pthread_(exit|cancel))"


def lost_pointer(evidence: Evidence) -> Cause | None:
    """Follow the block outward, for as long as each function does nothing but return it."""
    for site in evidence.sites(evidence.fault.stack):
        if (call := site.call) is None or not _gives_the_block(site, call, evidence):
            return None
        if code.is_returned(code.dressed(call)):
            continue
        name = code.destination_of(call)
        pointer = code.variable_of(name) if name else None
        if not (pointer and pointer.is_local and code.contains(site.function, pointer.name)):
            return _overwritten_place(site, call, name) if name else None
        if "&" in pointer.shape or not (pointer.shape or _is_auto_pointer(pointer, call)):
            return None
        uses = [use_of(each) for each in mentions(pointer.name, site.function)]
        if _has_an_alias(pointer, site) or code.is_assigned_twice(call):
            return None
        fate = fate_of(call, pointer, site.function, evidence.lines_not_run(site.file.path))
        if Use.RETURNED in fate.uses and not (fate.overwrites or fate.exits):
            if Use.COPIED in fate.uses or not _is_returned_itself(pointer, site):
                return None
            continue
        # A function that frees the block itself has not given it away.
        may_be_kept = Use.LENT in fate.uses and Use.RELEASED not in uses
        if may_be_kept or fate.uses & {Use.COPIED, Use.RETURNED}:
            return None
        return _cause(evidence, site, call, pointer, fate)
    return None


def _overwritten_place(site: Site, call: Node, place: Node) -> Cause | None:
    """A member or a global can be reached from anywhere, so only the next few statements count."""
    overwrite = None if code.is_assigned_twice(call) else next_overwrite(call, place)
    if overwrite is None or any(code.descendants(place, "update_expression", "call_expression")):
        return None
    return _overwritten(site, code.quoted(place), overwrite, f"at {site.file.place(overwrite)}")


def _overwritten(site: Site, name: str, by: Node, when: str, repair: Repair | None = None) -> Cause:
    return Cause(
        f"{name} is overwritten {when} before it is freed",
        f"Free the block before {name} gets another value.",
        (site.file.step(f"{name} is overwritten here", by, is_later=True),),
        repair,
    )


def _gives_the_block(site: Site, call: Node, evidence: Evidence) -> bool:
    """Whether the value of the call is the leaked block, and not something that owns it."""
    if site.stack != evidence.fault.stack:  # The function that it calls has returned the block.
        return code.called(call) == site.callee
    return code.called(call) in _STANDARD and site.callee.lstrip("_") == code.called(call)


def _is_auto_pointer(pointer: code.Variable, call: Node) -> bool:
    return pointer.type == "auto" and code.called(call) in _STANDARD


def _has_an_alias(pointer: code.Variable, site: Site) -> bool:
    changes = code.changes_of(text_of(pointer.name), site.function)
    return any(change.type == "pointer_expression" for change in changes)


def _is_returned_itself(pointer: code.Variable, site: Site) -> bool:
    names = (n for n in mentions(pointer.name, site.function) if use_of(n) is Use.RETURNED)
    return all(code.is_returned(code.dressed(name)) for name in names)


def _cause(
    evidence: Evidence, site: Site, call: Node, pointer: code.Variable, fate: Fate
) -> Cause | None:
    file, name = site.file, code.quoted(pointer.name)
    losses = sorted(fate.overwrites | fate.exits, key=lambda node: node.start_byte)
    if not 0 < len(losses) <= _MAX_EXITS or (fate.overwrites and len(losses) > 1):
        return None
    lent = (n for each in fate.overwrites for n in mentions(pointer.name, each))
    if any(use_of(each) is Use.LENT for each in lent):  # `p = f(p)` may give the same block back.
        return None
    releases = [n for n in mentions(pointer.name, site.function) if use_of(n) in _ENDS]
    if fate.exits and not releases:
        return Cause(f"nothing frees {name} before it goes out of scope")
    if evidence.files_with(_LEAVES_UNSEEN) and not all(
        _surely_ran(evidence, site, n) for n in losses
    ):
        return None
    places = listed(dict.fromkeys(map(file.place, losses)), "or")
    repair = _release_first(evidence, site, call, pointer, losses)
    if fate.overwrites:
        is_own_next_pass = code.contains(losses[0], call)
        when = "by the loop's next pass" if is_own_next_pass else f"at {places}"
        return _overwritten(site, name, losses[0], when, repair)
    if any(each.type == "compound_statement" for each in losses):
        return None
    skipped = next((each for each in releases if each.start_byte > losses[-1].end_byte), None)
    if skipped is None:
        return None
    jumps = listed(dict.fromkeys(f"`{each.children[0].type}`" for each in losses), "or")
    verb = "leaves" if len(losses) == 1 else "may leave"
    function, ends = function_name(site.function), _ENDS[use_of(skipped)]
    steps = [
        file.step(
            f"`{each.children[0].type}` {verb} here, with {name} not freed", each, is_later=True
        )
        for each in losses
    ]
    steps.append(file.step(f"so the line that {ends} {name} is skipped", skipped, is_later=True))
    return Cause(
        f"the {jumps} at {places} comes before {f'`{function}`' if function else 'the function'} "
        f"{ends} {name}",
        "Free the block on every way out.",
        tuple(steps),
        repair,
    )


def _surely_ran(evidence: Evidence, site: Site, node: Node) -> bool:
    """An exception may have been what lost the block, unless the statement's own line ran."""
    reach, line = evidence.scope.reach, code.line_of(node)
    starts_its_line = site.file.gap_before(node).startswith("\n")
    return starts_its_line and reach is not None and line in reach.reached.get(site.file.path, ())


def _release_first(
    evidence: Evidence, site: Site, call: Node, pointer: code.Variable, losses: list[Node]
) -> Repair | None:
    if "indirect)" in evidence.error.text or "const" in text_of(pointer.declaration).split()[:2]:
        return None
    release = _release_of(evidence, site, call, pointer)
    statements = [each.parent if each.type == "assignment_expression" else each for each in losses]
    edits: list[Edit] = []
    for statement in statements:
        if not (release and statement and _can_release_before(statement, site, call, pointer)):
            return None
        start, end = statement.start_byte, statement.end_byte
        if statement.parent and statement.parent.type in ("compound_statement", "case_statement"):
            edits.append((start, start, f"{release};{site.file.gap_before(statement)}"))
        else:
            edits += [(start, start, f"{{ {release}; "), (end, end, " }")]
    header = "stdlib.h" if release and f"{release};" not in text_of(site.function) else None
    return site.file.repair(
        f"Add {release} before the block from line {code.line_of(call)} is lost",
        site.function,
        *edits,
        header=header if release and release.startswith("free") else None,
    )


def _release_of(evidence: Evidence, site: Site, call: Node, pointer: code.Variable) -> str | None:
    """The statement that frees the block, if the function frees it in no other way."""
    name, releaser = text_of(pointer.name), releaser_for(allocator_in(evidence.fault.stack) or "")
    release = f"free({name})" if releaser == "free" else f"{releaser} {name}"
    theirs = {
        code.spelling(code.enclosing(each, "call_expression", "delete_expression"))
        for each in mentions(pointer.name, site.function)
        if use_of(each) is Use.RELEASED
    }
    # A constructor may hand its object to someone else, so a class needs the function's own word.
    made = call.child_by_field_name("type")
    is_plain = made is None or (code.has_built_in_type(call) and pointer.type != "void")
    is_evident = code.called(call) in _STANDARD and is_plain
    return release if theirs == {release.replace(" ", "")} or (is_evident and not theirs) else None


def _can_release_before(statement: Node, site: Site, call: Node, pointer: code.Variable) -> bool:
    """Whether the pointer is the block's only holder whenever the statement is reached."""
    if statement.type not in _STATEMENTS or has_labels(site.function):
        return False
    allocating = code.enclosing(call, "expression_statement", "declaration", "if_statement")
    if not (allocating and allocating.parent and allocating.parent.type == "compound_statement"):
        return False
    if (
        not code.contains(allocating.parent, statement)
        or statement.start_byte < allocating.end_byte
    ):
        return False
    if code.enclosing(call, "conditional_expression") or not _is_first_in(allocating, call):
        return False
    loops = [n for n in code.ancestors(statement) if n.type in code.LOOPS]
    end = max((n.end_byte for n in loops if not code.contains(n, call)), default=statement.end_byte)
    if end != statement.end_byte and statement.type != "return_statement":
        return False
    for each in mentions(pointer.name, site.function):
        if not call.end_byte <= each.start_byte < end:
            continue
        if code.contains(statement, each):
            if use_of(each) is not Use.OVERWRITTEN:
                return False  # The statement itself still needs the block.
        elif not _leaves_no_copy(each, statement, pointer):
            return False
    return True


def _is_first_in(statement: Node, call: Node) -> bool:
    """After `&&` or `||`, the allocation may not have happened."""
    around = (n for n in code.ancestors(call) if code.contains(statement, n))
    return not any(
        code.operator_of(n) in ("&&", "||") and code.contains(n.children[-1], call) for n in around
    )


def _leaves_no_copy(mention: Node, loss: Node, pointer: code.Variable) -> bool:
    use = use_of(mention)
    if use is Use.RELEASED:  # On another way out, it does no harm.
        block = code.enclosing(mention, "compound_statement")
        leaves = block is not None and code.operands(block)[-1].type == "return_statement"
        jumps = ("break_statement", "continue_statement")
        return bool(block and leaves and not code.contains(block, loss)) and not (
            block and any(code.descendants(block, *jumps))
        )
    if use is not Use.HARMLESS:
        return False
    # A member may be an array, whose name points into the block, or own a block of its own.
    is_flat = code.has_built_in_type(pointer.declaration)
    place = code.dressed(mention).parent
    if is_flat or place is None or code.root_of(place) != mention:
        return True
    holder = code.enclosing(place, "init_declarator", "assignment_expression", "argument_list")
    if holder is None or code.contains(holder.children[0], place):
        return True
    return holder.parent is not None and code.called(holder.parent).endswith(("printf", "puts"))
