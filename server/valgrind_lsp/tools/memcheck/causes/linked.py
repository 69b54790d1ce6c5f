"""Leaks of linked objects: a list of which only the first node is freed, and a counted cycle."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from valgrind_lsp.build.system import reachable
from valgrind_lsp.model.finding import Cause, Repair
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.source.syntax import syntax_of, text_of
from valgrind_lsp.tools.memcheck.causes.destructors import unsafe_bases
from valgrind_lsp.tools.memcheck.causes.evidence import Evidence, File, Site
from valgrind_lsp.tools.memcheck.causes.pointer_uses import function_name

_RECORDS = ("struct_specifier", "class_specifier")
_COUNTED = re.compile(r"std::(make|allocate)_shared|__shared_count|alloc::(rc::Rc|sync::Arc)\b")
_STRONG = re.compile(r"\b(shared_ptr|A?[Rr]c)\s*<")
_NOT_OWNING = re.compile(r"\b(weak_ptr|Weak)\s*<[^;,]*|[\w:<>]+\s*[*&]|\*(const|mut)\s+\w+")
_CHANGED = re.compile(
    r"(\w+)\s*(?:\[[^]]*\]\s*)?(?:=(?!=)"
    r"|\.(?:push|emplace|insert|reset|replace|swap|set|lock|write))"
)
# Each of these can keep a count up with no cycle.
_SKIPS_DESTRUCTORS = re.compile(
    r"\b(forget|into_raw|leak|ManuallyDrop|unsafe|longjmp|mem(set|cpy)|union|release\(\))"
    r"|\b(?<!:)new\s*\(|\bfree\s*\(|\bdelete\s+[\w(*]"
)


@dataclass(frozen=True, slots=True)
class _Nodes:
    """The type of a list's nodes."""

    names: frozenset[str]  # Its tag, and its `typedef`.
    link: str


def first_node_only(evidence: Evidence) -> Cause | None:
    """A list of which only the first node is freed.

    The fix frees the nodes in a loop. There is none if the head is a member, if another pointer may
    lead to the nodes, or if the list may be a ring.
    """
    sites = list(evidence.sites(evidence.fault.stack))
    if not (sites and evidence.scope.reach and (nodes := _nodes_made_at(sites[0], evidence))):
        return None
    files = evidence.files_with(rf"\b({'|'.join(map(re.escape, nodes.names))})\b")
    releases = [
        (file, node, head)
        for file in files
        for node in code.descendants(file.syntax.root, "call_expression", "delete_expression")
        if (head := code.released_by(node))
        if (declared := evidence.declaration_of(head)) is None or declared.type in nodes.names
    ]
    have_run = [each for each in releases if evidence.may_have_run(*each[:2])]
    if len(have_run) != 1:
        return None
    ((file, release, head),) = have_run
    if not _ends_the_list(release, head, nodes, sites) or not evidence.has_run(file, release):
        return None
    if not _is_only_linked(head, nodes, sites, files, evidence):
        return None
    is_fixable = len(releases) == 1 and not (
        _may_keep_a_node(release, head, nodes, files)
        or _may_be_a_ring(code.spelling(head), nodes, sites, files)
    )
    return Cause(
        f"{code.quoted(release)} at {file.place(release)} frees only the first node of the list",
        f"Free every node, and read each one's `{nodes.link}` before you free it.",
        (file.step("only the first node is freed here", release, is_later=True),),
        _freeing_all(file, release, head, nodes) if is_fixable else None,
    )


def _nodes_made_at(site: Site, evidence: Evidence) -> _Nodes | None:
    place = code.destination_of(site.call) if site.call else None
    if (pointer := evidence.declaration_of(place) if place else None) is None:
        return None
    for file in evidence.files_with(rf"\b{re.escape(pointer.type)}\b"):
        for record in code.descendants(file.syntax.root, *_RECORDS):
            names = {code.spelling(record.child_by_field_name("name"))}
            if record.parent and record.parent.type == "type_definition":
                names.update(map(text_of, record.parent.children_by_field_name("declarator")))
            if pointer.type in names and (body := record.child_by_field_name("body")):
                members = (each for node in body.named_children for each in code.variables_in(node))
                links = {text_of(m.name) for m in members if m.type in names and m.shape == "*"}
                links -= {"prev", "previous"}
                is_list = len(links) == 1 and "~" not in text_of(body)
                return _Nodes(frozenset(names - {""}), links.pop()) if is_list else None
    return None


