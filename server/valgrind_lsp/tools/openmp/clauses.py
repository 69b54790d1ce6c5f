"""The OpenMP clause that makes a shared scalar safe, where the source leaves no doubt."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.source.languages import is_fortran
from valgrind_lsp.source.syntax import definitions_in
from valgrind_lsp.tools.openmp.directives import (
    closing_bracket,
    code_lines,
    loops_of,
    outside_brackets,
)

_NAME = r"[A-Za-z_]\w*"
_KEYWORDS = r"(?:return|else|case|sizeof|print|\d+)\b"  # Before a name, they do not declare it.
_ASSIGNMENT = re.compile(rf"({_NAME})\s*([-+*/%&|^]|<<|>>)?=(?!=)\s*(.*)")
_STEP = re.compile(rf"(?:\+\+|--)\s*({_NAME})|({_NAME})\s*(?:\+\+|--)")
_PART = rf"\**{_NAME}(?:\s*(?:\[[^=;]*\]|\([^=;]*\)|(?:\.|->|%){_NAME}))*"
_PLACE = re.compile(
    rf"(?:\+\+|--)\s*({_PART})$|({_PART})\s*(?:\+\+$|--$|(?:[-+*/%&|^]|<<|>>)?=(?!=))"
)
_C_HEADING = re.compile(r"(for|if|while|switch)\s*\(|(else|do)\b|(?:case\b[^:]*|default\s*):")
_EXTREME = re.compile(r"(?i)(?:std::|[fda])?(min|max)[fl01]?\s*\((.*)\)")
_OPERATORS = re.compile(
    r"\|\||&&|\.(?:and|or)\.|\.\w+\.|->|\*\*|<<|>>|[<>=!/]=|(?<=[\w)\]])\s*[-+*/%&|^<>?,]"
)
# What else may stand beside each operator, as it binds more tightly.
_TIGHTER = {
    "+": {"+", "-", "*", "/", "%", "**"},
    "*": {"*", "**"},
    "&": {"&"},
    "|": {"|", "&", "<<"},
    "^": {"^", "&", "<<"},
    "&&": {"&&", "<", ">", "<=", ">=", "==", "!="},
    "||": {"||", "&&", "<", ">", "<=", ">=", "==", "!="},
    ".and.": {".and.", "<", ">", "<=", ">=", "==", "/="},
    ".or.": {".or.", ".and.", "<", ">", "<=", ">=", "==", "/="},
}


@dataclass(frozen=True, slots=True)
class _Step:
    """A simple statement, or the test of a compound one."""

    text: str
    branches: tuple[int, ...]  # The branches and loop bodies around it, outermost first.
    is_test: bool = False


def racing_variable(path: Path, text: str, line: int) -> str | None:
    """The scalar that the line assigns, if there is just one."""
    names = assigned_variables(path, text, range(line, line + 1))
    return names[0] if len(names) == 1 else None


def assigned_variables(path: Path, text: str, lines: range) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_assigned, statements_in(path, text, lines)))))


def assigned_place(path: Path, text: str, line: int) -> str | None:
    """What the line assigns, such as `a[i + 1]`, if it assigns just one thing."""
    places = set()
    for step in _steps(path, text, range(line, line + 1)):
        if place := place_assigned_by(step.text):
            places.add(place)
        if len(re.findall(r"\+\+|--|(?<![=!<>/])=(?!=)", step.text)) > bool(place):
            return None
    return places.pop() if len(places) == 1 else None


def place_assigned_by(statement: str) -> str | None:
    place = _PLACE.match(statement)
    return (place[1] or place[2]).strip() if place else None


def statements_in(path: Path, text: str, lines: range) -> list[str]:
    """The simple ones, and the parts of each heading. Fortran's are in lower case."""
    return [step.text for step in _steps(path, text, lines) if step.text]


def clause_for(path: Path, text: str, lines: range, variable: str) -> str | None:
    """`lines` are those of a loop or a region in which `variable` is shared."""
    name = variable.lower() if is_fortran(path) else variable
    steps = _steps(path, text, lines)
    uses = [step for step in steps if _mentions(step.text, name)]
    escapes = re.compile(rf"(?<![\w)\]&\s])\s*&\s*{name}\b(?!\s*(\[|->))")
    if not uses or any(escapes.search(step.text) for step in uses):
        return None
    if _is_used_by_a_callee(path, text, lines, name):
        return None  # It would go on using the original.
    if operator := _reduction(steps, name):
        return f"reduction({operator}:{variable})"
    if not _is_written_first(uses, name):
        return None
    if not is_read_after(path, text, lines, name):
        return f"private({variable})"
    # The last iteration leaves the value that the serial loop would, if it always writes one.
    is_loop = re.match(r"\s*(for|do)\b", _source(path, text, lines))
    return f"lastprivate({variable})" if is_loop and len(uses[0].branches) == 1 else None


