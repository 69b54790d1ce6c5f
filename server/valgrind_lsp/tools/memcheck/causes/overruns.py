"""An access past the end of a block: the block is too small, or the index too large."""

import re
from collections import Counter
from dataclasses import dataclass

from tree_sitter import Node

from valgrind_lsp.model.finding import Cause, Repair
from valgrind_lsp.model.names import base_name
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.syntax import text_of
from valgrind_lsp.tools.memcheck.causes.evidence import Evidence, Site
from valgrind_lsp.tools.memcheck.causes.pointer_uses import Use, function_name, mentions, use_of

_TERMINATING = ("strcpy", "stpcpy", "strcat")
_USUAL_SIZES = {"char": 1, "short": 2, "int": 4, "unsigned": 4, "float": 4, "long": 8, "double": 8}
_MAY_BE_THE_LAST = re.compile(r"(?i)\b(max|last|upper|hi|top|limit|degree)|inclusive|including")
_FLEXIBLE_MEMBER = r"\[\s*0?\s*\]\s*;\s*(/[/*].*\s*)?}"
_COUNTED_COPIES = ("memcpy", "memmove", "strncpy")


@dataclass(frozen=True, slots=True)
class _Allocation:
    site: Site
    call: Node
    factors: list[Node]  # Their product is the size. For `new[]`, it is the count.
    pointer: Node | None

    @property
    def sizes(self) -> list[Node]:
        return [each for each in self.factors if each.type == "sizeof_expression"]

    @property
    def counts(self) -> list[Node]:
        return [each for each in self.factors if each.type != "sizeof_expression"]

    def is_used_by(self, pointer: Node) -> bool:
        """Whether this name is sure to hold the block, later in the same function."""
        return (
            self.pointer is not None
            and code.contains(self.site.function, pointer)
            and code.spelling(pointer) == code.spelling(self.pointer)
            and code.is_steady(self.pointer, self.call)
        )


def _allocation(evidence: Evidence) -> _Allocation | None:
    if (site := evidence.allocation) is None or (call := site.call) is None:
        return None
    name, sizes = code.called(call), code.arguments(call)
    if name == "operator new[]":
        declarator = call.child_by_field_name("declarator")
        sizes = code.operands(declarator) if declarator else []
    elif name.endswith("realloc"):
        sizes = sizes[1:]
    elif not name.endswith(("malloc", "calloc")):
        return None
    if len(sizes) != (2 if name.endswith("calloc") else 1):
        return None
    factors = [factor for size in sizes for factor in code.split_at(size, "*")]
    return _Allocation(site, call, factors, code.destination_of(call))


def missing_terminator(evidence: Evidence) -> Cause | None:
    """A size from `strlen`, with no room for the terminator.

    The fix adds 1, unless another function fills the block or nothing writes the terminator.
    """
    is_at_the_end = evidence.overrun == 1 or evidence.address.offset == evidence.address.block_size
    if not is_at_the_end or (block := _allocation(evidence)) is None:
        return None
    lengths = [each for each in block.factors if not _is_one_byte(each, block)]
    if len(lengths) != 1 or (room := _room_in(lengths[0])) is None:
        return None
    length, site = lengths[0], block.site
    copied, is_terminated = _copied_into(block, length)
    is_exact = copied == room or (not copied and is_terminated)
    if is_exact and not (is_terminated or evidence.fault.kind == "InvalidRead"):
        return None
    if not is_exact and not _only_a_terminator_overruns(evidence):
        return None
    repair = None
    if is_exact and is_terminated and code.is_steady(length, block.call):
        sized = code.dressed(length)
        is_factor = sized.parent is not None and sized.parent.type == "binary_expression"
        longer = f"({text_of(length)} + 1)" if is_factor else f"{text_of(length)} + 1"
        if is_factor and sized.type == "parenthesized_expression":
            longer = longer[1:-1]
        edit = length.start_byte, length.end_byte, longer
        repair = site.file.repair("Add 1 for the terminator", site.function, edit)
    whose = f"{code.quoted(block.pointer)} has" if block.pointer else "There is"
    return Cause(
        f"{whose} no room for the string's terminator, which `strlen` does not count "
        f"at {site.place}",
        "Allocate one byte more than all that may be copied in, and end the string with `'\\0'`.",
        (site.step("allocated here, without a byte for the terminator", block.call),),
        repair,
    )