def _ends_the_list(release: Node, head: Node, nodes: _Nodes, sites: list[Site]) -> bool:
    """It frees what the allocating calls fill, once, and does not look at the next node."""
    function = code.enclosing(release, "function_definition")
    if function is None or code.enclosing(release, *code.LOOPS):
        return False
    calls = set(map(code.called, code.descendants(function, "call_expression")))
    if function_name(function) in calls or head.type not in ("identifier", "field_expression"):
        return False
    name = text_of(code.last_name(head))
    if head.type == "identifier" and all(site.function != function for site in sites):
        return False
    stores = (n for site in sites for n in code.descendants(site.function, "assignment_expression"))
    linking = [
        each for each in stores if re.search(rf"->\s*{re.escape(nodes.link)}\b", text_of(each))
    ]
    lines = (node for site in sites for node in site.file.syntax.nodes_on(site.line))
    return any(name in re.findall(r"\w+", text_of(each)) for each in (*linking, *lines))


def _is_only_linked(
    head: Node, nodes: _Nodes, sites: list[Site], files: list[File], evidence: Evidence
) -> bool:
    """Nodes were put in the list, and nothing that ran can have taken one out."""
    name, has_linked = text_of(code.last_name(head)), False
    for file, place, value in _assignments(files, evidence):
        target, text = text_of(code.last_name(place)), text_of(value)
        is_of_a_new_node = code.root_of(place) != place and any(
            code.contains(site.function, place)
            and code.spelling(code.root_of(place))
            == code.spelling(site.call and code.destination_of(site.call))
            for site in sites
        )
        moves_on = re.search(rf"->\s*{re.escape(nodes.link)}\b", text)
        if target == nodes.link:
            if not is_of_a_new_node and (moves_on or code.is_null(value)):
                return False
            has_linked |= not code.is_null(value)
        elif target == name or place.type == "pointer_expression":
            is_earlier = any(code.line_of(place) <= s.line for s in sites if s.file == file)
            is_afresh = code.called(code.bare(value)) and name not in re.findall(r"\w+", text)
            if moves_on or ((is_afresh or code.is_null(value)) and not is_earlier):
                return False
    return has_linked


def _assignments(files: list[File], evidence: Evidence) -> Iterator[tuple[File, Node, Node]]:
    for file in files:
        for node in code.descendants(file.syntax.root, "assignment_expression"):
            if (value := code.assigned_value(node)) and evidence.may_have_run(file, node):
                yield file, code.bare(node.children[0]), value


def _may_be_a_ring(head: str, nodes: _Nodes, sites: list[Site], files: list[File]) -> bool:
    """On any branch, whether a link may be set that is neither from nor to a new node."""
    places = (site.call and code.destination_of(site.call) for site in sites)
    fresh = {code.spelling(place) for place in places if place and code.spelling(place) != head}
    stores = (n for f in files for n in code.descendants(f.syntax.root, "assignment_expression"))
    for store in stores:
        place, value = code.bare(store.children[0]), store.children[-1]
        if text_of(code.last_name(place)) == nodes.link and not code.is_null(value):
            owner = code.spelling(place).removesuffix(f"->{nodes.link}")
            if fresh.isdisjoint((owner, code.spelling(value))):
                return True
    return False


def _may_keep_a_node(release: Node, head: Node, nodes: _Nodes, files: list[File]) -> bool:
    """With other input, another pointer may still lead to the rest of the list."""
    function, own = code.enclosing(release, *code.FUNCTIONS), code.variable_of(head)
    names = code.descendants(function, "identifier") if function else ()
    later = (code.variable_of(each) for each in names if each.start_byte > release.end_byte)
    declarations = (n for f in files for n in code.descendants(f.syntax.root, "declaration"))
    lasting = (
        variable
        for declaration in declarations
        if not any(code.descendants(declaration, "function_declarator"))
        for variable in code.variables_in(declaration)
        if not variable.is_local
    )
    return any(each and each != own and each.type in nodes.names for each in (*later, *lasting))