def is_chosen_by_branches(path: Path, text: str, lines: range, name: str) -> bool:
    """Whether it is set more than once before it is read, as in `if (c) t = 1; else t = 2;`."""
    uses = (step for step in _steps(path, text, lines) if _mentions(step.text, name))
    return next((i for i, step in enumerate(uses) if not _overwrites(step, name)), 0) > 1


def _mentions(code: str, name: str) -> int:
    return len(re.findall(rf"(?<!->)\b{re.escape(name)}\b", code))


def _assigned(statement: str) -> str | None:
    if assignment := _ASSIGNMENT.fullmatch(statement):
        return assignment[1]
    step = _STEP.fullmatch(statement)
    return (step[1] or step[2]) if step else None


def _overwrites(step: _Step, name: str) -> bool:
    plain = re.match(rf"{name}\s*=(?!=)", step.text)
    return bool(plain) and _mentions(step.text, name) == 1


def _is_written_first(uses: Sequence[_Step], name: str) -> bool:
    written: list[tuple[int, ...]] = []
    for step in uses:
        if _overwrites(step, name):
            written.append(step.branches)
        elif not any(step.branches[: len(branches)] == branches for branches in written):
            return False
    # A variable that is only written is a result, which a private copy would lose.
    return len(written) < len(uses)


def _is_used_by_a_callee(path: Path, text: str, lines: range, name: str) -> bool:
    bodies = {
        each.name.lower() if is_fortran(path) else each.name: each
        for each in definitions_in(path, text)
        if lines.start not in each.lines
    }
    pending = [_source(path, text, lines)]
    while pending:
        for callee in bodies.keys() & set(re.findall(_NAME, pending.pop())):
            definition = bodies.pop(callee)
            body = _source(path, text, definition.lines)
            declares = re.search(rf"(\b(?!{_KEYWORDS})\w+ +\**|::.*\b){name}\b", body)
            if _mentions(body, name) and not declares and name not in definition.parameters:
                return True
            pending.append(body)
    return False


def is_read_after(path: Path, text: str, lines: range, name: str) -> bool:
    """Later in the function, or on the next pass of a loop around these lines."""
    around = [d for d in definitions_in(path, text) if d.first_line <= lines.start]
    ends = [d.last_line for d in around if d.last_line >= lines.stop - 1]
    loops = loops_of(path, text)
    onward = [range(lines.stop, min(ends, default=len(code_lines(path, text))) + 1)]
    onward += (range(each.line, lines.start) for each in loops if each.holds(lines.start))
    for later in onward:
        uses = [step for step in _steps(path, text, later) if _mentions(step.text, name)]
        if uses and not re.match(rf"(\w+\s+)*{name}\s*=(?!=)(?!.*\b{name}\b)", uses[0].text):
            return True
    return False


def _reduction(steps: Sequence[_Step], name: str) -> str | None:
    operators = set()
    pending = (step for step in steps if _mentions(step.text, name))
    for step in pending:
        if step.is_test:
            then = next(pending, step)
            # Whatever else the branch records would not be reduced with it.
            is_alone = sum(each.branches == then.branches for each in steps) == 1
            operators.add(_guarded_extreme(step, then, name) if is_alone else None)
        else:
            operators.add(_accumulation(step.text, name))
    return operators.pop() if len(operators) == 1 else None


def _guarded_extreme(test: _Step, then: _Step, name: str) -> str | None:
    """`if (a[i] > best) best = a[i];`"""
    if not _overwrites(then, name) or then.branches[:-1] != test.branches:
        return None
    return _extreme(test.text, then.text.partition("=")[2], name)


def _extreme(test: str, chosen: str, name: str) -> str | None:
    """Whether taking `chosen` when `test` holds computes a `max` or a `min`."""
    test = re.sub(r"\s", "", re.sub(r"\.g[te]\.", ">", re.sub(r"\.l[te]\.", "<", test)))
    chosen = re.sub(r"\s", "", chosen)
    test = re.sub(r"([<>])=", r"\1", test)
    for operator, sign, reverse in (("max", ">", "<"), ("min", "<", ">")):
        spellings = (f"{chosen}{sign}{name}", f"{name}{reverse}{chosen}")
        if any(test in (each, f"({each})") for each in spellings):
            return operator
    return None