def _is_one_byte(factor: Node, block: _Allocation) -> bool:
    pointer = code.spelling(block.pointer)
    spellings = ("1", "sizeof(char)", f"sizeof*{pointer}", f"sizeof(*{pointer})")
    return code.spelling(factor) in spellings


def _room_in(length: Node) -> Counter[str] | None:
    """The strings that a sum measures. Each further byte counts as an empty name."""
    room: Counter[str] = Counter()
    for outer in code.split_at(code.only_value(length), "+"):
        for term in code.split_at(code.only_value(outer), "+"):
            if code.called(term) == "strlen" and len(code.arguments(term)) == 1:
                if not code.is_steady(term, term):
                    return None
                room += _parts_of(code.arguments(term)[0], measured=True)
            elif (number := code.number_in(term)) is not None:
                room[""] += number
            else:
                return None
    return room if any(room) else None


def _parts_of(string: Node, *, measured: bool = False) -> Counter[str]:
    text = text_of(string)
    if string.type == "string_literal" and "\\" not in text and not measured:
        return Counter({"": len(text.encode()) - 2})
    return Counter([code.spelling(string)])


def _copied_into(block: _Allocation, length: Node) -> tuple[Counter[str], bool]:
    """What the allocating function puts in the block, and whether it ends that with a zero."""
    copied: Counter[str] = Counter()
    is_terminated = False
    sizes = {code.spelling(length), code.spelling(code.only_value(length))}
    for node in code.descendants(block.site.function, "call_expression", "assignment_expression"):
        name, given = code.called(node), code.arguments(node)
        if node.type == "assignment_expression" and node.children[0].type == "subscript_expression":
            array, index = code.subscript_parts(node.children[0])
            is_zero = code.spelling(code.assigned_value(node)) in ("0", "'\\0'")
            if is_zero and block.is_used_by(array) and code.spelling(index) in sizes:
                is_terminated = True
        if len(given) < 2 or not block.is_used_by(given[0]):
            continue
        if (loop := code.enclosing(node, *code.LOOPS)) and not code.contains(loop, block.call):
            copied["?"] += 1  # It may be appended any number of times.
        if name == "strncat":
            copied["?"] += 1
        elif name in _TERMINATING:
            copied, is_terminated = copied + _parts_of(given[1]), True
        elif name == "sprintf":
            copied, is_terminated = copied + _formatted(given[1], given[2:]), True
        elif name in _COUNTED_COPIES:
            size = code.spelling(given[-1])
            is_whole = size.removesuffix("+1") in sizes
            copied += _parts_of(given[1]) if is_whole else Counter("?")
            is_terminated = is_terminated or (is_whole and size not in sizes)
    return copied, is_terminated


def _formatted(template: Node, values: list[Node]) -> Counter[str]:
    rest = text_of(template).replace("%s", "")
    if template.type != "string_literal" or "%" in rest or "\\" in rest:
        return Counter("?")
    return sum(map(_parts_of, values), Counter({"": len(rest.encode()) - 2}))


def _only_a_terminator_overruns(evidence: Evidence) -> bool:
    """Memcheck's `strcpy` writes the terminator apart, so a longer string gives a second error."""
    writes = [each for each in evidence.on_its_block if each.fault.kind == "InvalidWrite"]
    return bool(writes) and all(
        each.overrun == 1
        and each.fault.stack[0].is_valgrind
        and base_name(each.fault.stack[0].function or "") in _TERMINATING
        for each in writes
    )


