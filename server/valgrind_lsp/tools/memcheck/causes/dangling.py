"""A pointer or reference into a block that was freed, was moved, or was a temporary's."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from valgrind_lsp.model.finding import Cause, Step
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.syntax import text_of
from valgrind_lsp.tools.memcheck.addresses import TEMPORARY, allocator_in
from valgrind_lsp.tools.memcheck.causes.evidence import Evidence, Site
from valgrind_lsp.tools.memcheck.causes.releases import freed_twice

_GROWS = re.compile(r"(push|emplace)_back|emplace|insert|resize|reserve|append|operator\+=")
_CONTAINER = re.compile(r"std::(\w+::)?(vector|basic_string)<")
# With one of these in the stack, it is an element's own block that went, and not the container's.
_ENDS_AN_ELEMENT = re.compile(r"::~|_Destroy|operator=")
_CONSTANTS = re.compile(r".*literal|concatenated_string|sizeof_expression|null|true|false")
_KEEP_IT = "Keep the value in a variable that lives for as long as it is used."
_OUTLIVES = "Declare the variable where it outlives the pointer to it, or use a copy of its value."
_STREAMS = ("stdout", "stderr", "stdin")


def released_block(evidence: Evidence) -> Cause | None:
    """A pointer into a block that was freed, or was moved by `realloc` or a growing container.

    For a block that is freed twice, the fix removes the second release, if both are in one compound
    statement and the pointer is not used between them.
    """
    here, release = evidence.here, evidence.site(evidence.address.stack)
    if here is None or release is None:
        return None
    call, is_second_free = release.call, evidence.fault.kind == "InvalidFree"
    if _is_growth(release) and not is_second_free:
        return _moved_by_container(here, release)
    if release.callee == "realloc" and call and not code.is_null(code.arguments(call)[-1]):
        return _moved_by_realloc(here, release, call)
    if (pointer := _pointer(here, None)) is None or release.callee.startswith("~"):
        return None if is_second_free else _into_a_temporary(here, release)
    releaser = allocator_in(release.stack)
    if release.callee.removeprefix("operator ") != releaser or releaser == "realloc":
        return None
    verb = "points to" if is_second_free else _verb(pointer)
    return Cause(
        f"{code.quoted(pointer)} {verb} a block that `{releaser}` released at {release.place}",
        repair=freed_twice(evidence) if is_second_free else None,
    )


def ended_variable(evidence: Evidence) -> Cause:
    """A pointer or a view that outlives its local variable or temporary."""
    is_temporary = evidence.address.name == TEMPORARY
    cause = _into_a_temporary(evidence.here, None) if is_temporary and evidence.here else None
    return cause or Cause(advice=_KEEP_IT if is_temporary else _OUTLIVES)


def _into_a_temporary(here: Site, release: Site | None) -> Cause | None:
    """The line's only pointer or view was taken from a value that ended with its statement."""
    names = (n for n in _nodes_of_statement(here) if n.type == "identifier" and code.variable_of(n))
    views = {code.spelling(each): each for each in names if _may_be_a_pointer(each)}
    if len(views) != 1:
        return None
    (view,) = views.values()
    variable, value = code.variable_of(view), code.only_value(view)
    method = value.child_by_field_name("function")
    if code.called(value) in ("c_str", "data") and method and method.type == "field_expression":
        owner = code.bare(code.operands(method)[0])
    elif variable and re.search(r"string_view|span", variable.type):
        owner = value
    else:
        return None
    if owner.type not in ("call_expression", "binary_expression"):
        return None
    if release and (release.file, release.line) != (here.file, code.line_of(value)):
        return None
    if release and not (release.callee.startswith("~") and release.line != here.line):
        return None
    step = (release or here).step(
        f"the temporary {code.quoted(owner)} ends with this statement", value
    )
    return Cause(
        f"{code.quoted(view)} points into a temporary that ends at {here.file.place(value)}",
        _KEEP_IT,
        (step if release else here.file.step(step.text, owner),),
    )


def _is_growth(release: Site) -> bool:
    inner = [frame.function or "" for frame in release.stack]
    depth = next(i for i, frame in enumerate(release.stack) if frame.path == release.file.path)
    return bool(
        _GROWS.fullmatch(release.callee)
        and _CONTAINER.search(inner[depth - 1])
        and not any(map(_ENDS_AN_ELEMENT.search, inner[:depth]))
    )


def _moved_by_realloc(here: Site, release: Site, call: Node) -> Cause:
    pointer = _pointer(here, code.arguments(call)[0])
    subject = code.quoted(pointer) if pointer else "A pointer here"
    return Cause(
        f"{subject} points into a block that `realloc` moved at {release.place}",
        "After `realloc`, use only the pointer that it returned. Keep an index in place of a "
        "pointer into the block, or take the pointer again.",
        (*_taking(pointer, here), release.step("`realloc` moves the block here", call)),
    )