def _freeing_all(file: File, release: Node, head: Node, nodes: _Nodes) -> Repair | None:
    variable, function = code.variable_of(head), code.enclosing(release, *code.FUNCTIONS)
    statement, kind = release.parent, variable and variable.declaration.child_by_field_name("type")
    if not (kind and function and statement and statement.type == "expression_statement"):
        return None
    name, gap = text_of(head), file.gap_before(statement)
    inner = gap if gap == " " else gap + ("\t" if "\t" in gap else "    ")
    rest = "rest" if name != "rest" else "others"
    body = (
        f"{text_of(kind)} *{rest} = {name}->{nodes.link};",
        text_of(statement),
        f"{name} = {rest};",
    )
    loop = f"while ({name}) {{{inner}{inner.join(body)}{gap}}}"
    edit = statement.start_byte, statement.end_byte, loop
    return file.repair("Free every node of the list", function, edit)


def counted_cycle(evidence: Evidence) -> Cause | None:
    """A cycle of `shared_ptr`, `Rc` or `Arc`.

    What a counted pointer owns is lost by itself only if something else keeps its count up.
    """
    stack, scope = evidence.fault.stack, evidence.scope
    functions = [frame.function or "" for frame in stack]
    at = scope.ownership.location(stack)
    text = scope.texts.get(at.path) if at else None
    if not (at and text and (syntax := syntax_of(at.path, text))):
        return None
    line = syntax.code.get(at.line, b"").decode()
    if not any(map(_COUNTED.search, functions)) and not re.search(r"shared_ptr<.*\bnew\b", line):
        return None
    scope.texts.read(f.path for f in stack if f.path and scope.ownership.owns(f))
    trees = {path: t for path, each in scope.texts.known().items() if (t := syntax_of(path, each))}
    owned: dict[str, set[str]] = defaultdict(set)
    counting = set()
    for tree in trees.values():
        if _SKIPS_DESTRUCTORS.search(b"\n".join(tree.code.values()).decode()):
            return None
        for name, member in _owned_types(tree.root):
            owned[name].update(re.findall(r"\w+", _NOT_OWNING.sub("", member)))
            counting |= {name} if _STRONG.search(member) else set()
    # An object that is deleted through such a base keeps what it holds.
    if any(unsafe_bases(name, evidence) for name in owned):
        return None
    ran = "\n".join(
        code_line.decode()
        for path, tree in trees.items()
        for number, code_line in tree.code.items()
        if number not in evidence.lines_not_run(path)
    )
    made = " ".join(
        [line, *functions[: next(n for n, f in enumerate(stack) if f.location == at) + 1]]
    )
    for name in sorted(owned.keys() & re.findall(r"\w+", made)):
        below = {
            each for first in owned[name] for each in reachable(first, lambda n: owned.get(n, ()))
        }
        # Constructors alone cannot close a cycle. A line that changes a member must have run.
        members = {word for each in below for word in owned.get(each, ())}
        is_closed = "borrow_mut" in ran or not members.isdisjoint(_CHANGED.findall(ran))
        if name in below and not counting.isdisjoint(below) and is_closed:
            return _cycle(name, is_rust=source_language(at.path) is Language.RUST)
    return None


def _owned_types(root: Node) -> Iterator[tuple[str, str]]:
    """Each type's name, with the type of each of its members or with what it stands for."""
    for node in code.descendants(root, *_RECORDS, "struct_item", "enum_item"):
        name, body = (node.child_by_field_name(each) for each in ("name", "body"))
        for member in code.operands(body) if name and body else ():
            is_data = member.type != "function_definition" and not (
                member.type.endswith("declaration")
                and any(code.descendants(member, "function_declarator"))
            )
            if is_data:
                yield code.spelling(name), text_of(member)
    for node in code.descendants(root, "alias_declaration", "type_item", "type_definition"):
        name = node.child_by_field_name("name") or node.child_by_field_name("declarator")
        yield code.spelling(name), text_of(node.child_by_field_name("type") or node)


def _cycle(name: str, *, is_rust: bool) -> Cause:
    strong, weak = ("`Rc` or `Arc`", "`Weak`") if is_rust else ("`shared_ptr`", "`std::weak_ptr`")
    return Cause(
        f"a cycle of {strong} through `{name}` keeps its count above zero",
        f"Make the link that leads back, such as that to a parent, a {weak}.",
    )
