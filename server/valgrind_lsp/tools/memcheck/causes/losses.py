"""A leak whose last pointer was overwritten, or left behind by a `return` or the end of a scope."""

import re
from dataclasses import dataclass

from tree_sitter import Node

from valgrind_lsp.model.finding import Cause, Repair
from valgrind_lsp.model.words import listed
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.syntax import text_of
from valgrind_lsp.tools.memcheck.addresses import allocator_in, closer_for, releaser_for
from valgrind_lsp.tools.memcheck.causes.evidence import Edit, Evidence, Site
from valgrind_lsp.tools.memcheck.causes.flow import Fate, has_labels, next_overwrite
from valgrind_lsp.tools.memcheck.causes.holders import Holder, holder_of
from valgrind_lsp.tools.memcheck.causes.pointer_uses import Use, function_name, mentions, use_of

_MAX_EXITS = 3
_ENDS = (Use.RELEASED, Use.RETURNED)
_JUMPS = ("return_statement", "continue_statement", "break_statement")
_LEAVES_UNSEEN = r"\b(catch\s*\(|(sig)?longjmp|pthread_(exit|cancel))"


def lost_pointer(evidence: Evidence) -> Cause | None:
    """A block or a file that is never released, or not before a `return` or an assignment.

    The fix releases it there, unless on some branch it may be released already or still needed.
    """
    holder = holder_of(evidence)
    if holder is None or not holder.has_the_block:
        return None
    site, call, pointer, fate = holder.site, holder.call, holder.pointer, holder.fate
    if pointer is None or fate is None:
        place = code.destination_of(call)
        return _overwritten_place(site, call, place) if place else None
    if fate.uses & {Use.LENT, Use.COPIED} or _hands_itself_on(call, evidence):
        return None
    if evidence.is_in_a_macro(pointer.name, site.function):
        return None
    return _Loss(evidence, holder, pointer, fate).cause()


def _overwritten_place(site: Site, call: Node, place: Node) -> Cause | None:
    """A member or a global can be reached from anywhere, so only the next few statements count."""
    overwrite = None if code.is_assigned_twice(call) else next_overwrite(call, place)
    if overwrite is None or any(code.descendants(place, "update_expression", "call_expression")):
        return None
    name, when = code.quoted(place), site.file.place(overwrite)
    step = site.file.step(f"{name} is overwritten here", overwrite, is_later=True)
    return Cause(f"{name} is overwritten at {when} before it is freed", steps=(step,))


def _hands_itself_on(call: Node, evidence: Evidence) -> bool:
    """A constructor or a method may give `this` to someone who keeps it."""
    if call.type != "new_expression" or code.has_built_in_type(call):
        return False
    name = re.escape(code.type_name(call.child_by_field_name("type")).partition("<")[0])
    files = evidence.files_with(rf"\b{name.rpartition(':')[2]}\b")
    kinds = "this", "lambda_default_capture", "pointer_expression"
    return any(
        map(_shares_its_object, (n for f in files for n in code.descendants(f.syntax.root, *kinds)))
    )


def _shares_its_object(node: Node) -> bool:
    """`[&]` and `&member` do it without naming `this`."""
    if node.type == "this":
        return use_of(node) is not Use.HARMLESS
    function = code.enclosing(node, "function_definition")
    heading = function.child_by_field_name("declarator") if function else None
    is_in_a_method = code.enclosing(node, "field_declaration_list") or (
        heading and "::" in text_of(heading).partition("(")[0]
    )
    if not is_in_a_method or node.type == "lambda_default_capture":
        return bool(is_in_a_method)
    variable = code.variable_of(code.root_of(node))
    return code.operator_of(node) == "&" and not (variable and variable.is_local)


