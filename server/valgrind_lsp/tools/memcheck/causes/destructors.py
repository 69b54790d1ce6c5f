"""An object deleted through a base class that has no virtual destructor.

Valgrind 3.22 and later report the `delete`. Older ones report only what the object then leaks.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from valgrind_lsp.model.finding import Cause, Repair, Step
from valgrind_lsp.model.names import short_name
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.syntax import text_of
from valgrind_lsp.tools.memcheck.causes.evidence import Evidence, File, Site
from valgrind_lsp.tools.memcheck.causes.pointer_uses import function_name

_MAX_DEPTH = 8
_MAX_DELETES = 3
_DESTRUCTOR = re.compile(r"(?![^(]*\boperator\b)[^({=]*~")
_AS_BYTES = re.compile(r"\b(sizeof|offsetof|reinterpret_cast|bit_cast|union)\b|extern \"C\"")
_OWNING = re.compile(
    r"std::(\w+::)?(vector|basic_string|deque|list|\w*map|\w*set|make_(unique|shared))<"
)


@dataclass(frozen=True, slots=True)
class _Class:
    name: str
    file: File
    node: Node

    @property
    def members(self) -> list[Node]:
        return code.operands(code.operands(self.node)[-1])

    @property
    def destructor(self) -> Node | None:
        return next((m for m in self.members if _DESTRUCTOR.match(text_of(m))), None)

    @property
    def base_names(self) -> list[str]:
        clauses = (each for each in self.node.named_children if each.type == "base_class_clause")
        bases = (base for clause in clauses for base in code.operands(clause))
        return [_plain(text_of(base)) for base in bases if base.type != "access_specifier"]


def deleted_as_base(evidence: Evidence) -> Cause | None:
    """A `delete` through a base class that has no virtual destructor.

    The fix makes it virtual, unless that is the class's first virtual function and the code may
    depend on its bytes.
    """
    here, origin = evidence.here, evidence.site(evidence.address.stack)
    is_delete = (evidence.fault.stack[0].function or "").startswith("operator delete(")
    if not (is_delete and here and origin and (made := _class_made(origin))):
        return None
    bases = unsafe_bases(made, evidence)
    release = here.call if here.callee == "operator delete" else None
    frames = (
        re.search(r"default_delete<([\w:]+)>", f.function or "") for f in evidence.fault.stack
    )
    held_as = _pointee(release) if release else next((_plain(m[1]) for m in frames if m), None)
    fitting = [base for base in bases if held_as in (None, base.name)]
    if len(fitting) != 1:
        return None
    return _cause(evidence, made, fitting[0], "is deleted", ())


def left_by_destructor(evidence: Evidence) -> Cause | None:
    """A leak from a destructor that never ran, as its base's is not virtual.

    Valgrind before 3.22 shows that fault only by such a leak, or if the base is not the first.
    """
    for owner in _owners(evidence):
        found = [(b, list(_deletes(b, evidence))) for b in unsafe_bases(owner, evidence)]
        deleted = [(base, deletes) for base, deletes in found if deletes]
        if len(deleted) == 1:
            ((base, deletes),) = deleted
            words = f"deleted through `{base.name}` here, so `~{owner}` does not run"
            if len(deletes) > 1:
                words = f"perhaps {words}"
            steps = tuple(f.step(words, node, is_later=True) for f, node in deletes[:_MAX_DELETES])
            where = f" at {deletes[0][0].place(deletes[0][1])}" if len(deletes) == 1 else ""
            return _cause(evidence, owner, base, f"is deleted{where}", steps)
    return None


def _cause(
    evidence: Evidence, derived: str, base: _Class, deleted: str, steps: tuple[Step, ...]
) -> Cause:
    at = base.destructor or base.node.child_by_field_name("name") or base.node
    flaw = base.file.step(f"`{base.name}` has no virtual destructor", at, is_later=bool(steps))
    sentence = f"`{derived}` {deleted} through `{base.name}`, which has no virtual destructor"
    if _may_need_its_layout(base, evidence):
        advice = f"Delete it as a `{derived}`. A virtual destructor would change its bytes."
        return Cause(sentence, advice, (*steps, flaw))
    advice = f"Give `{base.name}` a virtual destructor, so that `delete` runs `~{derived}`."
    return Cause(sentence, advice, (*steps, flaw), _virtual_destructor(base))


def _plain(name: str) -> str:
    return name.partition("<")[0].rpartition("::")[2].strip()


def _class_named(name: str, evidence: Evidence) -> _Class | None:
    found = [
        _Class(name, file, node)
        for file in evidence.files_with(rf"\b(class|struct)\s+{re.escape(name)}\b")
        for node in code.descendants(file.syntax.root, "class_specifier", "struct_specifier")
        if code.spelling(node.child_by_field_name("name")) == name
        and node.child_by_field_name("body")
    ]
    return found[0] if len(found) == 1 and not found[0].node.has_error else None


def unsafe_bases(name: str, evidence: Evidence, depth: int = 0) -> list[_Class]:
    """The ancestors that are known to have no virtual destructor, own or inherited."""
    derived = _class_named(name, evidence) if depth < _MAX_DEPTH else None
    unsafe = []
    for base_name in derived.base_names if derived else ():
        above = unsafe_bases(base_name, evidence, depth + 1)
        unsafe += above
        base = _class_named(base_name, evidence)
        if base is None or not {each.name for each in above}.issuperset(base.base_names):
            continue
        # A macro among the members may declare anything.
        has_macro = any(
            re.match(r"[A-Z][A-Z_]{3,}\b\s*(\(|\n|;)", text_of(m)) for m in base.members
        )
        if not has_macro and not (base.destructor and _is_virtual(base.destructor)):
            unsafe.append(base)
    return unsafe


def _is_virtual(member: Node) -> bool:
    return bool(re.match(r"[^({]*\bvirtual\b", text_of(member)))


def _class_made(origin: Site) -> str | None:
    call = origin.call
    if call and call.type == "new_expression" and code.called(call) == "operator new":
        return _plain(code.type_name(call.child_by_field_name("type")))
    made = re.search(r"make_unique<([\w:]+)", text_of(call)) if call else None
    return _plain(made[1]) if made else None


def _pointee(release: Node) -> str | None:
    """The class that the operand of a `delete` is declared to point to."""
    operand = code.operands(release)[-1] if code.operands(release) else None
    if operand is None or operand.type not in ("identifier", "subscript_expression"):
        return None
    variable = code.variable_of(code.root_of(operand))
    if variable and variable.type == "auto" and variable.declaration.type == "for_range_loop":
        whole = variable.declaration.child_by_field_name("right")
        variable = code.variable_of(whole) if whole else None
    if variable is None or variable.type == "auto":
        return None
    element = re.search(r"<([\w:]+)\*", variable.type)
    return _plain(element[1]) if element else _plain(variable.type) if variable.shape else None


def _owners(evidence: Evidence) -> Iterator[str]:
    """The classes whose destructors would have released the leaked block, innermost first."""
    for index, site in enumerate(evidence.sites(evidence.fault.stack)):
        frame = next(filter(evidence.scope.ownership.owns, site.stack))
        *scopes, method = short_name(frame.function or "?").split("::")
        if not scopes or (index and method != scopes[-1]):
            return
        if not index and not _is_released_by(scopes[-1], site, evidence):
            return
        yield scopes[-1]
        if method != scopes[-1]:
            return


def _is_released_by(owner: str, site: Site, evidence: Evidence) -> bool:
    call = site.call
    inner = site.stack[: next(i for i, f in enumerate(site.stack) if f.path == site.file.path)]
    if len(inner) > 1 and _OWNING.search(inner[-1].function or ""):
        return not re.search(rb"[.>]release\(", site.function.text or b"")
    if (member := code.destination_of(call) if call else None) is None:
        return False
    name = re.escape(text_of(member).removeprefix("this->"))
    release = rf"(\bdelete\s*(\[\s*\])?|\bfree\s*\()\s*(this->)?{name}\s*[;)]"
    return len(_assignments(name, owner, evidence)) <= 1 and any(
        re.search(release, text_of(function))
        for file in evidence.files_with(rf"~\s*{re.escape(owner)}\b")
        for function in code.descendants(file.syntax.root, "function_definition")
        if function_name(function) == f"~{owner}"
    )


def _assignments(name: str, owner: str, evidence: Evidence) -> list[str]:
    """A member that gets a second block may have lost its first one then."""
    pattern = rf"\b{name}\s*[=({{]\s*(?:new\b|[^;]*(?:alloc|dup)\s*\()"
    its_class = _class_named(owner, evidence)
    texts = [text_of(its_class.node)] if its_class else []
    for file in evidence.files_with(rf"\b{re.escape(owner)}::"):
        functions = map(text_of, code.descendants(file.syntax.root, "function_definition"))
        texts += (text for text in functions if f"{owner}::" in text.partition("(")[0])
    return [found for text in texts for found in re.findall(pattern, text)]


def _deletes(base: _Class, evidence: Evidence) -> Iterator[tuple[File, Node]]:
    """Each `delete` and `unique_ptr` of the base's type that may have run."""
    for file in evidence.files_with(rf"\b{re.escape(base.name)}\b"):
        not_run = evidence.lines_not_run(file.path)
        for node in code.descendants(file.syntax.root, "delete_expression", "template_type"):
            if node.type == "delete_expression":
                fits = code.called(node) == "operator delete" and _pointee(node) == base.name
            else:
                fits = code.spelling(node) == f"unique_ptr<{base.name}>"
            if fits and code.line_of(node) not in not_run:
                yield file, node


def _may_need_its_layout(base: _Class, evidence: Evidence) -> bool:
    """A first virtual function adds a pointer, which copying or clearing its bytes would harm."""
    if any(map(_is_virtual, base.members)):
        return False
    files = evidence.files_with(rf"\b{re.escape(base.name)}\b")
    return any(_AS_BYTES.search(text_of(file.syntax.root)) for file in files)


def _virtual_destructor(base: _Class) -> Repair | None:
    title, file = f"Give {base.name} a virtual destructor", base.file
    if destructor := base.destructor:
        edit = destructor.start_byte, destructor.start_byte, "virtual "
        return file.repair(title, base.node, edit)
    is_public = base.node.type == "struct_specifier"
    for member in base.members:
        if member.type == "access_specifier":
            is_public = text_of(member) == "public"
        elif is_public:
            text = f"virtual ~{base.name}() = default;{file.gap_before(member)}"
            return file.repair(title, base.node, (member.start_byte, member.start_byte, text))
    return None
