"""What is known about one fault: the tool's facts, and the source at its frames."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tree_sitter import Node

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.findings.wrappers import frames_to_skip
from valgrind_lsp.model.finding import (
    Fault,
    Focus,
    Repair,
    Replacement,
    Shape,
    Step,
    place_in_words,
)
from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Error
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.languages import is_c_family
from valgrind_lsp.source.syntax import Syntax, lines_of, syntax_of, text_of
from valgrind_lsp.source.underline import expressions_for
from valgrind_lsp.system.debug_types import Type, type_of_variable
from valgrind_lsp.tools.memcheck.addresses import Address

MAX_FUNCTION_LINES = 500

_MACRO = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)(\([^)]*\))?((?:.*\\\r?\n)*.*)")

Edit = tuple[int, int, str]  # The bytes of the file that are replaced, and their new text.


@dataclass(frozen=True, slots=True)
class File:
    path: Path
    syntax: Syntax

    def place(self, node: Node) -> str:
        return place_in_words(Location(self.path, code.line_of(node)))

    def step(self, text: str, node: Node, *, is_later: bool = False) -> Step:
        line = code.line_of(node)
        function = self.syntax.function_at(line)
        frame = Frame(function.name if function else None, None, self.path, line)
        return Step(text, (frame,), self.syntax.span(node), is_later)

    def repair(self, title: str, within: Node, *edits: Edit, header: str | None = None) -> Repair:
        """`within` is the function or class on which the edits rely."""

        def offset(byte: int) -> int:
            return len(self.syntax.source[within.start_byte : byte].decode())

        replacements = tuple(Replacement(offset(a), offset(b), text) for a, b, text in edits)
        return Repair(title, self.path, text_of(within), replacements, header)

    def removal(self, statement: Node) -> Edit:
        """With its line, if it has that to itself."""
        source, start, end = self.syntax.source, statement.start_byte, statement.end_byte
        if self.gap_before(statement) != " " and source[end : end + 1] == b"\n":
            return start - statement.start_point[1], end + 1, ""
        return start, end, ""

    def gap_before(self, node: Node) -> str:
        """What separates a new statement from this one: a new line, if this one starts its line."""
        before = self.syntax.source[node.start_byte - node.start_point[1] : node.start_byte]
        return " " if before.strip() else f"\n{before.decode()}"


@dataclass(frozen=True, slots=True)
class Site:
    """A frame of the user's code."""

    file: File
    line: int
    function: Node
    stack: Stack  # It includes the library's frames that this one called.
    callee: str  # Empty if the fault is on this very line.
    depth: int = 0  # Its index in the whole stack.

    @property
    def place(self) -> str:
        return place_in_words(Location(self.file.path, self.line))

    @property
    def call(self) -> Node | None:
        """The call that led to the fault, if only one on the line can have."""
        calls = expressions_for(self.file.syntax, self.line, Focus(Shape.CALL, self.callee))
        return calls[0] if self.callee and len(calls) == 1 else None

    def step(self, text: str, node: Node | None = None) -> Step:
        if node and code.line_of(node) != self.line:
            return self.file.step(text, node)
        return Step(text, self.stack, self.file.syntax.span(node) if node else None)