def size_of_pointer(evidence: Evidence) -> Cause | None:
    """A size that is the `sizeof` of a pointer.

    The fix is `sizeof(*p)` or `strlen(s) + 1`, if the code shows how many elements are meant.
    """
    if (block := _allocation(evidence)) is None or block.call.type != "call_expression":
        return None
    terms = (term for factor in block.factors for term in code.split_at(factor, "+"))
    sizes = [each for each in terms if each.type == "sizeof_expression"]
    if len(sizes) != 1 or (pointer := block.pointer) is None:
        return None
    site, (size,) = block.site, sizes
    measured, kind = code.operands(size)[-1], evidence.type_of(pointer, site)
    of_measured = evidence.type_of(measured, site)
    if not (code.spelling(measured).endswith("*") or (of_measured and of_measured.is_pointer)):
        return None
    if not (kind and kind.is_pointer and kind.element) or kind.element.is_pointer:
        return None
    fact = f"{code.quoted(size)} at {site.place} is the size of a pointer, {kind.size} bytes"
    step = site.step("allocated here, with the size of a pointer", size)
    if kind.element.size > kind.size and size in block.sizes:
        if not _fits(evidence, evidence.address.block_size // kind.size, kind.element.size):
            return None
        right = f"sizeof(*{text_of(pointer)})"
        return Cause(
            f"{fact}, but `*{text_of(pointer)}` takes {kind.element.size:,}",
            f"Measure what the pointer points to: `{right}`.{_about_an_open_end(evidence)}",
            (step,),
            _resized(block, size, right) if _has_room_for_each_index(block, evidence) else None,
        )
    if len(block.factors) > 1:  # Each element then has room enough, so the cause lies elsewhere.
        return None
    advice = f"Multiply the number of elements by `sizeof(*{text_of(pointer)})`."
    if size not in block.sizes:
        advice = f"Measure what the pointer points to: `sizeof(*{text_of(pointer)})`."
    if kind.element.size == 1:
        advice = (
            "Allocate as many bytes as it has to hold. A string takes its `strlen`, and one more."
        )
    repair, copy = None, evidence.here.call if evidence.here else None
    if copy and code.called(copy) == "strcpy" and block.is_used_by(code.arguments(copy)[0]):
        source = code.arguments(copy)[-1]
        is_all = _copied_into(block, size)[0] == _parts_of(source) == _parts_of(measured)
        if is_all and code.is_steady(source, block.call):
            repair = _resized(block, block.factors[0], f"strlen({text_of(source)}) + 1")
    return Cause(f"{fact}, and not of what it points to", advice, (step,), repair)


def _about_an_open_end(evidence: Evidence) -> str:
    has_one = evidence.files_with(_FLEXIBLE_MEMBER)
    return " If it ends in an array of no size, add room for its elements." if has_one else ""


def _has_room_for_each_index(block: _Allocation, evidence: Evidence) -> bool:
    """With no count it holds one element, which this run's input may have been content with."""
    if evidence.files_with(_FLEXIBLE_MEMBER):
        return False
    elements = map(
        code.subscript_parts, code.descendants(block.site.function, "subscript_expression")
    )
    return bool(block.counts) or all(
        code.spelling(index) == "0"
        for array, index in elements
        if code.spelling(array) == code.spelling(block.pointer)
    )


def wrong_unit(evidence: Evidence) -> Cause | None:
    """A count of elements that is taken for bytes, or multiplied by the size of another type.

    The fix multiplies by `sizeof(*p)`, unless the count is itself a number of bytes.
    """
    here, block = evidence.here, _allocation(evidence)
    if not (here and block and block.pointer) or here.callee or len(block.counts) != 1:
        return None
    element = _only_element(here, evidence)
    if not element or block.call.type != "call_expression" or len(block.sizes) > 1:
        return None
    (array, index), (count,) = code.subscript_parts(element), block.counts
    if not (
        block.is_used_by(array) and _is_below(index, count) and code.is_steady(count, block.call)
    ):
        return None
    # If it is a number of bytes already, the loop's bound is what is wrong.
    meant = code.only_value(count)
    if any(code.descendants(meant, "sizeof_expression")) or "byte" in text_of(count).lower():
        return None
    kind = None if _is_per_element(block) else evidence.type_of(block.pointer, block.site)
    if not (kind and kind.element) or (size := kind.element.size) <= 1:
        return None
    name, right = text_of(block.pointer), f"sizeof(*{text_of(block.pointer)})"
    if block.sizes:
        measured = code.bare(code.operands(block.sizes[0])[-1])
        given = _USUAL_SIZES.get(code.type_name(measured), size)
        if given >= size:
            return None
        slip = f"{code.quoted(block.sizes[0])} at {block.site.place} is {given}"
        repair = _resized(block, block.sizes[0], right)
    else:
        slip = f"{code.quoted(count)} at {block.site.place} counts bytes"
        counted = f"({text_of(count)})" if count.type == "binary_expression" else text_of(count)
        repair = _resized(block, count, f"{counted} * {right}")
    return Cause(
        f"{slip}, but each element of `{name}` takes {size:,} bytes",
        f"Multiply the number of elements by `{right}`.",
        (block.site.step("allocated here, with too little for each element", block.call),),
        repair,
    )


def _fits(evidence: Evidence, count: int, size: int) -> bool:
    """Whether the access would lie within so many elements."""
    return evidence.address.block_size + evidence.overrun <= count * size


def _resized(block: _Allocation, old: Node, new: str) -> Repair:
    edit = old.start_byte, old.end_byte, new
    return block.site.file.repair(f"Use {new}", block.site.function, edit)


def one_past_the_end(evidence: Evidence) -> Cause | None:
    """An index that is one past the end.

    The fix turns `<=` into `<`. There is none if the block leaves the function, the last pass does
    other work, or anything suggests that the further element is wanted.
    """
    here = evidence.here
    if here is None or here.callee or (element := _only_element(here, evidence)) is None:
        return None
    array, index = code.subscript_parts(element)
    block, test = _allocation(evidence), _inclusive_test(index)
    last = code.operands(test)[-1] if test else index
    is_proved = block is not None and block.is_used_by(array) and _is_count_of(block, last)
    # Further faults of the same instruction would have been counted, wherever they lay.
    is_only_slip = (
        evidence.address.offset == evidence.address.block_size
        and evidence.error.count == 1
        and evidence.scope.reach is not None
        and not evidence.scope.interrupted
        and _is_sized_rightly(block, evidence)
        and code.dressed(element) == _whole_access(element)
    )
    if not is_proved and not is_only_slip:
        return None
    advice = "The last element's index is one less than the number of elements."
    if test is None:
        return Cause(f"{code.quoted(element)} is one past the last element", advice)
    is_here = code.line_of(test) == here.line
    is_fixable = is_proved and not _is_overrun_elsewhere(evidence)
    return Cause(
        f"{code.quoted(test)}{'' if is_here else f' at {here.file.place(test)}'} takes "
        f"{code.quoted(element)} one past the last element",
        f"{advice} If there are to be {code.quoted(last)} elements, count from 0 with `<`. If "
        "that index is wanted too, allocate one more.",
        (
            here.file.step(
                f"the loop goes on when {code.quoted(index)} is {code.quoted(last)}", test
            ),
        ),
        _exclusive_test(here, test, element) if is_fixable else None,
    )


def _only_element(here: Site, evidence: Evidence) -> Node | None:
    """The subscript that faulted, if the line reaches memory in no other way."""
    nodes = here.file.syntax.nodes_on(here.line)
    arrows = [node for node in nodes if code.operator_of(node) == "->"]
    others = (node for node in nodes if code.dereferences(node) and node not in arrows)
    places = [node for node in others if not code.enclosing(node, "sizeof_expression")]
    if evidence.fault.kind == "InvalidWrite":
        places = list(filter(_is_written, places))
    if len(set(map(code.spelling, places))) != 1 or places[0].type != "subscript_expression":
        return None
    if evidence.fault.kind == "InvalidRead" and any(
        not any(code.contains(place, arrow) for place in places) for arrow in arrows
    ):
        return None
    return None if code.operator_of(_whole_access(places[0])) == "->" else places[0]


def _whole_access(element: Node) -> Node:
    """From `a[i]` to `a[i].x`."""
    node = code.dressed(element)
    while node.parent and node.parent.type == "field_expression":
        node = node.parent
    return node


def _is_written(place: Node) -> bool:
    whole = _whole_access(place)
    parent = whole.parent
    return parent is not None and (
        parent.type == "update_expression"
        or (parent.type == "assignment_expression" and parent.children[0] == whole)
    )


def _inclusive_test(index: Node) -> Node | None:
    """The `i <= n` of the loop that counts this index up."""
    for loop in code.ancestors(index):
        test = loop.child_by_field_name("condition") if loop.type == "for_statement" else None
        if test and code.operator_of(test) == "<=":
            name = code.spelling(index)
            steps = (f"{name}++", f"++{name}", f"{name}+=1")
            is_counted = code.spelling(loop.child_by_field_name("update")) in steps
            is_alone = not code.changes_of(name, code.operands(loop)[-1])
            if code.spelling(code.operands(test)[0]) == name and is_counted and is_alone:
                return test
    return None


def _is_sized_rightly(block: _Allocation | None, evidence: Evidence) -> bool:
    """A block that was measured in the wrong unit is too small, and the index is not to blame."""
    if block is None:
        return evidence.allocation is not None and evidence.allocation.callee == "vector"
    return _is_per_element(block) or all(map(code.number_in, block.factors))


def _is_per_element(block: _Allocation) -> bool:
    if block.pointer is None or len(block.sizes) > 1:
        return False
    variable, pointer = code.variable_of(block.pointer), code.spelling(block.pointer)
    declared = variable.type if variable and variable.shape == "*" else None
    if block.call.type == "new_expression":
        return not block.sizes
    if block.sizes:
        measured = code.type_name(code.bare(code.operands(block.sizes[0])[-1]))
        return measured in (f"*{pointer}", f"{pointer}[0]", declared)
    return declared in ("char", "unsignedchar", "uint8_t")


def _is_count_of(block: _Allocation, number: Node) -> bool:
    return (
        _is_per_element(block)
        and len(block.counts) == 1
        and code.spelling(block.counts[0]) == code.spelling(number)
        and not any(code.descendants(number, "call_expression", "update_expression"))
        and code.is_steady(number, block.call)
    )


def _is_overrun_elsewhere(evidence: Evidence) -> bool:
    """If other code wants the further element too, it may be the block that is too small."""
    return any(
        each.overrun > 0 and each.fault.stack[:1] != evidence.fault.stack[:1]
        for each in evidence.on_its_block
    )


def _may_need_last_pass(loop: Node, bound: Node) -> bool:
    """That pass may store a string's terminator, or a value that marks the end."""
    body, count = code.operands(loop)[-1], code.only_value(bound)
    return (
        "strlen" in map(code.called, code.descendants(count, "call_expression"))
        or any(code.descendants(body, "pointer_expression"))
        or code.spelling(bound) in map(code.spelling, code.descendants(body, bound.type))
    )


def _may_be_wanted_elsewhere(pointer: Node, bound: Node, here: Site) -> bool:
    """Only a function that keeps the block to itself shows how many elements are meant."""
    variable, above = code.variable_of(pointer), here.function.prev_sibling
    comments = [*code.descendants(here.function, "comment"), *filter(None, [above])]
    words = [bound, *(each for each in comments if each.type == "comment")]
    if not (variable and variable.is_local) or any(
        _MAY_BE_THE_LAST.search(text_of(w)) for w in words
    ):
        return True
    for use in mentions(pointer, here.function):
        call = code.dressed(use).parent
        call = call.parent if call and call.type == "argument_list" else None
        if use_of(use) not in (Use.HARMLESS, Use.RELEASED, Use.OVERWRITTEN):
            return True
        if call and use_of(use) is Use.HARMLESS:
            counts = map(code.spelling, code.arguments(call))
            theirs = (
                f
                for f in here.file.syntax.root.named_children
                if function_name(f) == code.called(call)
            )
            if code.spelling(bound) not in counts or any("<=" in text_of(each) for each in theirs):
                return True
    return False


def _exclusive_test(here: Site, test: Node, element: Node) -> Repair | None:
    """None if the function shows any sign that it wants the further element."""
    loop, (counter, bound) = test.parent, code.operands(test)
    start = loop.child_by_field_name("initializer") if loop else None
    starts = code.changes_of(text_of(counter), start) if start else []
    if loop is None or [code.number_in(code.assigned_value(each)) for each in starts] != [0]:
        return None
    pointer = code.subscript_parts(element)[0]
    if _may_need_last_pass(loop, bound) or _may_be_wanted_elsewhere(pointer, bound, here):
        return None
    body = code.operands(loop)[-1]
    steps = code.operands(body) if body.type == "compound_statement" else [body]
    # The last pass may do other work that is wanted.
    if not all(code.spelling(element) in "".join(text_of(each).split()) for each in steps):
        return None
    array = code.spelling(pointer)
    for node in code.descendants(here.function, "subscript_expression"):
        other, index = code.subscript_parts(node)
        if code.contains(loop, node):
            if code.spelling(node) != code.spelling(element):
                return None
        elif code.spelling(other) == array and not _is_below(index, bound):
            return None
    sign = test.children[1]
    title = f"Stop before {' '.join(text_of(bound).split())}: use <"
    return here.file.repair(title, here.function, (sign.start_byte, sign.end_byte, "<"))


def _is_below(index: Node, bound: Node) -> bool:
    name, count = code.spelling(index), code.spelling(bound)
    tests = (each.child_by_field_name("condition") for each in code.ancestors(index))
    return name in ("0", f"{count}-1") or f"{name}<{count}" in map(code.spelling, tests)
