"""Follow a block through one C or C++ function, to where its last pointer can be lost."""

from collections.abc import Set
from dataclasses import dataclass, field

from tree_sitter import Node

from valgrind_lsp.source.expressions import (
    LOOPS,
    Variable,
    bare,
    called,
    contains,
    descendants,
    enclosing,
    is_null,
    line_of,
    operands,
    operator_of,
    spelling,
)
from valgrind_lsp.tools.memcheck.causes.pointer_uses import Use, is_plain_c, mentions, use_of

_NEVER_RETURNS = ("exit", "_exit", "_Exit", "abort")
_OPAQUE = ("try_statement", "throw_statement", "preproc_if", "preproc_ifdef", "co_return_statement")


@dataclass
class Fate:
    """All that may have happened to the block, on the lines that ran."""

    overwrites: set[Node] = field(default_factory=set)  # Assignments.
    exits: set[Node] = field(default_factory=set)  # Jumps, or the block that declares the pointer.
    uses: set[Use] = field(default_factory=set)


def fate_of(allocation: Node, pointer: Variable, function: Node, not_run: Set[int]) -> Fate:
    walk = _Walk(allocation, pointer, function, not_run)
    body = function.child_by_field_name("body")
    for _ in range(2 if body else 0):  # The second pass follows a `goto` that leads backward.
        if body and walk.through(body, holds=False):
            walk.fate.exits.add(body)
    return walk.fate