@dataclass
class Evidence:
    fault: Fault
    error: Error
    address: Address
    scope: Scope
    others: Sequence["Evidence"] = ()  # All of the run's, with this one.

    @property
    def access_size(self) -> int:
        texts = (self.error.text, *(detail.text for detail in self.error.details))
        sizes = (re.search(r"(?i)(?:read|write) of size (\d{1,20})", text) for text in texts)
        return next((int(size[1]) for size in sizes if size), 1)

    @property
    def overrun(self) -> int:
        """How many bytes past the end of the block the access ends."""
        return self.address.offset + self.access_size - self.address.block_size

    @cached_property
    def here(self) -> Site | None:
        return self.site(self.fault.stack)

    @cached_property
    def allocation(self) -> Site | None:
        """Of a block that is still live, outside any wrapper."""
        stack = self.address.stack
        (skip,) = frames_to_skip([stack], self.scope.ownership, self.scope.texts)
        return self.site(stack, skip)

    def site(self, stack: Stack, skip: int = 0) -> Site | None:
        return next(self.sites(stack, skip), None)

    def sites(self, stack: Stack, skip: int = 0) -> Iterator[Site]:
        """The user's frames from the innermost, for as long as their source is understood."""
        start = 0
        for index, frame in enumerate(stack):
            if not (frame.path and frame.line and self.scope.ownership.owns(frame)):
                continue
            if index >= skip:
                file = self.file(frame.path)
                function = _function_at(file.syntax, frame.line) if file else None
                if file is None or function is None:
                    return
                callee = base_name(stack[index - 1].function or "?") if index else ""
                yield Site(file, frame.line, function, stack[start:], callee, index)
            start = index + 1

    def file(self, path: Path) -> File | None:
        text = self.scope.texts.get(path) if is_c_family(path) else None
        syntax = syntax_of(path, text) if text else None
        return File(path, syntax) if syntax else None

    def files_with(self, pattern: str) -> list[File]:
        """The program's files whose text matches."""
        texts = self.scope.texts.known()
        paths = (path for path in sorted(texts) if re.search(pattern, texts[path]))
        return [file for path in paths if (file := self.file(path))]

    def is_in_a_macro(self, name: Node, function: Node) -> bool:
        """Whether the function may use the variable through a macro, where we cannot see it."""
        word = re.compile(rf"\b{re.escape(text_of(name))}\b")
        macros = [m for text in self.scope.texts.known().values() for m in _MACRO.findall(text)]
        text = text_of(function)
        while text:
            used = set(re.findall(r"\w+", text))
            if "##" in text:  # It may paste the name of any macro together.
                used |= {macro for macro, _, _ in macros}
            expanded = [(parameters, body) for macro, parameters, body in macros if macro in used]
            if any(word.search(body) and not word.search(names) for names, body in expanded):
                return True
            macros = [each for each in macros if each[0] not in used]
            text = " ".join(body for _, body in expanded)
        return False

    @property
    def on_its_block(self) -> list["Evidence"]:
        """The run's faults with blocks from the same place, this one too."""
        return [each for each in self.others if each.address.stack == self.address.stack]

    def lines_not_run(self, path: Path) -> frozenset[int]:
        reach = self.scope.reach
        return reach.unreached.get(path, frozenset()) if reach else frozenset()

    def may_have_run(self, file: File, node: Node) -> bool:
        return code.line_of(node) not in self.lines_not_run(file.path)

    def has_run(self, file: File, statement: Node) -> bool:
        """Only of a statement that starts its line can the run tell."""
        reached = self.scope.reach.reached.get(file.path, ()) if self.scope.reach else ()
        return file.gap_before(statement) != " " and code.line_of(statement) in reached

    def declaration_of(self, place: Node) -> code.Variable | None:
        """That of a variable, or of a member if all of its name are alike."""
        name = code.last_name(place)
        if variable := code.variable_of(name):
            return variable
        members = [
            member
            for file in self.files_with(rf"\b{re.escape(text_of(name))}\b")
            for node in code.descendants(file.syntax.root, "field_declaration")
            for member in code.variables_in(node)
            if member.name.text == name.text
        ]
        return members[0] if len({(each.type, each.shape) for each in members}) == 1 else None

    def type_of(self, expression: Node, site: Site) -> Type | None:
        """As the compiler recorded it. None if the program is not at hand."""
        node = code.bare(expression)
        if node.type == "identifier":
            return self._variable_type(node, site)
        if node.type not in ("field_expression", "subscript_expression", "pointer_expression"):
            return None
        inner, operator = self.type_of(code.operands(node)[0], site), code.operator_of(node)
        if inner and operator == "&":
            return Type(element=inner, is_pointer=True)
        if inner and operator != ".":
            inner = inner.element
        if inner and node.type == "field_expression":
            return inner.member(text_of(node.children[-1]))
        return inner

    def _variable_type(self, name: Node, site: Site) -> Type | None:
        variable = code.variable_of(name)
        own = list(filter(self.scope.ownership.owns, site.stack))
        if variable and self.scope.is_own_run and (program := own[0].object):
            paths = (site.file.path, *(frame.path for frame in own))
            sources = [path.name for path in paths if path]
            with suppress(Problem):
                line = code.line_of(variable.name)
                return type_of_variable(Path(program), sources, text_of(name), line)
        return None


def _function_at(syntax: Syntax, line: int) -> Node | None:
    """None if it did not parse. A constructor that the compiler wrote has its class instead."""
    nodes = syntax.nodes_on(line)
    for node in reversed(nodes):
        if function := code.enclosing(node, *code.FUNCTIONS):
            is_too_long = len(lines_of(function)) > MAX_FUNCTION_LINES
            return None if function.has_error or is_too_long else function
    return nodes[-1] if nodes else None