def _moved_by_container(here: Site, release: Site) -> Cause:
    call, container = release.call, _container(release)
    whose = code.quoted(container) if container else "a container"
    pointer = _pointer(here, container)
    if _loops_over(here, container):
        pointer, subject = None, "This loop is still in"
    else:
        subject = f"{code.quoted(pointer)} {_verb(pointer)}" if pointer else "This line uses"
    return Cause(
        f"{subject} the old storage of {whose}, which `{release.callee}` moved at {release.place}",
        "A container that grows moves its elements. Keep an index or a copy, or take the "
        "reference, pointer or iterator again afterwards.",
        (
            *_taking(pointer, here),
            release.step(f"`{release.callee}` moves the elements of {whose} here", call),
        ),
    )


def _container(release: Site) -> Node | None:
    if release.callee == "operator+=":
        nodes = release.file.syntax.nodes_on(release.line)
        appends = [node for node in nodes if code.operator_of(node) == "+="]
        return appends[0].children[0] if len(appends) == 1 else None
    method = release.call.child_by_field_name("function") if release.call else None
    return code.operands(method)[0] if method and method.type == "field_expression" else None


def _loops_over(here: Site, container: Node | None) -> bool:
    loops = (node for node in here.file.syntax.nodes_on(here.line) if node.type == "for_range_loop")
    ranges = [code.spelling(loop.child_by_field_name("right")) for loop in loops]
    return container is not None and code.spelling(container) in ranges


def _verb(pointer: Node) -> str:
    variable = code.variable_of(pointer)
    return "refers to" if variable and variable.shape == "&" else "points into"


def _taking(pointer: Node | None, here: Site) -> Iterator[Step]:
    if pointer and (value := code.only_value(pointer)) != pointer and not _allocates(value):
        yield here.file.step(f"{code.quoted(pointer)} is set here", value)


def _allocates(value: Node) -> bool:
    return bool(re.search("alloc|dup|operator new", code.called(value)))


def _pointer(here: Site, owner: Node | None) -> Node | None:
    """The only pointer that the line follows, or else the only one that was taken from `owner`."""
    pointers = {code.spelling(each): code.bare(each) for each in _pointers(here)}
    if len(pointers) > 1 and owner:
        pointers = {name: each for name, each in pointers.items() if _is_from(each, owner)}
    if len(pointers) != 1:
        return None
    (pointer,) = pointers.values()
    is_a_name = re.fullmatch(r"(\w|\.|->){1,60}", text_of(pointer))
    return pointer if is_a_name and not text_of(pointer).isupper() else None


def _is_from(pointer: Node, owner: Node) -> bool:
    value = code.only_value(pointer)
    parts = code.descendants(value, "identifier", "field_expression")
    is_taken = value != pointer and not _allocates(value)
    return is_taken and code.spelling(owner) in map(code.spelling, parts)


def _pointers(here: Site) -> Iterator[Node]:
    """Everything through which the line may have reached the block."""
    if here.callee and (call := here.call):
        function = call.child_by_field_name("function")
        if function and function.type == "field_expression":
            yield code.operands(function)[0]
        given = code.operands(call) if call.type == "delete_expression" else code.arguments(call)
        yield from filter(_may_be_a_pointer, map(code.bare, given))
        return
    for node in _nodes_of_statement(here):
        if code.enclosing(node, "sizeof_expression"):
            continue
        if code.dereferences(node):
            yield code.operands(node)[0]
        elif node.type == "identifier":
            may_be_passed = here.callee and code.variable_of(node) and _may_be_a_pointer(node)
            if may_be_passed or _is_indirect(node):
                yield node


def _nodes_of_statement(here: Site) -> list[Node]:
    """With the other lines of a long statement, to which the compiler may have given the fault."""
    nodes = here.file.syntax.nodes_on(here.line)
    simple = ("expression_statement", "declaration", "return_statement", "condition_clause")
    whole = {code.enclosing(node, *simple) for node in nodes}
    return [*nodes, *(node for each in whole if each for node in code.descendants(each))]


def _is_indirect(name: Node) -> bool:
    """A reference, a member or a macro reaches memory with no sign of it on the line."""
    if variable := code.variable_of(name):
        is_member = variable.declaration.type == "field_declaration"
        return name != variable.name and (variable.shape == "&" or is_member)
    if name.parent and name.parent.type == "call_expression":
        return text_of(name).isupper()
    function = code.enclosing(name, "function_definition")
    heading = function.child_by_field_name("declarator") if function else None
    is_qualified = name.parent is not None and name.parent.type == "qualified_identifier"
    return heading is not None and "::" in text_of(heading).partition("(")[0] and not is_qualified


def _may_be_a_pointer(node: Node) -> bool:
    if _CONSTANTS.fullmatch(node.type) or text_of(node) in _STREAMS:
        return False
    if (variable := code.variable_of(node)) is None:
        return True
    if variable.shape == "[]" and not variable.is_parameter:
        return False
    return bool(variable.shape) or not code.has_built_in_type(variable.declaration)