class _Walk:
    """Each method is told whether the pointer may hold the block, and says whether it still may."""

    def __init__(self, allocation: Node, pointer: Variable, function: Node, not_run: Set[int]):
        self.fate = Fate()
        self._allocation, self._not_run = allocation, not_run
        self._scope = None if pointer.is_parameter else pointer.declaration.parent
        self._mentions = {node: use_of(node) for node in mentions(pointer.name, function)}
        self._labels: set[bytes | None] = set()  # Those that a `goto` reaches with the block.
        self._jumps: dict[str, list[Node]] = {"break_statement": [], "continue_statement": []}

    def through(self, node: Node | None, holds: bool) -> bool:
        if node is None:
            return holds
        if not (holds or self._labels or contains(node, self._allocation)):
            return False
        holds = self._statement(node, holds)
        if holds and node == self._scope:
            self.fate.exits.add(node)
            return False
        return holds

    def _statement(self, node: Node, holds: bool) -> bool:
        part = node.child_by_field_name
        match node.type:
            case "compound_statement" | "else_clause" | "case_statement" | "labeled_statement":
                if (label := part("label")) and label.text in self._labels:
                    holds = True
                for child in operands(node):
                    holds = self.through(child, holds)
                return holds
            case "if_statement":
                holds = self._expression(part("condition"), holds)
                truth = self._truth(part("condition"))
                taken = self.through(part("consequence"), holds and truth is not False)
                return self.through(part("alternative"), holds and truth is not True) or taken
            case "switch_statement":
                return self._switch(node, holds)
            case kind if kind in LOOPS:
                return self._loop(node, holds)
            case kind if kind in _OPAQUE:
                self.fate.uses.add(Use.COPIED)
                return False
        if line_of(node) in self._not_run:
            return False
        return self._simple_statement(node, self._expression(node, holds))

    def _simple_statement(self, node: Node, holds: bool) -> bool:
        if not holds:
            return False
        if node.type == "return_statement":
            self.fate.exits.add(node)
        elif node.type in self._jumps:
            self._jumps[node.type].append(node)
        elif node.type == "goto_statement":
            self._labels.add(operands(node)[0].text)
        else:
            return not any(called(each) in _NEVER_RETURNS for each in operands(node))
        return False

    def _loop(self, loop: Node, holds: bool) -> bool:
        part, outer = loop.child_by_field_name, self._jumps
        self._jumps = {kind: [] for kind in outer}
        holds = self._expression(part("right"), self._expression(part("initializer"), holds))
        condition, leaves = part("condition"), False
        is_endless = loop.type != "for_range_loop" and self._truth(condition) is True
        for is_first_pass in (True, False):
            if not (is_first_pass and loop.type == "do_statement"):
                holds = self._expression(condition, holds)
                leaves = leaves or (holds and not is_endless)
            holds = self.through(part("body"), holds)
            holds = self._expression(
                part("update"), self._lands("continue_statement", loop) or holds
            )
        leaves = self._lands("break_statement", loop) or leaves or (holds and not is_endless)
        self._jumps = outer
        return leaves

    def _switch(self, switch: Node, holds: bool) -> bool:
        entered = self._expression(switch.child_by_field_name("condition"), holds)
        outer, self._jumps["break_statement"] = self._jumps["break_statement"], []
        cases, holds = operands(operands(switch)[-1]), False
        for case in cases:
            holds = self.through(case, holds or entered)
        has_default = any(case.child_by_field_name("value") is None for case in cases)
        holds = self._lands("break_statement", switch) or holds or (entered and not has_default)
        self._jumps["break_statement"] = outer
        return holds

    def _lands(self, kind: str, statement: Node) -> bool:
        """Whether a `break` or `continue` brings the block along, or leaves its pointer's scope."""
        jumps, self._jumps[kind] = self._jumps[kind], []
        if self._scope and self._scope != statement and contains(statement, self._scope):
            self.fate.exits.update(jumps)
            return False
        return bool(jumps)

    def _expression(self, node: Node | None, holds: bool) -> bool:
        if node is None:
            return holds
        names = [each for each in self._mentions if contains(node, each)]
        if not contains(node, self._allocation):
            return holds and self._survives(names)
        end = self._allocation.end_byte
        if holds:
            self._survives([each for each in names if each.start_byte < end])
        return self._survives([each for each in names if each.start_byte >= end])

    def _survives(self, names: list[Node]) -> bool:
        uses = {self._mentions[each] for each in names}
        self.fate.uses |= uses
        if uses & {Use.RELEASED, Use.RETURNED, Use.COPIED}:
            return False
        overwritten = (each for each in names if self._mentions[each] is Use.OVERWRITTEN)
        self.fate.overwrites.update(each.parent for each in overwritten if each.parent)
        return Use.OVERWRITTEN not in uses

    def _truth(self, condition: Node | None) -> bool | None:
        """The value of a condition while the pointer is not null, if that decides it."""
        if condition is None:
            return True
        node = bare(condition)
        parts, operator = operands(node), operator_of(node)
        if node in self._mentions or node.text in (b"1", b"true"):
            return True
        if node.type == "assignment_expression":
            return True if bare(parts[-1]) == self._allocation else None
        if operator == "!":
            return _negated(self._truth(parts[0]))
        if operator in ("==", "!=") and any(map(is_null, parts)):
            truth = self._truth(parts[1] if is_null(parts[0]) else parts[0])
            return truth if operator == "!=" else _negated(truth)
        if operator in ("&&", "||"):
            truths, deciding = set(map(self._truth, parts)), operator == "||"
            if deciding in truths:
                return deciding
            return None if None in truths else not deciding
        return None


def _negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def next_overwrite(allocation: Node, place: Node) -> Node | None:
    """For a member or a global: an assignment that follows with no branch or call in between."""
    statement = enclosing(allocation, "expression_statement")
    if statement is None or (statement := statement.next_named_sibling) is None:
        return None
    parts = {spelling(each) for each in descendants(place, "identifier", "field_expression")}
    while statement and statement.type in ("expression_statement", "declaration", "comment"):
        calls = descendants(statement, "call_expression")
        if not all(is_plain_c(call) or called(call) in ("malloc", "calloc") for call in calls):
            return None
        same = [
            each for each in descendants(statement, place.type) if spelling(each) == spelling(place)
        ]
        uses = list(map(use_of, same))
        if uses == [Use.OVERWRITTEN]:
            return same[0].parent
        outer = (n for n in descendants(statement) if spelling(n) in parts)
        if set(uses) - {Use.HARMLESS} or not all(
            any(contains(s, n) or contains(n, s) for s in same) for n in outer
        ):
            return None
        statement = statement.next_named_sibling
    return None


def has_labels(function: Node) -> bool:
    return any(descendants(function, "labeled_statement"))