def _accumulation(statement: str, name: str) -> str | None:
    if _assigned(statement) != name:
        return None
    if not (assignment := _ASSIGNMENT.fullmatch(statement)):
        return "+"
    compound, value = assignment[2], assignment[3].strip()
    if compound:
        operator = compound.replace("-", "+")
        return operator if operator in _TIGHTER and not _mentions(value, name) else None
    if choice := re.fullmatch(rf"([^?]*)\?(.*):\s*{name}", value):
        return None if _mentions(choice[2], name) else _extreme(choice[1], choice[2], name)
    if _mentions(value, name) != 1:
        return None
    extreme = _EXTREME.fullmatch(value)
    if extreme and outside_brackets(value).endswith("()") and not _operators(value):
        operands = map(str.strip, outside_brackets(extreme[2]).split(","))
        return extreme[1].lower() if name in operands else None
    flat = re.sub(r"\s", "", outside_brackets(value))
    for operator, tighter in _TIGHTER.items():
        sign = re.escape(operator)
        after = "[-+]" if operator == "+" else rf"{sign}(?![*&|])"
        is_operand = re.search(rf"(^|(?<![*&|]){sign}){name}({after}|$)", flat)
        if is_operand and flat != name and _operators(value) <= tighter:
            return operator
    return None


def _operators(expression: str) -> set[str]:
    flat = re.sub(r"\s", "", outside_brackets(expression))
    return set(_OPERATORS.findall(flat)) - {"->"}


def _source(path: Path, text: str, lines: range) -> str:
    code = "\n".join(code_lines(path, text)[lines.start - 1 : lines.stop - 1])
    code = re.sub(r"(?m)^\s*#(.*\\\n)*.*", "", code)
    return re.sub(r"&\s*\n\s*&?", " ", code.lower()) if is_fortran(path) else code


def _steps(path: Path, text: str, lines: range) -> list[_Step]:
    code = _source(path, text, lines)
    return list(_fortran_steps(code) if is_fortran(path) else _c_steps(" ".join(code.split())))


def _c_steps(code: str) -> Iterator[_Step]:
    """It reads any run of lines, whole statements or not, which a parser would refuse."""
    branches: list[int] = []
    blocks: list[int] = []  # How many branches were open at each `{`.
    at = 0
    while at < len(code):
        if heading := _C_HEADING.match(code, at):
            end = closing_bracket(code, heading.end() - 1) + 1 if heading[1] else heading.end()
            first, *rest = code[heading.end() : end - 1].split(";")
            for part in _parts(first) if rest else [first]:
                yield _Step(part.strip(), tuple(branches), heading[1] == "if")
            branches.append(at)
            yield from (_Step(part, tuple(branches)) for each in rest for part in _parts(each))
            at = end
        elif code[at] in " {};":
            if code[at] == "{":
                blocks.append(len(branches))
            elif code[at] == "}":
                del blocks[-1:]
            if code[at] in "};":
                del branches[blocks[-1] if blocks else 0 :]
            at += 1
        else:
            stop = re.compile(r"[;{}]|$").search(code, at)
            end = stop.start() if stop else len(code)
            yield from (_Step(part, tuple(branches)) for part in _parts(code[at:end]))
            at = end


def _parts(statement: str) -> Iterator[str]:
    """The operands of the comma operator."""
    part = ""
    for piece in statement.split(","):
        part += piece
        if part.count("(") > part.count(")"):
            part += ","
        else:
            yield part.strip()
            part = ""
    if part:
        yield part.strip()


def _fortran_steps(code: str) -> Iterator[_Step]:
    branches: list[int] = []
    for index, line in enumerate(re.split(r"[\n;]", code)):
        line = re.sub(r"^\s*(\d+\s+)?(\w+\s*:(?!:))?", "", line).strip()
        if re.match(r"(end\s*(do|if|select)|else(if)?|case)\b", line):
            del branches[-1:]
        if test := re.match(r"(else\s*)?if\s*\(", line):
            end = closing_bracket(line, test.end() - 1)
            yield _Step(line[test.end() : end], tuple(branches), is_test=True)
            if (then := line[end + 1 :].strip()) == "then":
                branches.append(index)
            else:
                yield _Step(then, (*branches, index))
        elif opening := re.match(r"(do|else|case|select)\b(?!\s*=)[\s\d,]*", line):
            yield _Step(line[opening.end() :], tuple(branches))
            branches.append(index)
            if opening[1] == "do" and (counter := _assigned(line[opening.end() :])):
                yield _Step(counter, tuple(branches))
        else:
            yield _Step(line, tuple(branches))