@dataclass
class _Loss:
    """Of a block that never leaves the function in which `pointer` is a local."""

    evidence: Evidence
    holder: Holder
    pointer: code.Variable
    fate: Fate

    def __post_init__(self) -> None:
        self._site, self._call, self._file = (
            self.holder.site,
            self.holder.call,
            self.holder.site.file,
        )
        self._places = sorted(self.fate.overwrites | self.fate.exits, key=lambda n: n.end_byte)
        self._mentions = mentions(self.pointer.name, self._site.function)
        self._name = code.quoted(self.pointer.name)
        self._closer = closer_for(self.evidence.fault.stack)
        self._frees, self._freed = ("closes", "closed") if self._closer else ("frees", "freed")

    def cause(self) -> Cause | None:
        places, fate = self._places, self.fate
        if not 0 < len(places) <= _MAX_EXITS:
            return None
        repair, ends = self._repair(), [n for n in self._mentions if use_of(n) in _ENDS]
        if not ends and not fate.overwrites:
            return Cause(
                f"nothing {self._frees} {self._name} before it goes out of scope", repair=repair
            )
        skipped = next((each for each in ends if each.start_byte > places[-1].end_byte), None)
        if self._is_shown_by_the_run():
            if fate.overwrites and len(places) == 1:
                return self._overwritten(places[0], repair)
            if skipped and all(each.type in _JUMPS for each in places):
                return self._left_early(skipped, repair)
        return Cause(repair=repair) if repair else None

    def _is_shown_by_the_run(self) -> bool:
        """One way to lose it must have been taken, unless an exception is another."""
        if len(self._places) == 1 and not self.evidence.files_with(_LEAVES_UNSEEN):
            return True
        have_run = all(self.evidence.has_run(self._file, each) for each in self._places)
        return have_run and all(map(self._is_sole_holder_at, self._places))

    def _overwritten(self, by: Node, repair: Repair | None) -> Cause:
        name, is_own_next_pass = self._name, code.contains(by, self._call)
        when = "by the loop's next pass" if is_own_next_pass else f"at {self._file.place(by)}"
        is_needed = sum(code.contains(by, each) for each in self._mentions) > 1
        return Cause(
            f"{name} is overwritten {when} before it is {self._freed}",
            f"Keep the old value of {name} until the new one is made, and release it then."
            if is_needed
            else f"Release what {name} holds before it gets another value.",
            (self._file.step(f"{name} is overwritten here", by, is_later=True),),
            repair,
        )

    def _left_early(self, skipped: Node, repair: Repair | None) -> Cause:
        file, name, function = self._file, self._name, function_name(self._site.function)
        ends = "returns" if use_of(skipped) is Use.RETURNED else self._frees
        words = {each: f"`{each.children[0].type}`" for each in self._places}
        steps = [
            file.step(f"{word} leaves here, with {name} not {self._freed}", each, is_later=True)
            for each, word in words.items()
        ]
        steps.append(
            file.step(f"so the line that {ends} {name} is skipped", skipped, is_later=True)
        )
        jumps = (listed(dict.fromkeys(each)) for each in (words.values(), map(file.place, words)))
        return Cause(
            f"the {' at '.join(jumps)} comes before "
            f"{f'`{function}`' if function else 'the function'} {ends} {name}",
            "Release it on every way out.",
            tuple(steps),
            repair,
        )

    def _repair(self) -> Repair | None:
        if (release := self._release()) is None or not all(map(self._can_release_at, self._places)):
            return None
        header = "stdlib.h" if release.startswith("free(") else None
        takes_null = release.startswith(("free(", "delete"))
        guard = (
            "" if takes_null or not self._may_be_null() else f"if ({text_of(self.pointer.name)}) "
        )
        return self._file.repair(
            f"Add {release} for line {code.line_of(self._call)}",
            self._site.function,
            *(edit for at in self._places for edit in self._inserting(f"{guard}{release};", at)),
            header=None if f"{release};" in text_of(self._site.function) else header,
        )

    def _may_be_null(self) -> bool:
        """Whether the function tests it, and may then go on without it."""
        tests = [
            branch
            for branch in code.descendants(self._site.function, "if_statement")
            if any(
                code.contains(branch.child_by_field_name("condition"), n) for n in self._mentions
            )
        ]
        return bool(tests) and not _gives_up_on_null(tests[0])

    def _release(self) -> str | None:
        """As the function itself releases the block, or else as its allocator asks."""
        released = (each for each in self._mentions if use_of(each) is Use.RELEASED)
        calls = (code.enclosing(each, "call_expression", "delete_expression") for each in released)
        if theirs := {code.spelling(call): text_of(call) for call in calls if call}:
            return theirs.popitem()[1] if len(theirs) == 1 else None
        stack, name = self.evidence.fault.stack, text_of(self.pointer.name)
        # What one of the user's functions has made may have a function of its own to end it.
        if self._site.stack != stack and not (
            self._closer or code.has_built_in_type(self.pointer.declaration)
        ):
            return None
        releaser = self._closer or releaser_for(allocator_in(stack) or "")
        return f"{releaser} {name}" if releaser.startswith("delete") else f"{releaser}({name})"

    def _inserting(self, release: str, place: Node) -> list[Edit]:
        if place.type == "compound_statement":
            last = code.operands(place)[-1]
            end = place.named_children[-1].end_byte  # After a comment too.
            gap = self._file.gap_before(last)
            return (
                [(end, end, gap + release)]
                if gap != " "
                else [(last.end_byte, last.end_byte, f" {release}")]
            )
        statement = _statement_of(place)
        start, end = statement.start_byte, statement.end_byte
        if statement.parent and statement.parent.type in ("compound_statement", "case_statement"):
            return [(start, start, release + self._file.gap_before(statement))]
        return [(start, start, f"{{ {release} "), (end, end, " }")]

    def _can_release_at(self, place: Node) -> bool:
        """With any input, and not only with that of the run which will try the fix."""
        is_end = place.type == "compound_statement"
        statement = place.children[-1] if is_end else _statement_of(place)
        inside = (each for each in self._mentions if code.contains(statement, each))
        return (
            (is_end or statement.type in (*_JUMPS, "expression_statement"))
            and code.variable_named(self.pointer.name.text or b"", statement) == self.pointer
            and all(use_of(each) is Use.OVERWRITTEN for each in inside)
            and self._is_sole_holder_at(place)
        )

    def _is_sole_holder_at(self, place: Node) -> bool:
        """Whether the pointer holds the block, and nothing else does, whenever that is reached."""
        call = self._call
        last = place.children[-1] if place.type == "compound_statement" else _statement_of(place)
        allocating = code.enclosing(call, "expression_statement", "declaration", "if_statement")
        block = allocating.parent if allocating else None
        if not (allocating and block and block.type == "compound_statement"):
            return False
        if not code.contains(block, last) or last.start_byte < allocating.end_byte:
            return False
        if has_labels(self._site.function) or _may_be_skipped(call, allocating):
            return False
        loops = (
            n for n in code.ancestors(last) if n.type in code.LOOPS and not code.contains(n, call)
        )
        end = max((each.end_byte for each in loops), default=last.end_byte)
        if end != last.end_byte and last.type != "return_statement":
            return False
        between = (n for n in self._mentions if call.end_byte <= n.start_byte < end)
        return all(
            code.contains(last, each) or _leaves_no_copy(each, last, self.pointer)
            for each in between
        )


def _gives_up_on_null(branch: Node) -> bool:
    condition, body = code.operands(branch)[:2]
    last = code.operands(body)[-1:] if body.type == "compound_statement" else [body]
    leaves = any(re.match(r"return\b|(_?exit|abort)\s*\(", text_of(each)) for each in last)
    return leaves and bool(re.fullmatch(r"!\w+|.*==(NULL|nullptr|0)", code.spelling(condition)))


def _statement_of(place: Node) -> Node:
    return place.parent if place.type == "assignment_expression" and place.parent else place


def _may_be_skipped(call: Node, statement: Node) -> bool:
    """As after `&&`, `||` or `?`."""
    return any(
        each.type == "conditional_expression"
        or (code.operator_of(each) in ("&&", "||") and code.contains(each.children[-1], call))
        for each in code.ancestors(call)
        if code.contains(statement, each)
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
